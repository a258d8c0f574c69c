/*
 * In a test node's /etc/ld.so.preload: sets the wall clock of steptrace and of all that it traces
 * AHEAD_MS ahead. Launchers and daemons keep the true time, as Slurm's credentials need.
 */
#include <dlfcn.h>
#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifndef AHEAD_MS
#define AHEAD_MS 0
#endif

static int (*true_clock)(clockid_t, struct timespec *);
static long long ahead_ns;

__attribute__((constructor)) static void start(void)
{
    const char *preload = getenv("LD_PRELOAD");
    if (strcmp(program_invocation_short_name, "steptrace") == 0 ||
        (preload && strstr(preload, "libsteptrace")))
        ahead_ns = AHEAD_MS * 1000000LL;
    true_clock = dlsym(RTLD_NEXT, "clock_gettime");
}

static struct timespec shifted(const struct timespec *time, long long by_ns)
{
    long long ns = time->tv_sec * 1000000000LL + time->tv_nsec + by_ns;
    return (struct timespec){ns / 1000000000, ns % 1000000000};
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved
int clock_gettime(clockid_t clock, struct timespec *time)
{
    if (!true_clock)
        start();
    int result = true_clock(clock, time);
    if (result == 0 && clock == CLOCK_REALTIME)
        *time = shifted(time, ahead_ns);
    return result;
}

/* The kernel goes by the true time. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int sem_timedwait(sem_t *semaphore, const struct timespec *due)
{
    struct timespec truly_due = shifted(due, -ahead_ns);
    return sem_clockwait(semaphore, CLOCK_REALTIME, &truly_due);
}
