/* A job in C that uses steptrace.h from two threads, and leaves by _exit. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "steptrace.h"

static void *end_range(void *range)
{
    steptrace_range_end(*(steptrace_range *)range);
    return NULL;
}

int main(void)
{
    errno = EDOM;
    for (int i = 0; i < 4; i++) {
        steptrace_range outer = steptrace_range_begin("outer");
        steptrace_range handed_over = steptrace_range_begin("handed over");
        steptrace_mark("here");
        steptrace_mark(NULL);
        steptrace_range_end(outer);
        if (errno != EDOM)
            return 1;
        pthread_t thread;
        if (pthread_create(&thread, NULL, end_range, &handed_over) || pthread_join(thread, NULL))
            return 1;
        steptrace_step();
    }
    steptrace_range_begin("never ended");
    puts("done");
    _exit(fflush(stdout) != 0);
}
