#include "recorder/peek.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static __thread struct {
    int ends[2];
    bool is_open, is_kept;
} channel;

static void close_channel(void)
{
    if (channel.is_open) {
        close(channel.ends[0]);
        close(channel.ends[1]);
    }
    channel.is_open = false;
}

/* Through a pipe, since container filters may refuse process_vm_readv. */
bool peek(void *to, const void *from, size_t size)
{
    int saved_errno = errno;
    channel.is_open = channel.is_open || pipe2(channel.ends, O_CLOEXEC | O_NONBLOCK) == 0;
    bool copied = channel.is_open && write(channel.ends[1], from, size) == (ssize_t)size &&
                  read(channel.ends[0], to, size) == (ssize_t)size;
    /* A failure may leave a part in the pipe. */
    if (!copied || !channel.is_kept)
        close_channel();
    errno = saved_errno;
    return copied;
}

void peeks_begin(void)
{
    channel.is_kept = true;
}

void peeks_end(void)
{
    int saved_errno = errno;
    channel.is_kept = false;
    close_channel();
    errno = saved_errno;
}
