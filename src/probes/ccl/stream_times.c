#include "probes/ccl/stream_times.h"

#include <errno.h>
#include <pthread.h>
#include <unistd.h>

#include "base/clock.h"
#include "probes/ccl/device_clock.h"
#include "recorder/poller.h"
#include "recorder/recorder.h"

#define MAX_LANES 128
#define MAX_TIMINGS 2048
#define MAX_CALLS 4096
/* No round number, or it could keep time with the job's steps and learn nothing of the clock. */
#define POLL_NS (9700 * NS_PER_US)
/* A stream's first polls come faster, which narrows its clock down sooner. */
#define EARLY_POLLS 200
#define EARLY_POLL_NS (700 * NS_PER_US)
/* Runtimes give milliseconds in a float, so the event that they count from must stay near. */
#define ANCHOR_LIFE_NS NS_PER_SECOND
#define RELEASE_PATIENCE_NS (2 * NS_PER_SECOND)

struct timed_call {
    struct collective_call call;
    _Atomic int64_t aborted_ns;
    struct timed_call *next;
};

enum timing_state { IN_LIBRARY, QUEUED, FAILED, UNTIMED };

struct timing {
    struct lane *lane;
    struct stream_event {
        void *handle;
        int64_t not_before_ns;
    } start, end;
    _Atomic enum timing_state state;
    struct timed_call *calls, *last_call;
    int64_t started_ns, device_ns; /* 0 until the stream has reached it */
    struct timing *next, *next_in_batch;
};

/* One stream. Its timings keep their events until it closes. */
static struct lane {
    const struct stream_runtime *_Atomic runtime; /* NULL while it is free */
    struct stream stream;
    struct timing *first, *last, *spare;
    int in_batches;
    _Atomic bool is_closing;
    /* The poller's alone. */
    struct timing *anchor;
    struct device_clock clock;
    int64_t latest_ns;
    int polls;
} lanes[MAX_LANES];

static struct timing timings[MAX_TIMINGS];
static struct timed_call calls[MAX_CALLS];
static struct pools {
    struct timing *free_timings;
    struct timed_call *free_calls;
    size_t timings_used, calls_used;
    _Atomic size_t lanes_used;
} pools;

/* Guards the lists. It is never held across a vendor's call, which may hang. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void note_broken_events(void)
{
    static _Atomic bool noted;
    if (!atomic_exchange(&noted, true))
        recorder_note("Some collectives have no device times: the device's runtime refused an "
                      "event.");
}

static void free_calls(struct timing *timing)
{
    for (struct timed_call *timed = timing->calls; timed; timed = timed->next)
        timed->call.group = NULL;
    if (timing->calls) {
        timing->last_call->next = pools.free_calls;
        pools.free_calls = timing->calls;
    }
    timing->calls = NULL;
}

static void make_spare(struct timing *timing)
{
    timing->next = timing->lane->spare;
    timing->lane->spare = timing;
}

static struct timing *first_of(struct lane *lane)
{
    pthread_mutex_lock(&lock);
    struct timing *first = lane->first;
    pthread_mutex_unlock(&lock);
    return first;
}

static void retire_first(struct lane *lane, bool as_anchor)
{
    pthread_mutex_lock(&lock);
    struct timing *timing = lane->first;
    lane->first = timing->next;
    free_calls(timing);
    struct timing *spare = as_anchor ? lane->anchor : timing;
    lane->anchor = as_anchor ? timing : lane->anchor;
    if (spare)
        make_spare(spare);
    pthread_mutex_unlock(&lock);
}

static void give_up_first(struct lane *lane, const struct timing *timing)
{
    for (const struct timed_call *timed = timing->calls; timed; timed = timed->next) {
        if (timing->state == FAILED)
            collective_finish(&timed->call, true);
        else
            collective_forget(&timed->call);
    }
    retire_first(lane, false);
}

/* `ns` is the time from `from`, which has passed, or 0 if there is none. */
static enum event_state read_event(const struct lane *lane, struct stream_event *event,
                                   const struct stream_event *from, int64_t *ns)
{
    const struct stream_runtime *runtime = lane->runtime;
    int64_t asked_ns = clock_ns(CLOCK_MONOTONIC);
    enum event_state state = runtime->query_event(event->handle);
    float ms = 0;
    if (state == EVENT_IS_PENDING)
        event->not_before_ns = asked_ns;
    else if (state == EVENT_IS_DONE && from &&
             (runtime->elapsed_ms(&ms, from->handle, event->handle) != 0 ||
              !(ms > -1e11F && ms < 1e11F)))
        state = EVENT_IS_BROKEN;
    if (state == EVENT_IS_BROKEN)
        note_broken_events();
    *ns = state == EVENT_IS_DONE ? (int64_t)((double)ms * NS_PER_MS) : 0;
    return state;
}

static enum event_state take_start(struct lane *lane, struct timing *timing)
{
    int64_t ns;
    const struct timing *anchor = lane->anchor;
    enum event_state state = read_event(lane, &timing->start, anchor ? &anchor->start : NULL, &ns);
    if (state != EVENT_IS_DONE)
        return state;
    timing->device_ns = (anchor ? anchor->device_ns : 0) + ns;
    lane->clock.is_set &= anchor != NULL;
    ns = device_clock_map(&lane->clock, timing->device_ns, timing->start.not_before_ns,
                          clock_ns(CLOCK_MONOTONIC));
    timing->started_ns = MAX(ns, lane->latest_ns);
    for (const struct timed_call *timed = timing->calls; timed; timed = timed->next)
        collective_start_at(&timed->call, timing->started_ns);
    return state;
}

static enum event_state take_end(struct lane *lane, struct timing *timing)
{
    int64_t ns;
    enum event_state state = read_event(lane, &timing->end, &timing->start, &ns);
    if (state != EVENT_IS_DONE)
        return state;
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    device_clock_map(&lane->clock, timing->device_ns + ns, timing->end.not_before_ns, now_ns);
    /* The length is the device's own, whatever has been learnt of its clock meanwhile. */
    int64_t end_ns = lane->latest_ns = MIN(timing->started_ns + ns, now_ns);
    for (const struct timed_call *timed = timing->calls; timed; timed = timed->next) {
        int64_t aborted_ns = timed->aborted_ns;
        collective_finish_at(&timed->call, aborted_ns && end_ns >= aborted_ns, end_ns);
    }
    retire_first(lane,
                 !lane->anchor || timing->device_ns - lane->anchor->device_ns > ANCHOR_LIFE_NS);
    return state;
}

static void poll_lane(struct lane *lane)
{
    for (struct timing *timing; (timing = first_of(lane));) {
        enum timing_state state = timing->state;
        enum event_state event = EVENT_IS_BROKEN;
        if (state == IN_LIBRARY || state == QUEUED)
            event = timing->started_ns ? EVENT_IS_DONE : take_start(lane, timing);
        if (state == IN_LIBRARY)
            return;
        if (event == EVENT_IS_DONE)
            event = take_end(lane, timing);
        if (event == EVENT_IS_PENDING)
            return;
        if (event == EVENT_IS_BROKEN)
            give_up_first(lane, timing);
    }
}

static void close_lane(struct lane *lane, bool is_entered)
{
    pthread_mutex_lock(&lock);
    bool is_in_use = lane->in_batches > 0;
    pthread_mutex_unlock(&lock);
    if (is_in_use)
        return;
    for (const struct timing *timing; (timing = first_of(lane));)
        give_up_first(lane, timing);
    if (lane->anchor)
        make_spare(lane->anchor);
    const struct stream_runtime *runtime = lane->runtime;
    for (const struct timing *timing = lane->spare; timing && is_entered; timing = timing->next) {
        if (timing->start.handle)
            runtime->destroy_event(timing->start.handle);
        if (timing->end.handle)
            runtime->destroy_event(timing->end.handle);
    }
    pthread_mutex_lock(&lock);
    for (struct timing *timing; (timing = lane->spare);) {
        lane->spare = timing->next;
        *timing = (struct timing){.next = pools.free_timings};
        pools.free_timings = timing;
    }
    lane->runtime = NULL;
    pthread_mutex_unlock(&lock);
}

static int64_t poll_lanes(void)
{
    int64_t pause_ns = NS_PER_SECOND;
    for (struct lane *lane = lanes; lane < lanes + pools.lanes_used; lane++) {
        const struct stream_runtime *runtime = lane->runtime;
        if (!runtime)
            continue;
        pause_ns = MIN(pause_ns, POLL_NS);
        bool has_work = first_of(lane), is_closing = lane->is_closing;
        bool is_entered = (has_work || is_closing) && runtime->enter(lane->stream.context);
        if (is_entered)
            poll_lane(lane);
        if (has_work && lane->polls < EARLY_POLLS) {
            lane->polls++;
            pause_ns = EARLY_POLL_NS;
        }
        if (is_closing)
            close_lane(lane, is_entered);
    }
    return pause_ns;
}

static void poll_last(void)
{
    poll_lanes();
}

static void forget_parent(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    pools = (struct pools){0};
}

static bool start_polling(void)
{
    static struct poll_task task = {poll_lanes, poll_last};
    static _Atomic bool watches_forks;
    if (!atomic_exchange(&watches_forks, true))
        pthread_atfork(NULL, NULL, forget_parent);
    bool runs = poller_add(&task);
    poller_wake();
    return runs;
}

static struct lane *lane_for(const struct stream_runtime *runtime, const struct stream *stream,
                             bool *is_new)
{
    struct lane *lane = lanes, *vacant = NULL;
    for (; lane < lanes + pools.lanes_used; lane++) {
        if (lane->runtime == runtime && lane->stream.handle == stream->handle &&
            lane->stream.context == stream->context && !lane->is_closing)
            return lane;
        vacant = lane->runtime ? vacant : lane;
    }
    if (!vacant && pools.lanes_used == MAX_LANES)
        return NULL;
    lane = vacant ? vacant : lane;
    *lane = (struct lane){.stream = *stream};
    lane->runtime = runtime;
    pools.lanes_used += !vacant;
    *is_new = true;
    return lane;
}

static struct timing *timing_for(struct stream_batch *batch, struct lane *lane)
{
    struct timing *timing = batch->timings;
    while (timing && timing->lane != lane)
        timing = timing->next_in_batch;
    if (timing)
        return timing;
    if ((timing = lane->spare))
        lane->spare = timing->next;
    else if ((timing = pools.free_timings))
        pools.free_timings = timing->next;
    else if (pools.timings_used < MAX_TIMINGS)
        *(timing = &timings[pools.timings_used++]) = (struct timing){0};
    else
        return NULL;
    *timing = (struct timing){lane, timing->start, timing->end, .next_in_batch = batch->timings};
    lane->in_batches++;
    return batch->timings = timing;
}

static void add_call(struct timing *timing, const struct collective_call *call)
{
    struct timed_call *timed = pools.free_calls ? pools.free_calls : &calls[pools.calls_used++];
    pools.free_calls = pools.free_calls ? timed->next : NULL;
    *timed = (struct timed_call){*call};
    *(timing->calls ? &timing->last_call->next : &timing->calls) = timed;
    timing->last_call = timed;
}

void stream_batch_add(struct stream_batch *batch, const struct stream_runtime *runtime,
                      const struct stream *stream, const struct collective_call *call)
{
    static _Atomic bool lacks_poller, noted;
    if (!stream->context || lacks_poller) {
        collective_forget(call);
        return;
    }
    bool is_new = false;
    pthread_mutex_lock(&lock);
    bool has_room = pools.free_calls || pools.calls_used < MAX_CALLS;
    struct lane *lane = has_room ? lane_for(runtime, stream, &is_new) : NULL;
    struct timing *timing = lane ? timing_for(batch, lane) : NULL;
    if (timing)
        add_call(timing, call);
    pthread_mutex_unlock(&lock);
    if (is_new && !start_polling())
        lacks_poller = true;
    if (timing)
        return;
    collective_forget(call);
    if (!atomic_exchange(&noted, true))
        recorder_note("Some collectives have no device times: over %d were queued at once, or on "
                      "over %d streams.",
                      MAX_TIMINGS, MAX_LANES);
}

static bool put_event(const struct lane *lane, struct stream_event *event)
{
    const struct stream_runtime *runtime = lane->runtime;
    if (!event->handle)
        event->handle = runtime->create_event(lane->stream.context);
    event->not_before_ns = clock_ns(CLOCK_MONOTONIC);
    bool is_put = event->handle && runtime->record_event(event->handle, lane->stream.handle);
    if (!is_put)
        note_broken_events();
    return is_put;
}

/* The poller gets it before the library does, as the library too may block for good. */
void stream_batch_begin(struct stream_batch *batch)
{
    for (struct timing **link = &batch->timings, *timing; (timing = *link);) {
        struct lane *lane = timing->lane;
        bool is_put = put_event(lane, &timing->start);
        if (is_put)
            link = &timing->next_in_batch;
        else
            *link = timing->next_in_batch;
        pthread_mutex_lock(&lock);
        timing->state = is_put ? IN_LIBRARY : UNTIMED;
        lane->in_batches -= !is_put;
        *(lane->first ? &lane->last->next : &lane->first) = timing;
        lane->last = timing;
        pthread_mutex_unlock(&lock);
    }
}

void stream_batch_end(struct stream_batch *batch, enum launch_outcome outcome)
{
    for (struct timing *timing; (timing = batch->timings);) {
        batch->timings = timing->next_in_batch;
        struct lane *lane = timing->lane;
        bool is_put = outcome == LAUNCH_QUEUED && put_event(lane, &timing->end);
        pthread_mutex_lock(&lock);
        timing->state = is_put ? QUEUED : outcome == LAUNCH_FAILED ? FAILED : UNTIMED;
        lane->in_batches--;
        pthread_mutex_unlock(&lock);
    }
}

void stream_times_abort(const struct collective_group *group)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    pthread_mutex_lock(&lock);
    for (size_t i = 0; group && i < pools.calls_used; i++)
        if (calls[i].call.group == group)
            calls[i].aborted_ns = now_ns;
    pthread_mutex_unlock(&lock);
}

static bool any_is_closing(void)
{
    for (const struct lane *lane = lanes; lane < lanes + pools.lanes_used; lane++)
        if (lane->runtime && lane->is_closing)
            return true;
    return false;
}

void stream_times_release(const struct stream_runtime *runtime, const void *stream)
{
    bool closes_any = false;
    pthread_mutex_lock(&lock);
    for (struct lane *lane = lanes; lane < lanes + pools.lanes_used; lane++)
        if (lane->runtime == runtime && (!stream || lane->stream.handle == stream))
            closes_any |= !atomic_exchange(&lane->is_closing, true);
    pthread_mutex_unlock(&lock);
    int saved_errno = errno;
    int64_t until_ns = clock_ns(CLOCK_MONOTONIC) + RELEASE_PATIENCE_NS;
    while (closes_any && !poller_has_finished() && any_is_closing() &&
           clock_ns(CLOCK_MONOTONIC) < until_ns) {
        poller_wake();
        usleep(200);
    }
    errno = saved_errno;
}
