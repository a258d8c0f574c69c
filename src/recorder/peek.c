#include "recorder/peek.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* Through a pipe, since container filters may refuse process_vm_readv. */
bool peek(void *to, const void *from, size_t size)
{
    int saved_errno = errno, ends[2];
    bool copied = false;
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0) {
        copied =
            write(ends[1], from, size) == (ssize_t)size && read(ends[0], to, size) == (ssize_t)size;
        close(ends[0]);
        close(ends[1]);
    }
    errno = saved_errno;
    return copied;
}
