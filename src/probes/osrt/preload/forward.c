#include "probes/osrt/preload/forward.h"

#include <dlfcn.h>
#include <errno.h>

struct osrt_link osrt_link;

static __thread volatile bool finding;

static void *find_default(const char *name)
{
    /* From glibc 2.33, __xstat and its kin are there for old programs only, and have no default. */
    static const char *const old_versions[] = {"GLIBC_2.2.5", "GLIBC_2.4", "GLIBC_2.17"};
    void *function = dlsym(RTLD_NEXT, name);
    for (size_t i = 0; !function && i < COUNT_OF(old_versions); i++)
        function = dlvsym(RTLD_NEXT, name, old_versions[i]);
    if (!function)
        dlerror(); /* or the job would read it as its own */
    return function;
}

void *next_find(struct next *next)
{
    int saved_errno = errno;
    bool was_finding = finding;
    finding = true;
    void *function =
        next->version ? dlvsym(RTLD_NEXT, next->name, next->version) : find_default(next->name);
    finding = was_finding;
    next->function = function;
    errno = saved_errno;
    return function;
}

bool next_is_being_found(void)
{
    return finding;
}
