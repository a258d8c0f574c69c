/*
 * sudden_death kill|segfault|abort MICROSECONDS FILE
 * Three threads write numbered marks until a fourth ends the process. FILE holds how many each
 * had finished writing.
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "steptrace.h"

#define THREADS 3
/* All fit in the ring, however late the collector is. */
#define MOST_MARKS 20000

static volatile int64_t *finished;
static pthread_barrier_t started;

static void *write_marks(void *counter)
{
    volatile int64_t *count = counter;
    int thread = (int)(count - finished);
    char name[32];
    snprintf(name, sizeof name, "open %d", thread);
    steptrace_range_begin(name);
    pthread_barrier_wait(&started);
    for (int i = 0; i < MOST_MARKS; i++) {
        snprintf(name, sizeof name, "%d %d", thread, i);
        steptrace_mark(name);
        *count = i + 1;
        for (volatile int spin = 0; spin < 20000; spin++)
            continue;
    }
    return NULL;
}

int main(int argc, char **argv)
{
    int fd = argc == 4 ? open(argv[3], O_RDWR | O_CREAT, 0600) : -1;
    if (fd < 0 || ftruncate(fd, THREADS * sizeof *finished) < 0)
        return 2;
    finished = mmap(NULL, THREADS * sizeof *finished, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    steptrace_step();
    steptrace_range_end(steptrace_range_begin("closed"));
    pthread_barrier_init(&started, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, write_marks, (void *)&finished[i]);
    }
    pthread_barrier_wait(&started);
    usleep((useconds_t)strtol(argv[2], NULL, 10));
    if (strcmp(argv[1], "abort") == 0)
        abort();
    if (strcmp(argv[1], "segfault") == 0)
        *(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
    return raise(SIGKILL);
}
