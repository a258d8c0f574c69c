/* malloc, mmap and their kin, passed on to glibc or to the allocator that replaces it. */
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "probes/heap/preload/forward.h"

#define EARLY_ALIGNMENT 16

struct heap_link heap_link;

static struct {
    __typeof__(malloc) *malloc, *valloc, *pvalloc;
    __typeof__(calloc) *calloc, *memalign, *aligned_alloc;
    __typeof__(realloc) *realloc;
    __typeof__(free) *free;
    __typeof__(posix_memalign) *posix_memalign;
    __typeof__(mmap) *mmap;
    __typeof__(munmap) *munmap;
    __typeof__(mremap) *mremap;
} next;

/* Before glibc 2.34 dlsym allocates, and is served from here. Nothing here is ever reused. */
static _Alignas(EARLY_ALIGNMENT) char early[4096];
static _Atomic size_t early_used;

static void *allocate_early(size_t size)
{
    size_t rounded = (MIN(size, sizeof early) / EARLY_ALIGNMENT + 1) * EARLY_ALIGNMENT;
    size_t at = atomic_fetch_add(&early_used, rounded);
    return at + rounded <= sizeof early ? early + at : NULL;
}

static bool is_early(const void *block)
{
    return (uintptr_t)block - (uintptr_t)early < sizeof early;
}

#define FIND(name) next.name = dlsym(RTLD_NEXT, #name)

/* No constructor is early enough. The first call comes before any thread, as making one allocates.
 */
static __attribute__((noinline)) bool find_next(void)
{
    static volatile bool finding;
    if (finding)
        return false;
    finding = true;
    int saved_errno = errno;
    FIND(mmap);
    FIND(munmap);
    FIND(mremap);
    FIND(malloc);
    FIND(calloc);
    FIND(realloc);
    FIND(free);
    FIND(posix_memalign);
    FIND(memalign);
    FIND(aligned_alloc);
    FIND(valloc);
    FIND(pvalloc);
    errno = saved_errno;
    heap_link.next_malloc = next.malloc;
    return true;
}

/* False only within dlsym, which needs no more than malloc, calloc, realloc and free. */
static inline bool is_ready(void)
{
    return LIKELY(heap_link.next_malloc) || find_next();
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved.

EXPORTED void *malloc(size_t size)
{
    return is_ready() ? tell_allocated(next.malloc(size), size, CALLER) : allocate_early(size);
}

EXPORTED void *calloc(size_t count, size_t size)
{
    return is_ready() ? tell_allocated(next.calloc(count, size), count * size, CALLER)
                      : allocate_early(count * size);
}

EXPORTED void free(void *block)
{
    if (UNLIKELY(is_early(block)) || !is_ready())
        return;
    tell_freeing(block);
    next.free(block);
}

/* If it fails, the old block goes untracked: its end had to be told before it could be reused. */
EXPORTED void *realloc(void *block, size_t size)
{
    if (UNLIKELY(is_early(block)) || !is_ready()) {
        void *moved = malloc(size);
        if (moved && block)
            memmove(moved, block, MIN(size, (size_t)(early + sizeof early - (char *)block)));
        return moved;
    }
    tell_freeing(block);
    return tell_allocated(next.realloc(block, size), size, CALLER);
}

EXPORTED int posix_memalign(void **block, size_t alignment, size_t size)
{
    int failure = is_ready() ? next.posix_memalign(block, alignment, size) : ENOMEM;
    if (!failure)
        tell_allocated(*block, size, CALLER);
    return failure;
}

EXPORTED void *memalign(size_t alignment, size_t size)
{
    return is_ready() ? tell_allocated(next.memalign(alignment, size), size, CALLER) : NULL;
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size)
{
    return is_ready() ? tell_allocated(next.aligned_alloc(alignment, size), size, CALLER) : NULL;
}

EXPORTED void *valloc(size_t size)
{
    return is_ready() ? tell_allocated(next.valloc(size), size, CALLER) : NULL;
}

EXPORTED void *pvalloc(size_t size)
{
    return is_ready() ? tell_allocated(next.pvalloc(size), size, CALLER) : NULL;
}

static size_t tell_unmapping(const void *address, size_t size)
{
    const struct heap_hooks *hooks = current_hooks();
    return hooks ? hooks->unmapping(address, size) : 0;
}

static void tell_mapped(const void *address, size_t size, const void *caller)
{
    const struct heap_hooks *hooks = current_hooks();
    if (hooks && address != MAP_FAILED)
        hooks->mapped(address, size, caller);
}

EXPORTED void *mmap(void *wanted, size_t size, int protection, int flags, int fd, off_t offset)
{
    if (!is_ready() && !next.mmap)
        return MAP_FAILED;
    void *address = next.mmap(wanted, size, protection, flags, fd, offset);
    if (address != MAP_FAILED && flags & MAP_FIXED)
        tell_unmapping(address, size);
    /* Files and reservations of address space hold no memory of the job's own. */
    if (flags & MAP_ANONYMOUS && protection & PROT_WRITE && !(flags & MAP_NORESERVE))
        tell_mapped(address, size, CALLER);
    return address;
}

EXPORTED void *mmap64(void *wanted, size_t size, int protection, int flags, int fd, off64_t offset)
    __attribute__((alias("mmap")));

EXPORTED int munmap(void *address, size_t size)
{
    if (!is_ready() && !next.munmap)
        return -1;
    tell_unmapping(address, size);
    return next.munmap(address, size);
}

EXPORTED void *mremap(void *old, size_t old_size, size_t size, int flags, ...)
{
    if (!is_ready() && !next.mremap)
        return MAP_FAILED;
    va_list more;
    va_start(more, flags);
    void *wanted = flags & ~MREMAP_MAYMOVE ? va_arg(more, void *) : NULL;
    va_end(more);
    bool tracked = tell_unmapping(old, old_size) > 0;
    void *address = next.mremap(old, old_size, size, flags, wanted);
    if (address != MAP_FAILED && flags & MREMAP_FIXED)
        tell_unmapping(address, size);
    if (tracked && address == MAP_FAILED)
        tell_mapped(old, old_size, CALLER);
    else if (tracked)
        tell_mapped(address, size, CALLER);
    return address;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
