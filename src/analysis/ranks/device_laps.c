#include "analysis/ranks/device_laps.h"

#include <stdlib.h>

#include "analysis/ranks/laps.h"
#include "model/tasks.h"

#define CALLS_TO_LOOK_AT 16384
#define MAX_OPEN_CALLS 65536
#define MAX_STEPS_AHEAD 4096
/* The times of two streams may disagree by this much. */
#define SKEW_NS NS_PER_MS

/* A call's state is its step's serial, shifted, and these. */
enum { HAS_STARTED = 1, MAY_OVERLAP = 2, SERIAL_SHIFT = 2 };

bool device_laps_are_timed(const struct laps *laps)
{
    struct cursor *cursor = laps->source->read(laps->source, laps->rank, laps->selection);
    bool is_timed = false;
    size_t calls = 0;
    for (struct event event;
         !is_timed && calls < CALLS_TO_LOOK_AT && cursor->next(cursor, &event);) {
        if (event.kind == EVENT_COLLECTIVE && collective_is_on_device(&event.collective)) {
            is_timed = event.collective.stage == COLLECTIVE_STARTED;
            calls++;
        }
    }
    cursor->close(cursor);
    return is_timed;
}

static struct host_step *open_step(struct device_laps *device)
{
    ARRAY_RESERVE(device->steps, device->capacity, device->count + 1);
    return &device->steps[device->count];
}

/* A host that waits for other ranks holds up its device only once that has run dry. */
static bool is_held(const struct device_laps *device)
{
    return device->running > 0 || (device->host_waits > 0 && !device->outstanding);
}

/* Gives its index in `steps`. */
static size_t find_issuing_step(struct device_laps *device, const struct event *event)
{
    int64_t step = event->collective.issuing_step;
    size_t index = device->count;
    open_step(device);
    if (step == NO_STEP || step >= event->step)
        return index;
    device->issues_late = true;
    while (index && device->steps[index - 1].event.step >= step)
        index--;
    device->steps[index].is_spoilt |=
        index == device->count || device->steps[index].event.step != step;
    return index;
}

static void issue(struct laps *laps, const struct event *event)
{
    struct device_laps *device = &laps->device;
    const struct collective *call = &event->collective;
    if (device->states.count >= MAX_OPEN_CALLS) {
        map_free(&device->states);
        map_free(&device->issued_ns);
    }
    /* Gradients are reduced beside backward. A kind of call that forward makes too is awaited. */
    uint64_t kind = text_hash(call->group) * 31 + text_hash(call->operation);
    if (laps_phase(laps) == PHASE_FORWARD)
        device->forward_kind = kind;
    bool may_overlap = call->pattern == PATTERN_ALL && kind != device->forward_kind;
    size_t index = find_issuing_step(device, event);
    device->issuing_serial = device->first_serial + index;
    *map_at(&device->states, call->call) =
        device->issuing_serial << SERIAL_SHIFT | (may_overlap ? MAY_OVERLAP : 0);
    *map_at(&device->issued_ns, call->call) = (uint64_t)event->time_ns;
    device->steps[index].unstarted++;
    device->outstanding++;
}

static void take_stage(struct laps *laps, const struct event *event, uint64_t *state)
{
    struct device_laps *device = &laps->device;
    const struct collective *call = &event->collective;
    struct host_step *step = &device->steps[(*state >> SERIAL_SHIFT) - device->first_serial];
    bool starts = call->stage == COLLECTIVE_STARTED, had_started = *state & HAS_STARTED;
    if (starts && had_started)
        return;
    step->is_spoilt |= call->time_is_doubtful || (!starts && !had_started);
    step->unstarted -= !had_started;
    step->running += starts - had_started;
    device->running += starts - had_started;
    device->outstanding -= !starts;
    step->finished_ns = event->time_ns;
    device->is_overtaken |= !starts && step != device->steps;
    *state |= HAS_STARTED;
    if (call->time_is_doubtful)
        return;
    struct beat *beat = laps_add_call(laps, event);
    const uint64_t *issued_ns = map_find(&device->issued_ns, call->call);
    beat->is_on_device = true;
    beat->may_overlap = *state & MAY_OVERLAP;
    beat->queued_ns = issued_ns ? event->time_ns - (int64_t)*issued_ns : 0;
}

static void take_call(struct laps *laps, const struct event *event)
{
    struct device_laps *device = &laps->device;
    const struct collective *call = &event->collective;
    if (call->stage == COLLECTIVE_ISSUED)
        return issue(laps, event);
    uint64_t *state = map_find(&device->states, call->call);
    if (state && *state >> SERIAL_SHIFT >= device->first_serial)
        take_stage(laps, event, state);
    if (call->stage == COLLECTIVE_FINISHED) {
        map_remove(&device->states, call->call);
        map_remove(&device->issued_ns, call->call);
    }
}

static void take_task(struct device_laps *device, const struct event *event)
{
    const struct device_task *task = &event->device_task;
    if (!task_is_work(task) || task->kind == TASK_COMMUNICATION)
        return;
    intervals_add(&device->work, task->begin_ns, event->time_ns);
    /* What an earlier step left over says nothing of whether this one's tasks are recorded. */
    struct host_step *oldest = device->count ? device->steps : open_step(device);
    oldest->has_tasks |= task->issuing_step == (device->count ? oldest->event.step : event->step);
}

static void end_host_step(struct laps *laps, const struct event *event)
{
    struct device_laps *device = &laps->device;
    struct host_step *step = open_step(device);
    step->event = *event;
    step->forwards = laps->forwards;
    step->backwards = laps->backwards;
    laps->forwards = laps->backwards = 0;
    laps->stepping_thread = event->summary.thread;
    device->count++;
    *open_step(device) = (struct host_step){0};
}

bool device_laps_take(struct laps *laps, const struct event *event)
{
    struct device_laps *device = &laps->device;
    if (!device->outstanding && device->now_ns && event->time_ns > device->now_ns)
        device->exposed_ns += event->time_ns - device->now_ns;
    device->now_ns = MAX(device->now_ns, event->time_ns);
    bool is_span = event->kind == EVENT_SPAN_BEGIN || event->kind == EVENT_SPAN_END;
    if (event->kind == EVENT_COLLECTIVE && collective_is_on_device(&event->collective)) {
        take_call(laps, event);
    } else if (event->kind == EVENT_DEVICE_TASK) {
        take_task(device, event);
    } else if (event->kind == EVENT_STEP) {
        end_host_step(laps, event);
    } else if (is_span && event->span.activity == ACTIVITY_COLLECTIVE_WAIT) {
        if (event->kind == EVENT_SPAN_END)
            device->host_waits -= device->host_waits > 0;
        else if (!laps->stepping_thread || event->thread == laps->stepping_thread)
            device->host_waits++;
    } else {
        return false;
    }
    struct beat *last = &laps->lap.beats[laps->lap.count - 1];
    if (laps->is_held != is_held(device)) {
        laps->is_held = is_held(device);
        if (last->time_ns < event->time_ns)
            last = laps_add_beat(laps, BEAT_PHASE, event);
        last->is_held = laps->is_held;
    }
    return true;
}

bool device_laps_pop(struct laps *laps, bool now, struct event *step)
{
    struct device_laps *device = &laps->device;
    if (!device->count)
        return false;
    struct host_step oldest = device->steps[0];
    bool is_done = !oldest.unstarted && !oldest.running;
    bool may_get_more = device->issues_late && device->issuing_serial <= device->first_serial;
    if ((!is_done || may_get_more) && !now && !device->is_overtaken &&
        device->count < MAX_STEPS_AHEAD)
        return false;
    memmove(device->steps, device->steps + 1, device->count-- * sizeof *device->steps);
    device->first_serial++;
    device->is_overtaken = false;
    device->outstanding -= oldest.unstarted + oldest.running;
    device->running -= oldest.running;
    laps->is_held = is_held(device);
    /* The lap that follows has lost its beginning to this one. */
    device->steps[0].is_spoilt |= !is_done;

    *step = oldest.event;
    struct lap *lap = &laps->lap;
    int64_t host_begin_ns = step->summary.begin_ns;
    step->time_ns =
        MAX(MAX(step->time_ns, device->end_ns), is_done ? oldest.finished_ns : device->now_ns);
    lap->exposed_ns = MAX(device->exposed_ns - MAX(device->now_ns - step->time_ns, 0), 0);
    device->exposed_ns -= lap->exposed_ns;
    /* Imported steps may be a sample, with time between them that means nothing. */
    int64_t begin_ns =
        host_begin_ns > device->host_end_ns ? MAX(host_begin_ns, device->end_ns) : device->end_ns;
    if (device->end_ns)
        lap->exposed_ns = MAX(lap->exposed_ns - (begin_ns - device->end_ns), 0);
    step->summary.begin_ns = MIN(begin_ns, step->time_ns);
    device->host_end_ns = oldest.event.time_ns;
    device->end_ns = step->time_ns;
    lap->forwards = oldest.forwards;
    lap->backwards = oldest.backwards;
    lap->has_tasks = oldest.has_tasks;
    lap->lacks_times = !is_done || oldest.is_spoilt || step->summary.begin_ns == step->time_ns;
    lap->is_chosen = selection_holds_step(laps->selection, &oldest.event);
    return true;
}

/* Copies a lap's beats, with waits between them. */
struct sweep {
    struct lap *lap;
    const struct interval *work, *work_end;
    int64_t now_ns, wait_begin_ns, waited_ns, worked_ns;
    bool waits;
};

static void put(struct sweep *sweep, struct beat beat)
{
    struct lap *lap = sweep->lap;
    ARRAY_RESERVE(lap->beats, lap->capacity, lap->count + 1);
    beat.phase = PHASE_NONE;
    lap->beats[lap->count++] = beat;
}

static void set_waiting(struct sweep *sweep, bool waits)
{
    if (waits == sweep->waits)
        return;
    put(sweep, (struct beat){sweep->now_ns, waits ? BEAT_WAIT_BEGIN : BEAT_WAIT_END});
    sweep->waits = waits;
    sweep->wait_begin_ns = sweep->now_ns;
}

static void go_to(struct sweep *sweep, int64_t time_ns, bool waits)
{
    if (time_ns <= sweep->now_ns)
        return;
    set_waiting(sweep, waits);
    if (waits && sweep->lap->end_ns)
        sweep->waited_ns += MAX(time_ns - MAX(sweep->now_ns, sweep->lap->step.begin_ns), 0);
    sweep->now_ns = time_ns;
}

static bool works_before(const struct sweep *sweep, int64_t time_ns)
{
    return sweep->work < sweep->work_end && sweep->work->begin < time_ns;
}

/* A device that runs a task does not wait, whatever runs beside it. */
static void cover(struct sweep *sweep, int64_t time_ns, bool held, bool idles_for_call)
{
    for (; works_before(sweep, time_ns); sweep->work++) {
        go_to(sweep, sweep->work->begin, held);
        sweep->worked_ns += MAX(MIN(sweep->work->end, time_ns) - sweep->now_ns, 0);
        go_to(sweep, MIN(sweep->work->end, time_ns), false);
        if (sweep->work->end > time_ns)
            break;
    }
    go_to(sweep, time_ns, held || idles_for_call);
}

static struct sweep add_waits(struct laps *laps)
{
    struct device_laps *device = &laps->device;
    struct lap *lap = &laps->lap;
    struct beat *beats = lap->beats;
    size_t count = lap->count, capacity = lap->capacity;
    lap->beats = device->spare;
    lap->capacity = device->spare_capacity;
    lap->count = 0;
    device->spare = beats;
    device->spare_capacity = capacity;

    struct sweep sweep = {lap, .now_ns = beats[0].time_ns};
    if (lap->has_tasks && device->work.count) {
        sweep.work = device->work.items;
        sweep.work_end = sweep.work + device->work.count;
    }
    /* Some profilers time only the transfer. If nothing says what the host did, a gap is a wait. */
    bool gaps_are_waits = lap->has_tasks && !(lap->step.flags & STEP_SCHEDULER_KNOWN);
    for (size_t i = 0; i < count; i++) {
        struct beat beat = beats[i];
        bool arrives = beat.is_on_device && beat.kind == BEAT_START;
        if (beat.kind == BEAT_FINISH && sweep.waits &&
            !works_before(&sweep, beat.time_ns - SKEW_NS))
            go_to(&sweep, beat.time_ns, true);
        cover(&sweep, beat.time_ns, i && beats[i - 1].is_held, arrives && gaps_are_waits);
        if (arrives)
            beat.issued_ns = gaps_are_waits && sweep.waits ? sweep.wait_begin_ns : beat.time_ns;
        if (beat.kind == BEAT_LAP_END)
            set_waiting(&sweep, false);
        put(&sweep, beat);
        /* What is queued behind a call moves with its finish. */
        if (beat.kind == BEAT_FINISH &&
            (beats[i + 1].kind != BEAT_FINISH || beats[i + 1].time_ns > beat.time_ns + SKEW_NS))
            set_waiting(&sweep, false);
    }
    /* Tasks of the next lap may have come already. */
    size_t used = 0;
    while (used < device->work.count && device->work.items[used].end <= sweep.now_ns)
        used++;
    device->work.count -= used;
    if (used)
        memmove(device->work.items, device->work.items + used,
                device->work.count * sizeof *device->work.items);
    return sweep;
}

void device_laps_settle(struct laps *laps)
{
    struct lap *lap = &laps->lap;
    struct sweep sweep = add_waits(laps);
    if (!lap->end_ns)
        return;
    int64_t own_ns = MAX(lap_ns(lap) - sweep.waited_ns, 0);
    /* While the device has a call ahead of it, nothing that the host does can delay it. */
    lap->exposed_ns = MAX(MIN(lap->exposed_ns, own_ns) - lap->parts[ACTIVITY_DEVICE_WAIT], 0);
    if (lap->has_tasks)
        lap->exposed_ns = MAX(own_ns - sweep.worked_ns, 0);
    lap->parts[ACTIVITY_NONE] = lap->parts[ACTIVITY_DEVICE_WAIT] =
        lap->parts[ACTIVITY_COLLECTIVE_WAIT] = 0;
    double host_ns = 0;
    for (int part = 0; part < PART_COUNT; part++)
        host_ns += (double)lap->parts[part];
    double share = host_ns > (double)lap->exposed_ns ? (double)lap->exposed_ns / host_ns : 1;
    int64_t rest_ns = own_ns;
    for (int part = 0; part < PART_COUNT; part++) {
        lap->parts[part] = (int64_t)((double)lap->parts[part] * share);
        rest_ns -= lap->parts[part];
    }
    lap->parts[ACTIVITY_NONE] = MAX(rest_ns, 0);
    lap->parts[ACTIVITY_COLLECTIVE_WAIT] = lap_ns(lap) - own_ns;
    lap->work_ns[PHASE_NONE] = own_ns;
    lap->step.on_cpu_ns = MIN(lap->step.on_cpu_ns, lap->exposed_ns);
}

void device_laps_free(struct device_laps *device)
{
    free(device->steps);
    free(device->spare);
    map_free(&device->issued_ns);
    map_free(&device->states);
    intervals_free(&device->work);
}
