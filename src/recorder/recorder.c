#include "recorder/recorder.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "recorder/environment.h"
#include "ring/client.h"
#include "ring/writer.h"

#define ATTACH_TIMEOUT_MS 5000

static struct attachment not_attached;
struct attachment *recorder_attachment = &not_attached;
_Atomic bool recorder_paused;

static pthread_once_t once = PTHREAD_ONCE_INIT;
/* Recursive, so that a signal handler which records cannot deadlock its own thread. */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct settings settings;
static struct error settings_failure;
static struct process_facts facts;
static struct python_layout python_layout;
static char collector_program[PATH_MAX];
static uint64_t attachments;
static _Atomic bool given_up;
static struct stat first_stderr;

static void warn(const char *cause, const char *consequence)
{
    /* A job that closed its standard error may have a data file there now. */
    struct stat now;
    if (fstat(STDERR_FILENO, &now) < 0 || now.st_ino != first_stderr.st_ino ||
        now.st_dev != first_stderr.st_dev)
        return;
    char line[sizeof(struct error) + 128];
    int size = snprintf(line, sizeof line, "steptrace: %s; %s\n", cause, consequence);
    /* Standard error may be a closed pipe, and our SIGPIPE must not end the job. */
    sigset_t pipe_signal, before;
    sigemptyset(&pipe_signal);
    sigaddset(&pipe_signal, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_signal, &before);
    if (files_write_all(STDERR_FILENO, line, (size_t)size) < 0 && errno == EPIPE)
        sigtimedwait(&pipe_signal, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void forget_parent(void)
{
    lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    recorder_attachment->ring = NULL;
    recorder_attachment->serial = 0;
    facts.role = ROLE_RANK;
    facts.rank_source = RANK_BY_START_ORDER;
    facts.rank = facts.world_size = facts.worker = -1;
}

/* Descendants must join this launch and directory, wherever they run. */
static void pass_on_settings(void)
{
    const char *output = getenv(VARIABLE_OUTPUT);
    if (getenv(VARIABLE_LAUNCH) && output && *output == '/')
        return;
    /* bash has a setenv of its own, which does not work this early. */
    int (*set)(const char *, const char *, int) = dlsym(RTLD_NEXT, "setenv");
    if (set) {
        set(VARIABLE_LAUNCH, settings.launch, 1);
        set(VARIABLE_OUTPUT, settings.output, 1);
    }
}

/* Now, as the library's path may be relative and the job may change directory. */
static void find_collector_program(void)
{
    Dl_info self;
    char library[PATH_MAX];
    if (dladdr(&settings, &self) && realpath(self.dli_fname, library))
        snprintf(collector_program, sizeof collector_program, "%.*s../bin/steptrace",
                 (int)MIN(basename(library) - library, PATH_MAX - 32), library);
}

static void start(void)
{
    int saved_errno = errno;
    fstat(STDERR_FILENO, &first_stderr);
    process_facts_init(&facts);
    settings_read(&settings, &settings_failure);
    pass_on_settings();
    find_collector_program();
    void *page = mmap(NULL, sizeof(struct attachment), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page != MAP_FAILED) {
        madvise(page, sizeof(struct attachment), MADV_WIPEONFORK);
        recorder_attachment = page;
    }
    pthread_atfork(NULL, NULL, forget_parent);
    errno = saved_errno;
}

/* Hooks may fire before the constructor does. */
__attribute__((constructor)) static void start_once(void)
{
    pthread_once(&once, start);
}

const struct settings *recorder_settings(void)
{
    start_once();
    return &settings;
}

static struct ring *map_ring(int fd, struct error *err)
{
    struct ring *ring = mmap(NULL, sizeof *ring, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (ring == MAP_FAILED) {
        error_from_errno(err, "cannot map the collector's memory");
        return NULL;
    }
    madvise(ring, sizeof *ring, MADV_DONTFORK);
    madvise(ring, sizeof *ring, MADV_DONTDUMP);
    return ring;
}

/* The job keeps no descriptor of ours, so it may close them all. */
static struct ring *ask_for_ring(struct error *err)
{
    static struct collector_call call; /* too large for a small thread's stack */
    settings_describe(&settings, &facts);
    environment_describe(&facts);
    call = (struct collector_call){settings.output, collector_program, ATTACH_TIMEOUT_MS};
    call.request.kind = REQUEST_RING;
    call.request.facts = facts;
    int connection = collector_call(&call, err);
    if (connection < 0)
        return NULL;
    close(connection);
    if (call.ring_fd < 0) {
        error_set(err, "%s",
                  *call.reply.failure.message ? call.reply.failure.message : "too many open files");
        return NULL;
    }
    struct ring *ring = map_ring(call.ring_fd, err);
    close(call.ring_fd);
    return ring;
}

static void record_exit(int status, void *unused)
{
    (void)unused;
    recorder_edit_facts()->exit_code = status & 0xff;
    facts.exited = true;
    recorder_release_facts();
    /* When a container's first process ends, the kernel kills the collector too. */
    if (getpid() == 1) {
        static struct collector_call call;
        struct error ignored;
        call = (struct collector_call){settings.output, NULL, ATTACH_TIMEOUT_MS, {REQUEST_END}};
        collector_hang_up(collector_call(&call, &ignored));
    }
}

static void publish_python(struct ring *ring)
{
    if (ring && python_layout.minor_version) {
        ring->python.layout = python_layout;
        ring->python.ready = true;
    }
}

static void attach(void)
{
    struct error err = settings_failure;
    if (*settings_failure.message && *settings.output && !attachments)
        warn(settings_failure.message, "using the default");
    struct ring *ring = *settings.output ? ask_for_ring(&err) : NULL;
    if (!ring) {
        given_up = true;
        warn(err.message, "this process runs untraced");
        return;
    }
    if (!attachments)
        on_exit(record_exit, NULL);
    recorder_attachment->serial = ++attachments;
    recorder_attachment->ring = ring;
    publish_python(ring);
}

struct ring *recorder_attach(void)
{
    start_once();
    if (!recorder_attachment->ring && !given_up) {
        int saved_errno = errno, cancel_state;
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
        pthread_mutex_lock(&lock);
        if (!recorder_attachment->ring && !given_up)
            attach();
        pthread_mutex_unlock(&lock);
        pthread_setcancelstate(cancel_state, NULL);
        errno = saved_errno;
    }
    return recorder_attachment->ring;
}

void recorder_offer_python(const struct python_layout *layout)
{
    pthread_mutex_lock(&lock);
    python_layout = *layout;
    publish_python(recorder_attachment->ring);
    pthread_mutex_unlock(&lock);
}

struct process_facts *recorder_edit_facts(void)
{
    start_once();
    pthread_mutex_lock(&lock);
    return &facts;
}

void recorder_release_facts(void)
{
    if (recorder_attachment->ring)
        ring_publish_facts(recorder_attachment->ring, &facts);
    pthread_mutex_unlock(&lock);
}

void recorder_note(const char *format, ...)
{
    char note[512];
    va_list values;
    va_start(values, format);
    vsnprintf(note, sizeof note, format, values);
    va_end(values);
    process_facts_note(recorder_edit_facts(), note);
    recorder_release_facts();
}
