#include "probes/nccl/driver.h"

#include <dlfcn.h>
#include <pthread.h>

#include "recorder/recorder.h"

#define DRIVER_FUNCTIONS(X)                        \
    X(cuStreamIsCapturing, void *, int *)          \
    X(cuStreamGetCtx, void *, void **)             \
    X(cuThreadExchangeStreamCaptureMode, int *)    \
    X(cuCtxGetDevice, int *)                       \
    X(cuCtxSetCurrent, void *)                     \
    X(cuCtxPushCurrent_v2, void *)                 \
    X(cuCtxPopCurrent_v2, void **)                 \
    X(cuEventCreate, void **, unsigned)            \
    X(cuEventRecord, void *, void *)               \
    X(cuEventQuery, void *)                        \
    X(cuEventElapsedTime, float *, void *, void *) \
    X(cuEventDestroy_v2, void *)

static struct {
#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
    DRIVER_FUNCTIONS(DECLARE)
    bool is_whole;
} driver;

static void load(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
#define FIND(name, ...) &&(driver.name = dlsym(library, #name))
    driver.is_whole = library DRIVER_FUNCTIONS(FIND);
    dlerror();
}

static bool is_usable(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return driver.is_whole;
}

int cuda_current_device(void)
{
    int device;
    return is_usable() && driver.cuCtxGetDevice(&device) == 0 ? device : -1;
}

static void examine(struct stream *stream)
{
    static _Atomic bool noted;
    int status;
    if (!is_usable()) {
        if (!atomic_exchange(&noted, true))
            recorder_note("NCCL's calls have no device times: no CUDA driver is loaded.");
    } else if (driver.cuStreamIsCapturing(stream->handle, &status) == 0) {
        stream->is_capturing = status != CUDA_NOT_CAPTURING;
        if (stream->is_capturing || driver.cuStreamGetCtx(stream->handle, &stream->context) != 0)
            stream->context = NULL;
    }
}

static void *create_event(void *context)
{
    void *event = NULL;
    if (driver.cuCtxPushCurrent_v2(context) != 0)
        return NULL;
    int result = driver.cuEventCreate(&event, 0);
    driver.cuCtxPopCurrent_v2(&context);
    return result == 0 ? event : NULL;
}

static bool record_event(void *event, void *stream)
{
    return driver.cuEventRecord(event, stream) == 0;
}

/* In any other mode, a query ends every capture that is open in the process. */
static bool enter(void *context)
{
    return driver.cuCtxSetCurrent(context) == 0 &&
           driver.cuThreadExchangeStreamCaptureMode(&(int){CUDA_RELAXED_CAPTURE}) == 0;
}

static enum event_state query_event(void *event)
{
    int result = driver.cuEventQuery(event);
    return result == 0                ? EVENT_IS_DONE
           : result == CUDA_NOT_READY ? EVENT_IS_PENDING
                                      : EVENT_IS_BROKEN;
}

static int elapsed_ms(float *ms, void *from, void *to)
{
    return driver.cuEventElapsedTime(ms, from, to);
}

static int destroy_event(void *event)
{
    return driver.cuEventDestroy_v2(event);
}

const struct stream_runtime cuda_driver = {
    examine, create_event, record_event, enter, query_event, elapsed_ms, destroy_event,
};
