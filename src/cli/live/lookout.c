#include "cli/live/lookout.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "cli/command.h"
#include "cli/installation.h"
#include "cli/live/duty.h"
#include "ring/socket.h"

#define TICK_MS 500
/* A scheduler may kill what is left once `run` has gone. */
#define COMMAND_PATIENCE_NS (5 * NS_PER_SECOND)
/* The signal that ended the job may reach `run` a little later. */
#define LATE_SIGNAL_NS NS_PER_SECOND
#define LINE_FD COLLECTOR_LISTENER_FD

enum word { WORD_ENDED = 'e', WORD_FAILED = 'f', WORD_READING = 'r', WORD_VERDICT = 'v' };

static void silence(int first, int last)
{
    int null = open("/dev/null", O_RDWR);
    for (int fd = first; fd <= last; fd++)
        if (fd != null)
            dup2(null, fd);
    if (null > last)
        close(null);
}

/* Whether anyone but the reader of its standard error waits for the last look. */
static bool has_audience(const struct lookout_options *options)
{
    return options->on_finding.command || options->listener;
}

/* Whoever reads the output of `run` must not wait for what is left here. */
static void *outlive_run(void *context)
{
    const struct lookout_options *options = context;
    poll(&(struct pollfd){LINE_FD, POLLIN}, 1, -1);
    if (!has_audience(options))
        _exit(EXIT_DONE);
    silence(STDERR_FILENO, STDERR_FILENO);
    return NULL;
}

static void say(enum word word)
{
    send(LINE_FD, &(char){(char)word}, 1, MSG_NOSIGNAL);
}

static _Noreturn void stand_lookout(const struct lookout_options *options, int line)
{
    /* What `run` inherited, such as a lock or a launcher's pipe, must go when it does. */
    dup2(line, LINE_FD);
    files_close_from(LINE_FD + 1);
    prctl(PR_SET_NAME, "steptrace-live");
    signal(SIGCHLD, SIG_DFL);
    silence(STDIN_FILENO, STDOUT_FILENO);
    installation_unload();
    /* When one task fails, mpirun kills the others' groups. A progress bar has to stay in front. */
    if (options->launch && has_audience(options) && !isatty(STDERR_FILENO))
        setpgid(0, 0);
    static struct duty duty;
    duty_begin(&duty, options);
    while (poll(&(struct pollfd){LINE_FD, POLLIN}, 1, TICK_MS) <= 0)
        duty_tick(&duty);
    /* A collector just leaves. A `run` that does so was killed, or started no job. */
    char word = 0;
    enum duty_ending ending = has_audience(options) ? DUTY_ORPHANED : DUTY_DISMISSED;
    if (read(LINE_FD, &word, 1) == 1 || !options->launch)
        ending = word == WORD_FAILED ? DUTY_FAILED : DUTY_SUCCEEDED;
    else
        silence(STDERR_FILENO, STDERR_FILENO);
    say(WORD_READING);
    pthread_t thread;
    if (word)
        pthread_create(&thread, NULL, outlive_run, (void *)options);
    duty_end(&duty, ending);
    say(WORD_VERDICT);
    if (options->launch && !on_finding_await(duty.on_finding, COMMAND_PATIENCE_NS)) {
        command_warn("The --on-finding command goes on in the background.");
        silence(STDERR_FILENO, STDERR_FILENO);
    }
    shutdown(LINE_FD, SHUT_RDWR);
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
        ends[i] = fcntl(low, F_DUPFD_CLOEXEC, LINE_FD + 1);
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

/* They are blocked while the job runs. */
static int open_stop_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    sigset_t heeded;
    sigemptyset(&heeded);
    struct sigaction action;
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&heeded, numbers[i]);
    return signalfd(-1, &heeded, SFD_CLOEXEC);
}

static enum lookout_outcome await_verdict(int line)
{
    struct pollfd inputs[] = {{line, POLLIN}, {open_stop_signals(), POLLIN}};
    int64_t begin_ns = clock_ns(CLOCK_MONOTONIC);
    enum lookout_outcome outcome = LOOKOUT_GONE;
    while (TEMP_FAILURE_RETRY(poll(inputs, COUNT_OF(inputs), -1)) > 0) {
        char word;
        struct signalfd_siginfo sent;
        if (inputs[0].revents) {
            if (read(line, &word, 1) != 1)
                break;
            outcome = word == WORD_VERDICT ? LOOKOUT_TOLD : LOOKOUT_CUT_SHORT;
        } else if (read(inputs[1].fd, &sent, sizeof sent) > 0 &&
                   clock_ns(CLOCK_MONOTONIC) - begin_ns >= LATE_SIGNAL_NS) {
            outcome = outcome == LOOKOUT_TOLD ? outcome : LOOKOUT_CUT_SHORT;
            break;
        }
    }
    if (inputs[1].fd >= 0)
        close(inputs[1].fd);
    return outcome;
}

enum lookout_outcome lookout_finish(struct lookout *lookout, bool has_failed)
{
    char word = has_failed ? WORD_FAILED : WORD_ENDED;
    enum lookout_outcome outcome = LOOKOUT_GONE;
    if (lookout->line < 0)
        return outcome;
    if (send(lookout->line, &word, 1, MSG_NOSIGNAL) == 1) {
        kill(lookout->pid, SIGCONT);
        outcome = await_verdict(lookout->line);
    }
    close(lookout->line);
    lookout->line = -1;
    return outcome;
}
