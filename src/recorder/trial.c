#include "recorder/trial.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/procfs.h"

#define TRIAL_SECONDS 10
/* A lock that another thread held stays locked in the copy, which has no thread to wake it. */
#define STUCK_AFTER_MS 20
#define MOST_TRIES 10

enum outcome { SURVIVED, DIED, STUCK };

static void run_trial(void (*attempt)(void))
{
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    prctl(PR_SET_DUMPABLE, 0);
    close(STDOUT_FILENO);
    close(STDERR_FILENO);
    alarm(TRIAL_SECONDS);
    attempt();
    _exit(0);
}

static enum outcome await_trial(pid_t child)
{
    int status = -1;
    for (int asleep_ms = 0; asleep_ms < STUCK_AFTER_MS;) {
        nanosleep(&(struct timespec){0, NS_PER_MS}, NULL);
        if (waitpid(child, &status, __WCLONE | WNOHANG) != 0)
            return status == 0 ? SURVIVED : DIED;
        struct procfs_status now;
        bool sleeps = procfs_status(child, &now) && now.parent == getpid() && now.state == 'S';
        asleep_ms = sleeps ? asleep_ms + 1 : 0;
    }
    kill(child, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(child, &status, __WCLONE));
    return STUCK;
}

bool trial_survives(void (*attempt)(void))
{
    int saved_errno = errno;
    enum outcome outcome = STUCK;
    for (int tries = 0; outcome == STUCK && tries < MOST_TRIES; tries++) {
        pid_t child = (pid_t)syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
        if (child == 0)
            run_trial(attempt);
        outcome = child > 0 ? await_trial(child) : DIED;
    }
    errno = saved_errno;
    return outcome == SURVIVED;
}
