#include "recorder/unwinder.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__aarch64__)
#define ARCHITECTURE "aarch64"
#else
#define ARCHITECTURE "x86_64"
#endif

#define UNW_CACHE_NONE 0
#define UNW_EUNSPEC 1
#define SMALLEST_PAGE 4096
#define KERNEL_SIGSET_SIZE 8

/* The start of unw_accessors_t. */
struct accessors {
    void *find_proc_info, *put_unwind_info, *get_dyn_info_list_addr;
    int (*access_mem)(void *space, uintptr_t address, uintptr_t *value, int write, void *context);
};

static int (*trace)(void **addresses, int capacity);
static __thread uintptr_t readable_page;

/* The kernel reads the mask before it finds that the call makes no sense. */
static bool is_readable(uintptr_t address)
{
    if (address < SMALLEST_PAGE)
        return false;
    if (address / SMALLEST_PAGE == readable_page)
        return true;
    int saved_errno = errno;
    bool readable =
        syscall(SYS_rt_sigprocmask, -1, address, NULL, KERNEL_SIGSET_SIZE) < 0 && errno == EINVAL;
    errno = saved_errno;
    if (readable)
        readable_page = address / SMALLEST_PAGE;
    return readable;
}

/*
 * libunwind's own tests an address by writing it to a pipe that it keeps. A job that closes all
 * its descriptors and opens new ones would get those bytes in its files.
 */
static int access_memory(void *space, uintptr_t address, uintptr_t *value, int write, void *context)
{
    (void)space;
    (void)context;
    if (write)
        memcpy((void *)address, value, sizeof *value);
    else if (is_readable(address) && is_readable(address + sizeof *value - 1))
        memcpy(value, (const void *)address, sizeof *value);
    else
        return -UNW_EUNSPEC;
    return 0;
}

/* Some releases open that pipe as they start, on the two lowest free numbers. */
static void start_without_pipe(void **space, struct accessors *(*get_accessors)(void *),
                               int (*set_caching)(void *, int))
{
    int ends[2];
    bool foreseen = pipe2(ends, O_CLOEXEC) == 0;
    for (int i = 0; foreseen && i < 2; i++)
        close(ends[i]);
    /*
     * The shared cache has a lock that is held around the loader's, which deadlocks with a thread
     * that allocates under the loader's. unw_backtrace has its own cache for each thread.
     */
    set_caching(*space, UNW_CACHE_NONE);
    get_accessors(*space)->access_mem = access_memory;
    struct stat status;
    for (int i = 0; foreseen && i < 2; i++)
        if (fstat(ends[i], &status) == 0 && S_ISFIFO(status.st_mode))
            close(ends[i]);
}

bool unwinder_load(void)
{
    void *library = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return false;
    void **space = dlsym(library, "_UL" ARCHITECTURE "_local_addr_space");
    void *get_accessors = dlsym(library, "_U" ARCHITECTURE "_get_accessors");
    void *set_caching = dlsym(library, "_UL" ARCHITECTURE "_set_caching_policy");
    trace = dlsym(library, "unw_backtrace");
    if (!space || !get_accessors || !set_caching || !trace)
        return false;
    start_without_pipe(space, get_accessors, set_caching);
    return true;
}

int unwinder_trace(void **addresses, int capacity)
{
    readable_page = 0;
    return trace(addresses, capacity);
}
