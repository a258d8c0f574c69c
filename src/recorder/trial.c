#include "recorder/trial.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define TRIAL_SECONDS 10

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
    /* A lock that another thread held stays locked here. */
    alarm(TRIAL_SECONDS);
    attempt();
    _exit(0);
}

bool trial_survives(void (*attempt)(void))
{
    int saved_errno = errno, status = -1;
    pid_t child = (pid_t)syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
    if (child == 0)
        run_trial(attempt);
    if (child > 0)
        TEMP_FAILURE_RETRY(waitpid(child, &status, __WCLONE));
    errno = saved_errno;
    return status == 0;
}
