#include "cli/live/lookout.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/files.h"
#include "cli/command.h"
#include "cli/installation.h"
#include "cli/live/duty.h"
#include "ring/socket.h"

#define TICK_MS 500
/* A scheduler may kill what is left once `run` has gone. */
#define COMMAND_PATIENCE_NS (5 * NS_PER_SECOND)

enum word { WORD_ENDED = 'e', WORD_FAILED = 'f', WORD_VERDICT = 'v' };

static void silence(int first, int last)
{
    int null = open("/dev/null", O_RDWR);
    for (int fd = first; fd <= last; fd++)
        if (fd != null)
            dup2(null, fd);
    if (null > last)
        close(null);
}

static _Noreturn void stand_lookout(const struct lookout_options *options, int line)
{
    prctl(PR_SET_NAME, "steptrace-live");
    signal(SIGCHLD, SIG_DFL);
    silence(STDIN_FILENO, STDOUT_FILENO);
    installation_unload();
    if (!options->launch)
        close(COLLECTOR_LISTENER_FD);
    static struct duty duty;
    duty_begin(&duty, options);
    while (poll(&(struct pollfd){line, POLLIN}, 1, TICK_MS) <= 0)
        duty_tick(&duty);
    /* A collector just leaves. A `run` that does so was killed, or started no job. */
    char word = 0;
    bool has_ended = read(line, &word, 1) == 1 || !options->launch;
    duty_end(&duty, has_ended, word == WORD_FAILED);
    send(line, &(char){WORD_VERDICT}, 1, MSG_NOSIGNAL);
    if (options->launch && !on_finding_await(duty.on_finding, COMMAND_PATIENCE_NS)) {
        command_warn("The --on-finding command goes on in the background.");
        silence(STDERR_FILENO, STDERR_FILENO);
    }
    shutdown(line, SHUT_RDWR);
    on_finding_await(duty.on_finding, -1);
    _exit(EXIT_DONE);
}

void lookout_start(struct lookout *lookout, const struct lookout_options *options)
{
    int ends[2];
    *lookout = (struct lookout){-1, -1};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return;
    /* With a standard stream closed, the line would take its place. */
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        int low = ends[i];
        ends[i] = fcntl(low, F_DUPFD_CLOEXEC, COLLECTOR_LISTENER_FD + 1);
        close(low);
    }
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    lookout->pid = ends[0] < 0 || ends[1] < 0 ? -1 : fork();
    close(ends[lookout->pid != 0]);
    if (!lookout->pid)
        stand_lookout(options, ends[1]);
    sigprocmask(SIG_SETMASK, &before, NULL);
    lookout->line = ends[0];
}

bool lookout_finish(struct lookout *lookout, bool has_failed)
{
    char word = has_failed ? WORD_FAILED : WORD_ENDED;
    bool has_verdict = false;
    if (lookout->line < 0)
        return false;
    if (send(lookout->line, &word, 1, MSG_NOSIGNAL) == 1) {
        kill(lookout->pid, SIGCONT);
        while (TEMP_FAILURE_RETRY(read(lookout->line, &word, 1)) == 1)
            has_verdict = true;
    }
    close(lookout->line);
    lookout->line = -1;
    return has_verdict;
}
