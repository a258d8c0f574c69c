#include "ring/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/old_systems.h"
#include "ring/bare_calls.h"
#include "ring/settings.h"

#define STACK_SIZE ((size_t)64 << 10)
/* Two stacks, then the environment. */
#define MAPPED_SIZE (3 * STACK_SIZE)
/* No fork handlers run, no memory is copied, and no SIGCHLD is sent. */
#define QUIET_CLONE (CLONE_VM | CLONE_VFORK)

struct spawn {
    const struct collector_address *address;
    const char *arguments[4], **environment;
    char *stacks;
    long descriptor_limit;
    int failure;
    bool stays;
    _Atomic bool started;
};

/* Runs on the job's memory, as does its parent. */
static int become_collector(void *context)
{
    struct spawn *spawn = context;
    const struct collector_address *address = spawn->address;
    bare_call(SYS_setsid, 0, 0, 0, 0);
    bare_call(SYS_close, COLLECTOR_LISTENER_FD, 0, 0, 0);
    /* Binding is the election. Doing it here keeps the socket out of the job's forks. */
    long listener = bare_call(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, 0);
    long result = listener;
    if (result >= 0)
        result = bare_call(SYS_bind, listener, (long)&address->name, address->size, 0);
    if (result >= 0)
        result = bare_call(SYS_listen, listener, SOMAXCONN, 0, 0);
    if (result >= 0 && listener != COLLECTOR_LISTENER_FD)
        result = bare_call(SYS_dup3, listener, COLLECTOR_LISTENER_FD, 0, 0);
    if (result >= 0)
        result = bare_call(SYS_execve, (long)spawn->arguments[0], (long)spawn->arguments,
                           (long)spawn->environment, 0);
    spawn->failure = result == -EADDRINUSE ? 0 : (int)-result;
    return 0;
}

static void close_every_descriptor(long limit)
{
    if (bare_call(SYS_close_range, 0, ~0U, 0, 0) < 0)
        for (long fd = 0; fd < limit; fd++)
            bare_call(SYS_close, fd, 0, 0, 0);
}

/*
 * An orphan would come back to a job that adopts orphans, and hang its wait() loop. There this
 * process stays as the parent: it has no exit signal, so wait() does not see it.
 */
static int be_the_parent(void *context)
{
    struct spawn *spawn = context;
    bool stays = spawn->stays;
    long collector = bare_clone(become_collector, spawn->stacks + STACK_SIZE, QUIET_CLONE, spawn);
    if (collector < 0)
        spawn->failure = (int)-collector;
    if (stays)
        close_every_descriptor(spawn->descriptor_limit);
    spawn->started = true;
    if (stays && collector > 0)
        bare_call(SYS_wait4, collector, 0, __WALL, 0);
    return 0;
}

static bool adopts_orphans(void)
{
    int is_subreaper = 0;
    prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
    return is_subreaper || getpid() == 1;
}

/* Above all no LD_PRELOAD. A command for findings needs the rest, and the collector drops it. */
static void choose_environment(struct spawn *spawn)
{
    bool needs_all = settings_want_a_lookout();
    size_t count = 0;
    spawn->environment = (const char **)(spawn->stacks + 2 * STACK_SIZE);
    for (char **entry = environ; entry && *entry && count + 1 < STACK_SIZE / sizeof *entry; entry++)
        if (needs_all ? !text_starts_with(text_of(*entry), "LD_PRELOAD=")
                      : collector_needs_variable(*entry))
            spawn->environment[count++] = *entry;
}

bool collector_needs_variable(const char *entry)
{
    return text_starts_with(text_of(entry), "LD_LIBRARY_PATH=") ||
           text_starts_with(text_of(entry), "STEPTRACE_CLOCK=");
}

int collector_spawn(const char *program, const char *run_directory,
                    const struct collector_address *address, struct error *err)
{
    struct spawn spawn = {address, {program, "collector", run_directory}};
    spawn.stays = adopts_orphans();
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    spawn.descriptor_limit = (long)MIN(limit.rlim_cur, 1 << 20);
    spawn.stacks = mmap(NULL, MAPPED_SIZE, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (spawn.stacks == MAP_FAILED)
        return error_from_errno(err, "cannot start the collector");
    choose_environment(&spawn);

    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t middle = (pid_t)bare_clone(be_the_parent, spawn.stacks + 2 * STACK_SIZE,
                                     spawn.stays ? CLONE_VM : QUIET_CLONE, &spawn);
    if (middle < 0)
        spawn.failure = -middle;
    while (middle > 0 && waitpid(middle, NULL, __WCLONE | (spawn.stays ? WNOHANG : 0)) == 0 &&
           !spawn.started)
        poll(NULL, 0, 1);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!spawn.stays)
        munmap(spawn.stacks, MAPPED_SIZE);

    errno = spawn.failure;
    return errno ? error_from_errno(err, "cannot start the collector %s", program) : 0;
}
