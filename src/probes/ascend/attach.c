/* Notices that a process uses CANN: it chooses a device. Loading the libraries is not enough. */
#include <dlfcn.h>
#include <errno.h>
#include <stddef.h>

#include "base/macros.h"
#include "probes/ascend/session.h"
#include "recorder/symbols.h"

#define ACL_INTERNAL_ERROR 500000

static int set_device(int (*real)(int32_t), int32_t device)
{
    static __thread bool is_inside;
    bool is_outermost = !is_inside;
    is_inside = true;
    int result = real ? real(device) : ACL_INTERNAL_ERROR;
    is_inside = !is_outermost;
    int saved_errno = errno;
    if (is_outermost && result == 0 && device >= 0)
        ascend_session_use((uint32_t)device);
    errno = saved_errno;
    return result;
}

EXPORTED int aclrtSetDevice(int32_t device);
int aclrtSetDevice(int32_t device)
{
    static void *_Atomic real;
    return set_device(symbol_cached(&real, "aclrtSetDevice"), device);
}

/* AscendCL links to this, so it also shows a framework that calls AscendCL through a handle. */
EXPORTED int rtSetDevice(int32_t device);
int rtSetDevice(int32_t device)
{
    static void *_Atomic real;
    return set_device(symbol_cached(&real, "rtSetDevice"), device);
}

/* A search of all libraries would find libsteptrace-hccl.so's wrapper, which calls ours. */
static void *find_finalize(void)
{
    static const char *const homes[] = {"libascendcl.so", "libacl_rt.so"};
    void *found = dlsym(RTLD_NEXT, "aclFinalize");
    for (size_t i = 0; !found && i < COUNT_OF(homes); i++) {
        void *library = dlopen(homes[i], RTLD_LAZY | RTLD_NOLOAD);
        found = library ? dlsym(library, "aclFinalize") : NULL;
    }
    dlerror();
    return found;
}

EXPORTED int aclFinalize(void);
int aclFinalize(void)
{
    int (*finalize)(void) = find_finalize();
    ascend_session_end();
    return finalize ? finalize() : ACL_INTERNAL_ERROR;
}
