#include "probes/ascend/session.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "probes/ascend/aclprof.h"
#include "probes/ascend/backend.h"
#include "probes/ascend/periods.h"
#include "recorder/detail.h"
#include "recorder/device_claim.h"
#include "recorder/poller.h"

#define POLL_NS (250 * NS_PER_MS)
/* The job's thread may hold a lock that CANN needs, so it never waits for ever. */
#define PATIENCE_NS (3 * NS_PER_SECOND)
/* The device is never synchronised. Work that a window queued is waited for instead. */
#define QUIET_NS NS_PER_SECOND
#define MOST_LAG_NS (5 * NS_PER_SECOND)

static _Atomic pid_t owner; /* CANN does not survive a fork */
static _Atomic uint32_t chosen_device, asked, answered;
static _Atomic uint64_t devices_seen;
static _Atomic bool has_poller, is_shut_down, is_open;
static __thread bool is_poller;

/* The poller's own. */
static const struct ascend_backend *backend;
static struct device claimed;
static uint32_t refused_period;
static int64_t last_work_ns;

static void close_window(void)
{
    if (!is_open)
        return;
    backend->close();
    device_release(claimed);
    is_open = false;
}

static void open_window(struct device device)
{
    if (getenv("PROFILER_SAMPLECONFIG"))
        return recorder_note("Ascend kernels are not recorded: the job runs under msprof, and a "
                             "device allows one collection at a time. Host tracing goes on.");
    if (refused_period == periods_count() || !device_claim(device))
        return;
    claimed = device;
    is_open = backend->open(device);
    if (is_open)
        return poller_finish_first();
    refused_period = periods_count();
    device_release(device);
}

/* Every rank may touch device 0 before it chooses its own. */
static void follow(struct device device)
{
    if (backend == &aclprof_backend || !device_claim(device))
        return close_window();
    device_release(claimed);
    claimed = device;
}

static bool work_may_be_queued(void)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC), closed_ns = periods_last_switch_ns();
    return now_ns - MAX(closed_ns, last_work_ns) < QUIET_NS && now_ns - closed_ns < MOST_LAG_NS;
}

static int64_t poll_session(void)
{
    static uint64_t devices_followed;
    is_poller = true;
    /* A job that only calls CANN passes no other hook. */
    detail_poll();
    uint32_t question = asked;
    uint64_t seen = devices_seen;
    struct device device = {DEVICE_NPU, chosen_device};
    if (is_shut_down)
        close_window();
    /* A process that drives several devices must not restart CANN's profiler with each poll. */
    if (is_open && device.index != claimed.index &&
        (backend == &mspti_backend || seen != devices_followed))
        follow(device);
    devices_followed = seen;
    if (!is_open && !is_shut_down && periods_are_on())
        open_window(device);
    answered = question;
    if (is_open && backend->flush && backend->flush())
        last_work_ns = clock_ns(CLOCK_MONOTONIC);
    if (!periods_are_on() && !work_may_be_queued())
        close_window();
    return POLL_NS;
}

static bool wait_for_poller(void)
{
    uint32_t question = ++asked;
    poller_wake();
    int saved_errno = errno;
    int64_t until_ns = clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
    bool waits = has_poller && !is_poller;
    while ((waits &= (int32_t)(answered - question) < 0) && clock_ns(CLOCK_MONOTONIC) < until_ns)
        nanosleep(&(struct timespec){0, 200 * NS_PER_US}, NULL);
    errno = saved_errno;
    return !waits;
}

static void wait_until_open(void)
{
    if (!wait_for_poller())
        recorder_note("The first Ascend kernels of a window may be missing: starting to collect "
                      "took over %lld seconds, and the job went on meanwhile.",
                      PATIENCE_NS / NS_PER_SECOND);
}

static void set_level(enum level level)
{
    if (owner != getpid())
        return;
    periods_switch(level == LEVEL_KERNEL);
    if (level == LEVEL_KERNEL)
        wait_until_open();
}

static bool lingers(void)
{
    return is_open && owner == getpid();
}

static void start(void)
{
    static struct poll_task task = {poll_session, close_window};
    static struct detail_probe probe = {set_level, .only_kernels = true, lingers};
    if (!recorder_attach())
        return;
    backend = aclprof_is_wanted() ? &aclprof_backend : &mspti_backend;
    has_poller = poller_add(&task);
    if (has_poller)
        detail_offer(&probe);
}

void ascend_session_use(uint32_t device)
{
    uint64_t bit = 1ULL << device % 64;
    if (is_poller)
        return;
    chosen_device = device;
    if (devices_seen & bit && !is_shut_down)
        return;
    devices_seen |= bit;
    is_shut_down = false;
    pid_t first = 0;
    if (atomic_compare_exchange_strong(&owner, &first, getpid()))
        start();
    else if (first == getpid() && periods_are_on())
        wait_until_open();
}

void ascend_session_end(void)
{
    if (owner != getpid())
        return;
    is_shut_down = true;
    if (periods_count())
        wait_for_poller();
}
