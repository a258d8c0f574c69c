/* Work for the CPU sampler in C. Usage: sampled_native shares|blocking|threads|clock|signal */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>

#define KEPT __attribute__((noinline))

static volatile unsigned long sink;

static long cpu_ms(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1000 + used.tv_nsec / 1000000;
}

static KEPT void burn(long ms)
{
    for (long until = cpu_ms() + ms; cpu_ms() < until;)
        for (int i = 0; i < 50000; i++)
            sink += (unsigned long)i;
}

/* Each goes on after its call, so that it is no tail call. */
static KEPT void major_part(void)
{
    burn(75);
    sink += 3;
}

static KEPT void minor_part(void)
{
    burn(25);
    sink += 1;
}

static KEPT void *short_thread(void *unused)
{
    burn(4);
    return unused;
}

static KEPT void in_handler(int number)
{
    burn(500);
    sink += (unsigned long)number;
}

static KEPT void read_the_clock(void)
{
    struct timespec now;
    for (long until = cpu_ms() + 500; cpu_ms() < until;)
        for (int i = 0; i < 10000; i++)
            clock_gettime(CLOCK_MONOTONIC, &now);
}

/* None of these is restarted after a signal. */
static int count_interruptions(void)
{
    int count = 0, set = epoll_create1(0);
    struct epoll_event event;
    for (int i = 0; i < 200; i++) {
        burn(3);
        count += poll(NULL, 0, 1) < 0 && errno == EINTR;
        count += epoll_wait(set, &event, 1, 1) < 0 && errno == EINTR;
        count += nanosleep(&(struct timespec){0, 100000}, NULL) < 0 && errno == EINTR;
    }
    return count;
}

int main(int count, char **words)
{
    const char *work = count > 1 ? words[1] : "";
    for (int i = 0; strcmp(work, "shares") == 0 && i < 15; i++) {
        major_part();
        minor_part();
    }
    for (int i = 0; strcmp(work, "threads") == 0 && i < 300; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, short_thread, NULL);
        pthread_join(thread, NULL);
    }
    if (strcmp(work, "blocking") == 0)
        printf("%d\n", count_interruptions());
    if (strcmp(work, "clock") == 0)
        read_the_clock();
    if (strcmp(work, "signal") == 0) {
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = in_handler}, NULL);
        raise(SIGUSR1);
    }
    return 0;
}
