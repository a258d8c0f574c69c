/* One step of one rank, cut down to what ties it to other ranks. */
#pragma once

#include "model/parts.h"

#define NO_MEMBER UINT32_MAX
/* A call that starts so soon after another has finished was queued behind it. */
#define BACK_TO_BACK_NS (50 * NS_PER_US)

enum beat_kind {
    BEAT_LAP_BEGIN,
    BEAT_LAP_END,
    BEAT_PHASE,
    BEAT_WAIT_BEGIN,
    BEAT_WAIT_END,
    BEAT_ISSUE, /* these three in the order of collective_stage */
    BEAT_START,
    BEAT_FINISH,
};

struct beat {
    int64_t time_ns;
    uint8_t kind, phase; /* `phase` holds from here on */
    bool is_held;        /* from here on the device waits for other ranks, unless it runs a task */
    /* The rest, but for the thread, is of a call. */
    uint8_t pattern;
    bool failed, is_on_device, may_overlap;
    uint32_t thread;
    uint32_t group, operation, peer; /* `peer` is a member */
    uint64_t key;                    /* the same on every member */
    int64_t bytes;
    int64_t issued_ns; /* its arrival: on a device, when the stream reached it */
    int64_t queued_ns; /* from the host's issue, on a device */
};

enum device_timing { NO_DEVICE_CALLS, DEVICE_UNTIMED, DEVICE_TIMED };

/* How much of each lap a reader needs. LAP_CALLS has only its ends, issues and finishes. */
enum lap_extent { LAP_WHOLE, LAP_WITHOUT_PHASES, LAP_CALLS };

struct lap {
    bool is_step; /* a finished step that was asked for, and not just a stretch of beats */
    int64_t number, end_ns;
    struct step step;
    int64_t parts[PART_COUNT];
    int64_t work_ns[PHASE_COUNT]; /* outside waits for collectives */
    int64_t forwards, backwards;
    int64_t stopped_in_wait_ns; /* by a signal, which makes it the rank's own time */
    int64_t device_throttled_ns;
    /* See device_laps.h. */
    bool is_on_device, has_tasks, lacks_times, is_chosen;
    int64_t exposed_ns; /* in which the device had no call ahead of it, and may have been idle */
    struct beat *beats; /* in time order */
    size_t count, capacity;
};

static inline int64_t lap_ns(const struct lap *lap)
{
    return lap->end_ns - lap->step.begin_ns;
}

/* What is left of the step without waits for other ranks. */
static inline int64_t lap_own_ns(const struct lap *lap)
{
    return lap_ns(lap) - lap->parts[ACTIVITY_COLLECTIVE_WAIT];
}
