/* mspti's one client, for the length of a window. */
#include <dlfcn.h>
#include <stdlib.h>

#include "base/clock.h"
#include "probes/ascend/backend.h"
#include "probes/ascend/libraries.h"
#include "probes/ascend/mspti_buffers.h"
#include "probes/ascend/mspti_layout.h"
#include "probes/ascend/mspti_records.h"
#include "recorder/devices.h"
#include "recorder/poller.h"
#include "recorder/recorder.h"

#define LIBRARY "libmspti.so"
#define NO_KERNELS "Ascend kernels are not recorded: "
#define PRELOAD_ADVICE LIBRARY " in LD_PRELOAD; 'steptrace doctor' prints the line"
/* A buffer that so many flushes in a row did not bring back has gone to another client. */
#define FLUSHES_UNTIL_DISPLACED 4
#define RECORDS_BETWEEN_PAUSES 256

static struct {
    int (*subscribe)(void **subscriber, void *callback, void *context);
    int (*unsubscribe)(void *subscriber);
    int (*register_callbacks)(typeof(mspti_buffers_lend) *, typeof(mspti_buffers_take_back) *);
    int (*enable)(int kind), (*disable)(int kind);
    int (*next_record)(uint8_t *buffer, size_t size, void **record);
    int (*flush_all)(uint32_t flags);
    bool (*is_enabled)(int kind); /* in recent releases */
} mspti;

static void *subscriber;
static struct mspti_batch batch;
static int fruitless_flushes;
static bool is_displaced;

static bool load(void)
{
    static const struct wanted_function functions[] = {
        {"msptiSubscribe", &mspti.subscribe},
        {"msptiUnsubscribe", &mspti.unsubscribe},
        {"msptiActivityRegisterCallbacks", &mspti.register_callbacks},
        {"msptiActivityEnable", &mspti.enable},
        {"msptiActivityDisable", &mspti.disable},
        {"msptiActivityGetNextRecord", &mspti.next_record},
        {"msptiActivityFlushAll", &mspti.flush_all},
    };
    void *library = cann_library_open(LIBRARY);
    if (!library) {
        recorder_note(NO_KERNELS LIBRARY " cannot be loaded (%s). It comes with CANN 8.0.RC3 and "
                                         "later, whose set_env.sh says where it is.",
                      dlerror());
        return false;
    }
    const char *missing = cann_library_bind(library, functions, COUNT_OF(functions));
    if (missing)
        recorder_note(NO_KERNELS "this " LIBRARY " has no %s.", missing);
    mspti.is_enabled = dlsym(library, "msptiActivityIsEnabled");
    return !missing;
}

static void name_other_client(const char *function, const char *what_it_did)
{
    char user[160];
    cann_library_user(function, LIBRARY, user, sizeof user);
    recorder_note("Ascend kernels were not recorded while another tool in this process %s mspti "
                  "(%s): mspti serves one client at a time. Host tracing went on.",
                  what_it_did, user);
}

static bool subscribe(void)
{
    /* A client need not subscribe to have its callbacks, which ours would replace. */
    bool is_in_use = mspti.is_enabled && mspti.is_enabled(MSPTI_KERNEL);
    int result = is_in_use ? MSPTI_SECOND_SUBSCRIBER : mspti.subscribe(&subscriber, NULL, NULL);
    if (result == MSPTI_SECOND_SUBSCRIBER)
        name_other_client("msptiSubscribe", "held");
    else if (result == MSPTI_NOT_PRELOADED)
        recorder_note(NO_KERNELS "this CANN needs " PRELOAD_ADVICE ".");
    else if (result != MSPTI_SUCCESS)
        recorder_note(NO_KERNELS "msptiSubscribe gave %d.", result);
    return result == MSPTI_SUCCESS;
}

static int enable(enum mspti_kind kind)
{
    int result = mspti.enable((int)kind);
    /* After an error of its own, it has the kind on all the same. */
    if (result != MSPTI_SUCCESS && result != MSPTI_UNSUPPORTED && result != MSPTI_NOT_PRELOADED)
        mspti.disable((int)kind);
    batch.kinds |= (unsigned)(result == MSPTI_SUCCESS) << kind;
    return result;
}

static void note_if_missing(const char *what, int result)
{
    if (result == MSPTI_NOT_PRELOADED)
        recorder_note("Ascend %s are not recorded: they need " PRELOAD_ADVICE ".", what);
    else if (result == MSPTI_UNSUPPORTED)
        recorder_note("Ascend %s are not recorded: this release of mspti has none.", what);
    else if (result != MSPTI_SUCCESS)
        recorder_note("Ascend %s are not recorded: msptiActivityEnable gave %d.", what, result);
}

static bool enable_kinds(void)
{
    int result = enable(MSPTI_KERNEL);
    note_if_missing("kernels", result);
    if (result != MSPTI_SUCCESS)
        return false;
    /* Both kinds tell of the same launches. */
    if (enable(MSPTI_NODE_API) != MSPTI_SUCCESS)
        note_if_missing("launches", enable(MSPTI_API));
    enable(MSPTI_RUNTIME_API);
    note_if_missing("ACL and runtime calls", enable(MSPTI_ACL_API));
    note_if_missing("copies", enable(MSPTI_MEMCPY));
    enable(MSPTI_MEMSET);
    /* The older kind misses calls that are made through a handle. */
    if (enable(MSPTI_COMMUNICATION) != MSPTI_SUCCESS)
        note_if_missing("communication tasks", enable(MSPTI_HCCL));
    return true;
}

static bool open_window(struct device device)
{
    if (is_displaced || !load() || !subscribe())
        return false;
    batch = (struct mspti_batch){device};
    int result = MSPTI_SUCCESS;
    if (!mspti_buffers_prepare())
        recorder_note(NO_KERNELS "there is no memory for mspti's buffers.");
    else if ((result = mspti.register_callbacks(mspti_buffers_lend, mspti_buffers_take_back)))
        recorder_note(NO_KERNELS "msptiActivityRegisterCallbacks gave %d.", result);
    else if (enable_kinds())
        return true;
    mspti.unsubscribe(subscriber);
    mspti_buffers_free();
    return false;
}

/* mspti's cursor belongs to the thread, and starts again only once it has reached the end. */
static void read_buffer(uint8_t *records, size_t size)
{
    batch.offset_ns = devices_realtime_offset();
    void *record = NULL;
    int result;
    for (size_t i = 0; (result = mspti.next_record(records, size, &record)) == MSPTI_SUCCESS; i++) {
        if (i % RECORDS_BETWEEN_PAUSES == 0)
            devices_wait_for_room();
        mspti_record_take(&batch, record);
    }
    if (result == MSPTI_END_OF_BUFFER)
        return;
    mspti.next_record(records, 0, &record);
    recorder_note("Some Ascend records are lost: mspti could not read its own buffer (result %d).",
                  result);
}

static bool flush(void)
{
    if (is_displaced)
        return false;
    uint64_t tasks_before = batch.kept_tasks;
    int64_t began_ns = clock_ns(CLOCK_MONOTONIC);
    mspti.flush_all(1);
    fruitless_flushes = mspti_buffers_out_since_ns() < began_ns ? fruitless_flushes + 1 : 0;
    mspti_buffers_read(read_buffer);
    /* mspti makes some of its objects with the first task, and exit destroys the newest first. */
    if (batch.kept_tasks && !tasks_before)
        poller_finish_first();
    if (mspti_buffers_overflowed())
        recorder_note("Some Ascend records are lost: they came faster than they could be stored.");
    if (batch.has_async_copies)
        recorder_note("mspti times Ascend copies on the host, so asynchronous ones have their "
                      "bytes but no length.");
    if ((is_displaced = fruitless_flushes >= FLUSHES_UNTIL_DISPLACED))
        name_other_client("msptiActivityRegisterCallbacks", "took over");
    return batch.kept_tasks != tasks_before;
}

static void close_window(void)
{
    flush();
    while (fruitless_flushes && !is_displaced) {
        nanosleep(&(struct timespec){0, 50 * NS_PER_MS}, NULL);
        flush();
    }
    /* What is switched on is the other client's now. */
    if (is_displaced)
        return mspti_buffers_free();
    /* Only this drains the driver's channel. */
    for (int kind = 0; kind < MSPTI_KIND_COUNT; kind++)
        if (batch.kinds >> kind & 1)
            mspti.disable(kind);
    flush();
    mspti.unsubscribe(subscriber);
    mspti_buffers_free();
    if (batch.kept_tasks)
        return;
    const char *preloaded = getenv("LD_PRELOAD");
    recorder_note("mspti reported no work on %s in a window. If there was some, %s.",
                  device_label(batch.device).text,
                  preloaded && strstr(preloaded, LIBRARY)
                      ? "another profiler was running, or mspti does not support this chip"
                      : "this CANN may need " PRELOAD_ADVICE);
}

const struct ascend_backend mspti_backend = {open_window, flush, close_window};
