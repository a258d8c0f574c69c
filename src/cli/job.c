#include "cli/job.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

static bool is_runnable(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return false;
    errno = S_ISDIR(status.st_mode) ? EISDIR : EACCES;
    return S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

int job_find_program(const char *name, char *path, size_t capacity, struct error *err)
{
    if (strchr(name, '/')) {
        snprintf(path, capacity, "%s", name);
        return is_runnable(path) ? 0 : error_from_errno(err, "cannot run %s", name);
    }
    const char *at = getenv("PATH");
    for (at = at ? at : "/bin:/usr/bin"; *name; at++) {
        int size = (int)strcspn(at, ":");
        snprintf(path, capacity, "%.*s/%s", size ? size : 1, size ? at : ".", name);
        if (is_runnable(path))
            return 0;
        if (!*(at += size))
            break;
    }
    return error_set(err, "cannot run %s: command not found", name);
}

int job_start(struct job *job, const char *program, char **words, struct error *err)
{
    /* Stop signals keep their default, so that the shell sees this process stop with the job. */
    static const int passed_on[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,  SIGUSR2,
                                    SIGALRM, SIGABRT, SIGCONT, SIGURG,  SIGWINCH, SIGCHLD};
    job->signalled_ns = 0;
    sigemptyset(&job->handled);
    for (size_t i = 0; i < COUNT_OF(passed_on); i++)
        sigaddset(&job->handled, passed_on[i]);
    sigprocmask(SIG_BLOCK, &job->handled, &job->outer_mask);
    witness_start(&job->witness, &job->handled);
    int report[2];
    if (pipe2(report, O_CLOEXEC) < 0)
        return error_from_errno(err, "cannot run %s", words[0]);
    /* With SIGCHLD ignored there would be no status to wait for. */
    void (*outer_handler)(int) = signal(SIGCHLD, SIG_DFL);

    job->pid = fork();
    int cause = job->pid < 0 ? errno : 0;
    if (job->pid == 0) {
        signal(SIGCHLD, outer_handler);
        sigprocmask(SIG_SETMASK, &job->outer_mask, NULL);
        execvp(program, words);
        _exit(write(report[1], &errno, sizeof errno) < 0 ? 126 : 127);
    }
    close(report[1]);
    if (job->pid > 0 && read(report[0], &cause, sizeof cause) > 0)
        waitpid(job->pid, NULL, 0);
    close(report[0]);
    errno = cause;
    return cause ? error_from_errno(err, "cannot run %s", words[0]) : 0;
}

/* As the first process of a container, this one inherits orphans too. */
static bool reap(struct job *job)
{
    int status;
    for (pid_t child; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (child == job->pid) {
            job->status = status;
            witness_stop(&job->witness);
            return true;
        }
    }
    return false;
}

bool job_wait(struct job *job, int timeout_ms)
{
    struct timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * NS_PER_MS};
    siginfo_t sender;
    int number = sigtimedwait(&job->handled, &sender, timeout_ms ? &timeout : NULL);
    if (number > 0 && number != SIGCHLD) {
        bool stops = number == SIGTERM || number == SIGINT || number == SIGHUP || number == SIGQUIT;
        if (stops && !job->signalled_ns)
            job->signalled_ns = clock_ns(CLOCK_REALTIME);
        bool job_has_it = witness_also_got(&job->witness, number) && getpgid(job->pid) == getpgrp();
        if (!job_has_it && sender.si_pid != job->pid)
            kill(job->pid, number);
    }
    return reap(job);
}

void job_exit_alike(const struct job *job)
{
    if (WIFSIGNALED(job->status)) {
        int number = WTERMSIG(job->status);
        sigset_t only;
        sigemptyset(&only);
        sigaddset(&only, number);
        prctl(PR_SET_DUMPABLE, 0); /* our core must not replace the job's */
        signal(number, SIG_DFL);
        sigprocmask(SIG_UNBLOCK, &only, NULL);
        raise(number);
        exit(128 + number);
    }
    exit(WEXITSTATUS(job->status));
}
