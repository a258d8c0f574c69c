#include "analysis/ranks/laps.h"

#include <stdlib.h>

#include "model/device_counter.h"
#include "model/tasks.h"

/* A longer step is passed on in stretches, and not judged. */
#define MAX_BEATS (1 << 17)
#define MAX_NAMELESS 4096
/* Puts the sequences of different tags far apart. */
#define TAG_SPREAD 0x9e3779b97f4a7c15ULL

struct beat *laps_add_beat(struct laps *laps, enum beat_kind kind, const struct event *event)
{
    struct lap *lap = &laps->lap;
    ARRAY_RESERVE(lap->beats, lap->capacity, lap->count + 1);
    int64_t time_ns =
        lap->count ? MAX(event->time_ns, lap->beats[lap->count - 1].time_ns) : event->time_ns;
    lap->beats[lap->count] = (struct beat){time_ns, kind, (uint8_t)laps_phase(laps),
                                           .thread = event->thread, .is_held = laps->is_held};
    return &lap->beats[lap->count++];
}

static void take_phase(struct laps *laps, const struct event *event)
{
    const struct span *span = &event->span;
    bool in_background = span->phase == PHASE_LOADER && laps->stepping_thread &&
                         event->thread != laps->stepping_thread;
    if (event->kind == EVENT_SPAN_END) {
        size_t kept = 0;
        for (size_t i = 0; i < laps->phase_count; i++)
            if (laps->phases[i].slot != span->slot)
                laps->phases[kept++] = laps->phases[i];
        laps->phase_count = kept;
    } else if (!in_background && laps->phase_count < COUNT_OF(laps->phases)) {
        laps->phases[laps->phase_count++] = (struct open_phase){span->slot, span->phase};
        laps->forwards += span->phase == PHASE_FORWARD;
        laps->backwards += span->phase == PHASE_BACKWARD;
    }
    if (laps->timing != DEVICE_TIMED)
        laps_add_beat(laps, BEAT_PHASE, event);
}

/* Most calls are of the same kind as the one before. */
static uint32_t kind_of(struct laps *laps, const struct collective *call)
{
    struct scanner last = scanner_over(buffer_text(&laps->kind));
    if (laps->kind.size && text_equal(scan_text(&last), call->group) &&
        text_equal(scan_text(&last), call->members) &&
        text_equal(scan_text(&last), call->operation))
        return laps->kind_index;
    laps->kind.size = 0;
    buffer_add_text(&laps->kind, call->group);
    buffer_add_text(&laps->kind, call->members);
    buffer_add_text(&laps->kind, call->operation);
    return laps->kind_index = table_add(&laps->call_kinds, buffer_text(&laps->kind));
}

struct beat *laps_add_call(struct laps *laps, const struct event *event)
{
    const struct collective *call = &event->collective;
    struct beat *beat = laps_add_beat(laps, BEAT_ISSUE + call->stage, event);
    beat->issued_ns = -1;
    beat->pattern = (uint8_t)call->pattern;
    beat->failed = call->failed;
    beat->group = kind_of(laps, call);
    beat->peer = call->peer >= 0 && call->peer < NO_MEMBER ? (uint32_t)call->peer : NO_MEMBER;
    beat->key = (uint64_t)call->sequence;
    if (collective_is_message(call) && call->tag != -1)
        beat->key += (uint64_t)call->tag * TAG_SPREAD;
    beat->bytes = call->bytes;
    return beat;
}

static void take_call(struct laps *laps, const struct event *event)
{
    const struct collective *call = &event->collective;
    if (call->sequence < 0) {
        if (laps->nameless.count == MAX_NAMELESS)
            map_free(&laps->nameless);
        if (call->stage == COLLECTIVE_ISSUED)
            *map_at(&laps->nameless, call->call) = (uint64_t)event->time_ns;
        return;
    }
    struct beat *beat = laps_add_call(laps, event);
    const uint64_t *issued_ns = map_find(&laps->nameless, call->call);
    if (issued_ns || call->stage == COLLECTIVE_ISSUED)
        beat->issued_ns = issued_ns ? (int64_t)*issued_ns : beat->time_ns;
    map_remove(&laps->nameless, call->call);
}

static void set_throttled(struct laps *laps, bool is_throttled, int64_t time_ns)
{
    if (laps->throttled_since_ns)
        laps->lap.device_throttled_ns += MAX(time_ns - laps->throttled_since_ns, 0);
    laps->throttled_since_ns = is_throttled ? time_ns : 0;
}

/* Keeps the outermost waits that hold up the step, and adds up the time outside them. */
static void sort_out_waits(struct laps *laps)
{
    struct lap *lap = &laps->lap;
    size_t kept = 0;
    int64_t last_ns = lap->step.begin_ns;
    uint32_t phase = laps->first_phase;
    for (size_t i = 0; i < lap->count; i++) {
        struct beat beat = lap->beats[i];
        if (!laps->waits && lap->is_step)
            lap->work_ns[phase] += MAX(beat.time_ns - last_ns, 0);
        last_ns = MAX(last_ns, beat.time_ns);
        phase = beat.phase;
        if (beat.kind == BEAT_WAIT_BEGIN || beat.kind == BEAT_WAIT_END) {
            bool holds_up = !laps->stepping_thread || beat.thread == laps->stepping_thread ||
                            beat.phase == PHASE_BACKWARD;
            if (!holds_up ||
                (beat.kind == BEAT_WAIT_BEGIN ? laps->waits++ : !laps->waits || --laps->waits))
                continue;
        }
        lap->beats[kept++] = beat;
    }
    lap->count = kept;
    laps->first_phase = phase;
}

static void take_step(struct laps *laps, const struct event *event)
{
    struct lap *lap = &laps->lap;
    lap->step = event->summary;
    lap->number = event->step;
    lap->end_ns = event->time_ns;
    lap->is_step = event->step != NO_STEP && lap->step.count == 1 &&
                   !(lap->step.flags & STEP_UNFINISHED) && lap->count < MAX_BEATS &&
                   lap->is_chosen && !lap->lacks_times;
    set_throttled(laps, laps->throttled_since_ns, lap->end_ns);
    parts_of_step(&lap->step, lap->parts);
    int64_t stopped_ns = MIN(lap->stopped_in_wait_ns, lap->parts[ACTIVITY_COLLECTIVE_WAIT]);
    lap->parts[ACTIVITY_COLLECTIVE_WAIT] -= stopped_ns;
    lap->parts[ACTIVITY_NONE] += stopped_ns;
}

static void take_host_step(struct laps *laps, const struct event *event)
{
    struct lap *lap = &laps->lap;
    lap->is_chosen = selection_holds_step(laps->selection, event);
    lap->forwards = laps->forwards;
    lap->backwards = laps->backwards;
    laps->forwards = laps->backwards = 0;
    laps->stepping_thread = event->summary.thread;
    take_step(laps, event);
}

static void take_event(struct laps *laps, const struct event *event)
{
    struct lap *lap = &laps->lap;
    bool is_span = event->kind == EVENT_SPAN_BEGIN || event->kind == EVENT_SPAN_END;
    bool is_device_call =
        event->kind == EVENT_COLLECTIVE && collective_is_on_device(&event->collective);
    if (is_device_call && laps->timing == NO_DEVICE_CALLS)
        laps->timing = device_laps_are_timed(laps) ? DEVICE_TIMED : DEVICE_UNTIMED;
    if (laps->timing == DEVICE_TIMED ? device_laps_take(laps, event) : is_device_call)
        return;
    if (is_span && event->span.kind == SPAN_PHASE)
        take_phase(laps, event);
    else if (is_span && event->span.activity == ACTIVITY_COLLECTIVE_WAIT)
        laps_add_beat(laps, event->kind == EVENT_SPAN_BEGIN ? BEAT_WAIT_BEGIN : BEAT_WAIT_END,
                      event);
    else if (event->kind == EVENT_COLLECTIVE)
        take_call(laps, event);
    else if (event->kind == EVENT_SAMPLE && event->sample.kind == SAMPLE_GLANCE &&
             event->sample.state == THREAD_STOPPED &&
             event->sample.activity == ACTIVITY_COLLECTIVE_WAIT)
        lap->stopped_in_wait_ns = saturating_add(lap->stopped_in_wait_ns, event->sample.weight_ns);
    else if (event->kind == EVENT_COUNTER &&
             text_equal(event->counter.name, text_of(DEVICE_THROTTLED_NAME)))
        set_throttled(laps, event->counter.value, event->time_ns);
    else if (event->kind == EVENT_STEP)
        take_host_step(laps, event);
}

bool laps_next(struct laps *laps)
{
    struct lap *lap = &laps->lap;
    bool continues_a_stretch = lap->count && !lap->end_ns;
    struct event event = {.time_ns = lap->count ? lap->beats[lap->count - 1].time_ns : 0};
    *lap = (struct lap){.beats = lap->beats, .capacity = lap->capacity};
    laps_add_beat(laps, BEAT_LAP_BEGIN, &event);
    while (!lap->end_ns && lap->count < MAX_BEATS) {
        if (laps->device.count && device_laps_pop(laps, laps->has_ended, &event))
            take_step(laps, &event);
        else if (laps->has_ended)
            break;
        else if (laps->cursor->next(laps->cursor, &event))
            take_event(laps, &event);
        else
            laps->has_ended = true;
    }
    if (lap->count == 1 && !lap->end_ns)
        return false;
    lap->is_step &= !continues_a_stretch;
    event.time_ns = lap->end_ns;
    laps_add_beat(laps, BEAT_LAP_END, &event);
    /* The first lap, or one after steps that were passed over. */
    int64_t begin_ns =
        lap->end_ns ? MIN(lap->step.begin_ns, lap->beats[1].time_ns) : lap->beats[1].time_ns;
    lap->beats[0].time_ns = MAX(lap->beats[0].time_ns, begin_ns);
    lap->is_on_device = laps->timing == DEVICE_TIMED;
    if (lap->is_on_device)
        device_laps_settle(laps);
    else
        sort_out_waits(laps);
    return true;
}

void laps_free(struct laps *laps)
{
    table_free(&laps->call_kinds);
    buffer_free(&laps->kind);
    free(laps->lap.beats);
    map_free(&laps->nameless);
    device_laps_free(&laps->device);
}
