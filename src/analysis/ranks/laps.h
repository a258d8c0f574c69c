/*
 * Makes laps of one rank's events, knowing nothing of other ranks. So in their beats `group` is an
 * index into `call_kinds`, `peer` a rank, and `key` tells only calls of one kind and peer apart.
 */
#pragma once

#include "analysis/ranks/device_laps.h"
#include "analysis/ranks/lap.h"
#include "model/source.h"

/* Zeroed with the first four is ready. */
struct laps {
    struct source *source;
    const struct process *rank;
    const struct selection *selection;
    struct cursor *cursor;
    uint32_t stepping_thread;
    struct lap lap;
    struct table call_kinds; /* each is three sized texts: group, members and operation */
    struct buffer kind;      /* the latest */
    uint32_t kind_index;
    struct open_phase {
        uint32_t slot, phase;
    } phases[16];
    size_t phase_count;
    uint32_t first_phase;
    int waits;
    struct map nameless;         /* receives from anyone: call to the time of issue */
    int64_t forwards, backwards; /* of the host's open step */
    int64_t throttled_since_ns;  /* 0 while its device is not */
    enum device_timing timing;
    bool is_held, has_ended;
    struct device_laps device;
};

/* Replaces `lap`. False at the end. */
bool laps_next(struct laps *laps);
void laps_free(struct laps *laps);

/* For device_laps.c. Beats are valid until the next is added. */
struct beat *laps_add_beat(struct laps *laps, enum beat_kind kind, const struct event *event);
struct beat *laps_add_call(struct laps *laps, const struct event *event);

static inline uint32_t laps_phase(const struct laps *laps)
{
    return laps->phase_count ? laps->phases[laps->phase_count - 1].phase : PHASE_NONE;
}
