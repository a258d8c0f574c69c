/*
 * C++'s new and delete, which jemalloc and tcmalloc serve without calling malloc. Exceptions pass
 * through, so nothing is held across the real call.
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>

#include "probes/heap/preload/forward.h"

/* After the first, every argument is a size, an alignment or a reference: a word in a register. */
typedef void *new_function(size_t size, size_t second, size_t third);
typedef void delete_function(void *block, size_t second, size_t third);

struct operator_link {
    const char *symbol;
    bool aligned;
    void *next;          /* NULL if the C++ library is loaded privately, as Python does it */
    bool skips_malloc;   /* it is the allocator's own */
    _Atomic bool sought; /* the two above are set */
};

static bool share_a_library(const void *one, const void *other)
{
    Dl_info first, second;
    return dladdr(one, &first) && dladdr(other, &second) && first.dli_fbase == second.dli_fbase;
}

static __attribute__((noinline)) void seek(struct operator_link *link)
{
    int saved_errno = errno;
    link->next = dlsym(RTLD_NEXT, link->symbol);
    link->skips_malloc = link->next && share_a_library(link->next, dlsym(RTLD_NEXT, "malloc"));
    dlerror();
    link->sought = true;
    errno = saved_errno;
}

/* Only the caller's own C++ library can run its new-handler and throw its bad_alloc. */
static new_function *find_private(const char *symbol, const void *caller)
{
    Dl_info info;
    const char *paths[] = {dladdr(caller, &info) ? info.dli_fname : NULL, "libstdc++.so.6",
                           "libc++.so.1"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        void *library = paths[i] && *paths[i] ? dlopen(paths[i], RTLD_LAZY | RTLD_NOLOAD) : NULL;
        void *found = library ? dlsym(library, symbol) : NULL;
        /* The caller is this library when the real new[] jumps to new. */
        if (found && !share_a_library(found, find_private))
            return found;
    }
    abort(); /* as a C++ library without exceptions does */
}

static inline void *allocate(struct operator_link *link, size_t size, size_t second, size_t third,
                             const void *caller)
{
    if (UNLIKELY(!link->sought))
        seek(link);
    new_function *next = link->next;
    if (link->skips_malloc)
        return tell_allocated(next(size, second, third), size, caller);
    if (next)
        return next(size, second, third);
    void *block = NULL;
    if (!link->aligned)
        block = malloc(MAX(size, 1));
    else if (posix_memalign(&block, MAX(second, sizeof block), MAX(size, 1)) != 0)
        block = NULL;
    return block ? block : find_private(link->symbol, caller)(size, second, third);
}

static inline void release(struct operator_link *link, void *block, size_t second, size_t third)
{
    if (UNLIKELY(!link->sought))
        seek(link);
    if (link->skips_malloc)
        tell_freeing(block);
    if (link->next)
        ((delete_function *)link->next)(block, second, third);
    else
        free(block);
}

/* Sought at the start: later, dlsym could wait for the loader's lock, or spoil a dlerror(). */
#define LINK(name, is_aligned)                                    \
    static struct operator_link link##name = {#name, is_aligned}; \
    __attribute__((constructor)) static void seek##name(void)     \
    {                                                             \
        if (!link##name.sought)                                   \
            seek(&link##name);                                    \
    }

#define NEW(name, is_aligned)                                      \
    LINK(name, is_aligned)                                         \
    EXPORTED new_function name;                                    \
    void *name(size_t size, size_t second, size_t third)           \
    {                                                              \
        return allocate(&link##name, size, second, third, CALLER); \
    }

#define DELETE(name)                                    \
    LINK(name, false)                                   \
    EXPORTED delete_function name;                      \
    void name(void *block, size_t second, size_t third) \
    {                                                   \
        release(&link##name, block, second, third);     \
    }

NEW(_Znwm, false)
NEW(_Znam, false)
NEW(_ZnwmRKSt9nothrow_t, false)
NEW(_ZnamRKSt9nothrow_t, false)
NEW(_ZnwmSt11align_val_t, true)
NEW(_ZnamSt11align_val_t, true)
NEW(_ZnwmSt11align_val_tRKSt9nothrow_t, true)
NEW(_ZnamSt11align_val_tRKSt9nothrow_t, true)
DELETE(_ZdlPv)
DELETE(_ZdaPv)
DELETE(_ZdlPvm)
DELETE(_ZdaPvm)
DELETE(_ZdlPvRKSt9nothrow_t)
DELETE(_ZdaPvRKSt9nothrow_t)
DELETE(_ZdlPvSt11align_val_t)
DELETE(_ZdaPvSt11align_val_t)
DELETE(_ZdlPvmSt11align_val_t)
DELETE(_ZdaPvmSt11align_val_t)
DELETE(_ZdlPvSt11align_val_tRKSt9nothrow_t)
DELETE(_ZdaPvSt11align_val_tRKSt9nothrow_t)
