/* Preloaded into a collector: while the file FLAG exists, trace files are on a read-only disk. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef FLAG
#define FLAG "read-only"
#endif

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
ssize_t write(int fd, const void *data, size_t size)
{
    char link[64], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) <= 0 || !strstr(path, ".stt") ||
        access(FLAG, F_OK) < 0)
        return syscall(SYS_write, fd, data, size);
    errno = EROFS;
    return -1;
}
