/*
 * The soak's jobs in C. Each spreads its work evenly over SECONDS, and prints its resident and
 * peak memory in kB after every few steps. Usage: soak_job KIND SECONDS COUNT
 */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "steptrace.h"

enum { TICKS_PER_SECOND = 100, TICKS_PER_STEP = 10, CROWD = 2000, SMALL_STACK = 256 << 10 };

static void record_eight_events(long number)
{
    static const char *const names[] = {"load", "attend", "project", "normalise"};
    steptrace_range outer = steptrace_range_begin("layer");
    steptrace_mark("ready");
    steptrace_range_end(steptrace_range_begin(names[number % 4]));
    steptrace_range_end(steptrace_range_begin(names[number / 4 % 4]));
    steptrace_mark("done");
    steptrace_range_end(outer);
}

static void record_event(long number)
{
    if (number % 8 == 0)
        record_eight_events(number / 8);
}

static pthread_t start_thread(void *(*body)(void *), void *context)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, SMALL_STACK);
    if (pthread_create(&thread, &attributes, body, context) != 0) {
        fputs("soak_job: cannot start a thread\n", stderr);
        exit(1);
    }
    pthread_attr_destroy(&attributes);
    return thread;
}

static void *live_briefly(void *unused)
{
    record_eight_events(0);
    return unused;
}

static void run_short_thread(long number)
{
    (void)number;
    pthread_join(start_thread(live_briefly, NULL), NULL);
}

static void *serve_for_ever(void *turn)
{
    while (sem_wait(turn) == 0)
        record_eight_events(0);
    return NULL;
}

static void wake_one_of_a_crowd(long number)
{
    static sem_t turns[CROWD];
    for (int i = 0; number == 0 && i < CROWD; i++) {
        sem_init(&turns[i], 0, 1);
        start_thread(serve_for_ever, &turns[i]);
    }
    sem_post(&turns[number % CROWD]);
}

static void record_new_name(long number)
{
    char name[64];
    snprintf(name, sizeof name, "request %ld of a server that never stops", number);
    steptrace_range_end(steptrace_range_begin(name));
}

static void print_memory(void)
{
    long resident = 0, peak = 0;
    char line[256];
    FILE *status = fopen("/proc/self/status", "re");
    while (status && fgets(line, sizeof line, status)) {
        if (strncmp(line, "VmRSS:", 6) == 0)
            resident = strtol(line + 6, NULL, 10);
        if (strncmp(line, "VmHWM:", 6) == 0)
            peak = strtol(line + 6, NULL, 10);
    }
    if (status)
        fclose(status);
    printf("%ld %ld\n", resident, peak);
    fflush(stdout);
}

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* A job that has fallen behind catches up gently, or the burst would fill the ring. */
static void sleep_until(double due)
{
    double left = due - seconds_now(), least = 0.3 / TICKS_PER_SECOND;
    usleep((useconds_t)((left > least ? left : least) * 1e6));
}

static void pace(void (*work)(long number), long seconds, long count)
{
    double start = seconds_now();
    long ticks = seconds * TICKS_PER_SECOND, done = 0;
    steptrace_step();
    for (long tick = 1; tick <= ticks; tick++) {
        while (done < count * tick / ticks)
            work(done++);
        if (tick % TICKS_PER_STEP == 0) {
            if (count)
                steptrace_step();
            print_memory();
        }
        sleep_until(start + (double)tick / TICKS_PER_SECOND);
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*work)(long number);
    } kinds[] = {
        {"events", record_event},
        {"threads", run_short_thread},
        {"crowd", wake_one_of_a_crowd},
        {"names", record_new_name},
    };
    for (size_t i = 0; argc == 4 && i < sizeof kinds / sizeof *kinds; i++) {
        if (strcmp(argv[1], kinds[i].name) == 0) {
            pace(kinds[i].work, strtol(argv[2], NULL, 10), strtol(argv[3], NULL, 10));
            return 0;
        }
    }
    fputs("usage: soak_job events|threads|crowd|names SECONDS COUNT\n", stderr);
    return 2;
}
