/* Keeps a known number of bytes in each function, and frees all the rest. */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "steptrace.h"

#define MB ((size_t)1 << 20)
#define FRAME __attribute__((noinline))
#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__))

static void *volatile kept;
static _Atomic int stopping;

static _Noreturn void fail(int line)
{
    fprintf(stderr, "heap_calls.c:%d failed\n", line);
    _exit(1);
}

static void *map(size_t size, int protection)
{
    return mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static FRAME void keep_malloc(void)
{
    kept = malloc(MB + 1); /* the line of keep_malloc */
}

static FRAME void keep_calloc(void)
{
    kept = calloc(2, MB);
}

static FRAME void keep_realloc(void)
{
    kept = malloc(MB);
    kept = realloc(kept, 3 * MB);
}

static FRAME void keep_aligned(void)
{
    void *block = NULL;
    CHECK(posix_memalign(&block, 256, MB) == 0);
    kept = block;
    kept = aligned_alloc(64, MB);
    kept = memalign(4096, 2 * MB);
}

static FRAME void keep_both_ends(void)
{
    char *mapping = map(8 * MB, PROT_READ | PROT_WRITE);
    CHECK(munmap(mapping + MB, 3 * MB) == 0);
}

static FRAME void keep_remapped(void)
{
    kept = mremap(map(MB, PROT_READ | PROT_WRITE), MB, 6 * MB, MREMAP_MAYMOVE);
}

static FRAME void keep_small(void)
{
    for (int i = 0; i < 64 * 1024; i++)
        kept = malloc(1024);
}

static FRAME void keep_nothing(void)
{
    kept = map(64 * MB, PROT_NONE);
    CHECK(munmap(map(MB, PROT_READ | PROT_WRITE), MB) == 0);
    volatile size_t too_much = SIZE_MAX / 2;
    kept = malloc(too_much);
    CHECK(!kept && errno == ENOMEM);
}

static void *churn(void *unused)
{
    for (size_t size = 1; !stopping; size = size * 31 % 100003) {
        void *volatile block = malloc(size);
        free(block);
        if (size % 64 == 0)
            usleep(100);
    }
    return unused;
}

/* The children record too, with whatever locks the other thread held. */
static void fork_while_allocating(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, churn, NULL) == 0);
    for (int i = 0; i < 20; i++) {
        if (fork() == 0) {
            alarm(20);
            steptrace_mark("child");
            kept = malloc(MB);
            kept = map(MB, PROT_READ | PROT_WRITE);
            _exit(0);
        }
        int status;
        CHECK(wait(&status) > 0 && status == 0);
    }
    stopping = 1;
    pthread_join(thread, NULL);
}

/* As a daemon does. Nothing may be read from or written to the numbers that it then uses. */
static void reuse_descriptors(const char *path)
{
    for (int fd = 3; fd < 16; fd++)
        close(fd);
    for (int fd = 3; fd < 16; fd++)
        CHECK(open(path, O_RDWR | O_CREAT, 0600) == fd);
    keep_malloc();
    for (int fd = 3; fd < 16; fd++)
        CHECK(lseek(fd, 0, SEEK_END) == 0);
}

int main(int count, char **words)
{
    steptrace_step();
    if (count > 1 && strcmp(words[1], "fork") == 0) {
        fork_while_allocating();
    } else if (count > 1) {
        reuse_descriptors(words[1]);
    } else {
        keep_malloc();
        keep_calloc();
        keep_realloc();
        keep_aligned();
        keep_both_ends();
        keep_remapped();
        keep_small();
        keep_nothing();
    }
    steptrace_step();
    return 0;
}
