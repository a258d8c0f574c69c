/* A member's laps from its summary, in the team's terms and on the source's clock. */
#pragma once

#include "analysis/ranks/clock_fit.h"
#include "analysis/ranks/team.h"
#include "base/tape.h"

#define LAPS_IN_A_BURST 8

/* Of the steps from `first` to `last`, one burst in `stride`. Laps of no step are always taken. */
struct lap_choice {
    int64_t first, last, stride;
};

#define EVERY_LAP ((struct lap_choice){0, INT64_MAX, 1})

struct lap_reader {
    struct lap lap;
    struct lap_choice choice;  /* all, unless it is set after opening */
    enum lap_extent extent;    /* whole, unless it is set after opening */
    enum device_timing timing; /* known at the end */
    struct team *team;
    uint32_t member;
    const struct tape *tape;
    int64_t offset, end; /* of what is not yet in `bytes` */
    struct buffer bytes;
    size_t at;
    struct call_kind {
        uint32_t group, operation;
    } * kinds;
    size_t kind_count, kind_capacity;
    const struct clock_curve *ahead; /* NULL if times need no correction */
    /* The curve is slow to ask, and as good as straight over some seconds. */
    struct straight {
        int64_t begin_ns, corrected_ns, gain_ns;
    } straight;
};

void lap_reader_open(struct lap_reader *reader, struct team *team, uint32_t member);
/* Replaces `lap`. False at the end. */
bool lap_reader_next(struct lap_reader *reader);
void lap_reader_close(struct lap_reader *reader);
