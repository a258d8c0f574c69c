/* Three steps with a blocking call and a heap block each. It tells which glibc it runs on. */
#include <gnu/libc-version.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "steptrace.h"

static void *volatile blocks[3];

int main(void)
{
    if (dlerror())
        return 1;
    struct stat status;
    for (int i = 0; i < 3; i++) {
        blocks[i] = malloc(1 << 20);
        if (stat("/", &status) < 0)
            return 1;
        steptrace_step();
    }
    const char *found = dlsym(NULL, "sem_clockwait") ? "with" : "without";
    printf("%s %s sem_clockwait\n", gnu_get_libc_version(), found);
    return 0;
}
