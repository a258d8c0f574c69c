/* Notices that a process uses CANN: it chooses a device. Loading the libraries is not enough. */
#include <errno.h>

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

EXPORTED int aclFinalize(void);
int aclFinalize(void)
{
    static void *_Atomic real;
    int (*finalize)(void) = symbol_cached(&real, "aclFinalize");
    ascend_session_end();
    return finalize ? finalize() : ACL_INTERNAL_ERROR;
}
