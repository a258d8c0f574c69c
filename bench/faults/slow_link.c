/* Preloaded into a job, it makes the sockets of one process slow. */
#include <dlfcn.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <time.h>

/* Set through ctypes. */
long slow_link_delay_ns;

static void delay(void)
{
    if (slow_link_delay_ns)
        nanosleep(&(struct timespec){0, slow_link_delay_ns}, NULL);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
ssize_t writev(int fd, const struct iovec *parts, int count)
{
    ssize_t (*real)(int, const struct iovec *, int) = dlsym(RTLD_NEXT, "writev");
    delay();
    return real(fd, parts, count);
}
