/*
 * fork_storm COUNT LIBRARY
 * Forks while threads allocate, record, and load and unload LIBRARY. One child in 50 records, and
 * one in 50 more records and calls exec.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "steptrace.h"

static _Atomic bool done;

static void *allocate(void *unused)
{
    for (size_t round = 0; !done; round++) {
        void *volatile block = malloc(16 << round % 17);
        free(block);
        if (round % 64 == 0) {
            steptrace_range_end(steptrace_range_begin("allocating"));
            usleep(200);
        }
    }
    return unused;
}

static void *load(void *library)
{
    while (!done) {
        void *handle = dlopen(library, RTLD_NOW);
        if (!handle || dlclose(handle) != 0)
            _exit(3);
        usleep(100);
    }
    return NULL;
}

static void be_child(long number, char *program)
{
    alarm(20);
    void *volatile block = malloc(1 << 20);
    free(block);
    if (number % 25 == 0)
        steptrace_mark("child");
    if (number % 50 == 0)
        execl(program, program, NULL);
    _exit(0);
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        steptrace_mark("after exec");
        return 0;
    }
    steptrace_step();
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, i ? allocate : load, argv[2]);
    for (long i = 0, count = strtol(argv[1], NULL, 10); i < count; i++) {
        pid_t child = fork();
        if (child == 0)
            be_child(i, argv[0]);
        int status = -1;
        if (child < 0 || waitpid(child, &status, 0) != child || status != 0) {
            fprintf(stderr, "child %ld ended with status %#x\n", i, status);
            _exit(1);
        }
    }
    done = true;
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    steptrace_step();
    return 0;
}
