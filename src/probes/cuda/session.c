#include "probes/cuda/session.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "probes/cuda/activity.h"
#include "probes/cuda/buffers.h"
#include "probes/cuda/injection.h"
#include "recorder/detail.h"
#include "recorder/poller.h"

#define FLUSH_PERIOD_NS (200 * NS_PER_MS)
/* For work that was launched inside a window to finish. */
#define DRAIN_PATIENCE_NS (4 * NS_PER_SECOND)
/* For the job to wait for its device. */
#define DETACH_PATIENCE_NS (10 * NS_PER_SECOND)
/* Each takes 3.2 MB of the job's device memory. CUPTI's own limit is 250. */
#define MOST_DEVICE_BUFFERS 16

static const uint32_t kinds[] = {KIND_KERNEL, KIND_COPY,         KIND_PEER_COPY,
                                 KIND_SET,    KIND_RUNTIME_CALL, KIND_DRIVER_CALL};

/* Only the poller flushes, and only it enters LEAVING, so no flush meets a teardown. */
enum state { DETACHED, RECORDING, DRAINING, LEAVING };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic enum state state;
static _Atomic int64_t deadline_ns; /* of DRAINING or LEAVING */
static _Atomic pid_t owner;         /* CUDA does not work in a fork */
static _Atomic bool exiting;
static bool job_forbids_teardown;
static void *subscriber;
static struct {
    size_t pool_limit;
    uint32_t thread_ids;
} found;

static void enable_teardown_calls(bool on)
{
    cupti.EnableCallback(on, subscriber, DOMAIN_RUNTIME, CALL_SYNCHRONIZE_STREAM);
    cupti.EnableCallback(on, subscriber, DOMAIN_RUNTIME, CALL_SYNCHRONIZE_DEVICE);
}

static void set_pool_limit(size_t limit)
{
    if (limit)
        cupti.ActivitySetAttribute(ATTRIBUTE_POOL_LIMIT, &(size_t){sizeof limit}, &limit);
}

static void restore_settings(void)
{
    set_pool_limit(found.pool_limit);
    cupti.SetThreadIdType(found.thread_ids);
}

static void unsubscribe(void)
{
    cupti.Unsubscribe(subscriber);
    state = DETACHED;
}

static void leave_attached(const char *reason)
{
    restore_settings();
    unsubscribe();
    recorder_note("CUPTI stays attached after level kernel, which can slow launches: %s.", reason);
}

/*
 * cuptiFinalize is safe only as a CUDA call returns. After one that waited for the device, this
 * thread is capturing no graph on that stream, and has little left to wait for.
 */
static void on_call(void *user, uint32_t domain, uint32_t id, const uint32_t *site)
{
    (void)user, (void)id;
    if (domain != DOMAIN_RUNTIME || *site != SITE_EXIT || owner != getpid() ||
        pthread_mutex_trylock(&lock) != 0)
        return;
    if (state == LEAVING && !exiting) {
        restore_settings();
        /* It ends the subscription too. */
        if (cupti.Finalize() == RESULT_OK)
            state = DETACHED;
        else
            leave_attached("it refused to detach");
    }
    pthread_mutex_unlock(&lock);
}

static void leave(void)
{
    bool was_displaced = buffers_are_out();
    buffers_write_off();
    if (was_displaced) {
        /* A teardown would end that client's work too. */
        unsubscribe();
        recorder_note("Some CUDA kernels are missing: CUPTI did not return their records, as "
                      "happens when another profiler starts inside level kernel.");
    } else if (cupti.version < VERSION_CUDA_12_6) {
        leave_attached("before CUDA 12.6, detaching crashes jobs that use CUDA graphs");
    } else if (job_forbids_teardown) {
        leave_attached("TEARDOWN_CUPTI is 0");
    } else {
        deadline_ns = clock_ns(CLOCK_MONOTONIC) + DETACH_PATIENCE_NS;
        state = LEAVING;
        enable_teardown_calls(true);
    }
}

static void flush(uint32_t how)
{
    cupti.ActivityFlushAll(how);
    activity_collect();
}

static int64_t poll_cupti(void)
{
    enum state before = state;
    int64_t due_ns = deadline_ns;
    bool is_overdue = clock_ns(CLOCK_MONOTONIC) >= due_ns;
    if (before == RECORDING || before == DRAINING)
        flush(FLUSH_FINISHED);
    /* A forced flush gives unfinished work without its times, so it comes last. */
    bool is_drained = before == DRAINING && state == DRAINING && (is_overdue || !buffers_are_out());
    if (is_drained)
        flush(FLUSH_FORCED);
    pthread_mutex_lock(&lock);
    if (state == before && deadline_ns == due_ns) {
        if (is_drained) {
            leave();
        } else if (before == LEAVING && is_overdue) {
            enable_teardown_calls(false);
            leave_attached("the job did not wait for its device, which is the safe time to detach");
        }
    }
    pthread_mutex_unlock(&lock);
    return state == DETACHED ? INT64_MAX / 4 : FLUSH_PERIOD_NS;
}

static void finish(void)
{
    pthread_mutex_lock(&lock);
    exiting = true;
    pthread_mutex_unlock(&lock);
    if (state == RECORDING || state == DRAINING)
        flush(FLUSH_FORCED);
}

static bool subscribe(void)
{
    char holder[SUBSCRIBER_NAME_SIZE] = "";
    struct cupti_subscription request = {sizeof request, "steptrace", holder, sizeof holder - 1};
    int result = cupti.Subscribe_v2 ? cupti.Subscribe_v2(&subscriber, on_call, NULL, &request)
                                    : cupti.Subscribe(&subscriber, on_call, NULL);
    if (result == RESULT_SLOT_TAKEN)
        recorder_note("CUDA kernels are not recorded: CUPTI takes one client, and %s has it. The "
                      "host is still traced.",
                      *holder ? holder : "another (such as torch.profiler, Nsight or cuda-gdb)");
    else if (result != RESULT_OK)
        recorder_note("CUDA kernels are not recorded: CUPTI did not start (%s).",
                      cupti_result_name(result));
    return result == RESULT_OK;
}

static bool attach(void)
{
    static struct poll_task task = {poll_cupti, finish};
    if (injection_is_foreign() || !cupti_load() || !recorder_attach() || !subscribe())
        return false;
    int result = RESULT_OK;
    if (!buffers_create())
        recorder_note("CUDA kernels are not recorded: there is no memory for CUPTI's buffers.");
    else if ((result = cupti.ActivityRegisterCallbacks(buffers_lend, buffers_take_back)))
        recorder_note("CUDA kernels are not recorded: CUPTI took no buffers (%s).",
                      cupti_result_name(result));
    else if (poller_add(&task))
        return true;
    unsubscribe();
    return false;
}

static void apply_settings(void)
{
    cupti.ActivityGetAttribute(ATTRIBUTE_POOL_LIMIT, &(size_t){sizeof found.pool_limit},
                               &found.pool_limit);
    set_pool_limit(MOST_DEVICE_BUFFERS);
    cupti.GetThreadIdType(&found.thread_ids);
    cupti.SetThreadIdType(THREAD_IDS_OF_SYSTEM);
}

static void open_window(void)
{
    if (state == DETACHED) {
        if (!attach())
            return;
        buffers_write_off();
        apply_settings();
    } else if (state == LEAVING) {
        enable_teardown_calls(false);
    }
    state = RECORDING;
    int failure = RESULT_OK;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        failure = cupti.ActivityEnable(kinds[i]) ?: failure;
    if (failure)
        recorder_note("Some CUDA work is not recorded: CUPTI refused to trace it (%s).",
                      cupti_result_name(failure));
    poller_wake();
}

static void close_window(void)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        cupti.ActivityDisable(kinds[i]);
    deadline_ns = clock_ns(CLOCK_MONOTONIC) + DRAIN_PATIENCE_NS;
    state = DRAINING;
}

/* On the thread that ends the step, so that a window holds just what its steps launched. */
static void set_level(enum level level)
{
    bool wanted = level == LEVEL_KERNEL;
    if (wanted == (state == RECORDING) || owner != getpid())
        return;
    int saved_errno = errno;
    pthread_mutex_lock(&lock);
    if (!exiting)
        (wanted ? open_window : close_window)();
    pthread_mutex_unlock(&lock);
    errno = saved_errno;
}

static bool lingers(void)
{
    return state != DETACHED && owner == getpid();
}

void cupti_session_offer(void)
{
    static struct detail_probe probe = {set_level, .only_kernels = true, lingers};
    if (LIKELY(owner) || !atomic_compare_exchange_strong(&owner, &(pid_t){0}, getpid()))
        return;
    /* PyTorch's variable for the same choice. */
    const char *teardown = getenv("TEARDOWN_CUPTI");
    job_forbids_teardown = teardown && strcmp(teardown, "0") == 0;
    detail_offer(&probe);
}
