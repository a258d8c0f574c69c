/*
 * How late each rank is, step by step: its own time, which is its step less its waits for other
 * ranks, minus that of the median rank. So a rank that is only held up by another is not late.
 */
#pragma once

#include "analysis/step_series.h"

enum lateness_gap {
    LATENESS_KNOWN,
    LATENESS_OF_ONE_RANK,
    LATENESS_WITHOUT_STEPS,
    LATENESS_WITHOUT_COLLECTIVES,
    LATENESS_WITHOUT_DEVICE_TIMES,
    LATENESS_OF_UNLIKE_STEPS,
    LATENESS_GAP_COUNT
};

/* Of one rank over a column of steps. */
struct late_cell {
    double sum_ns; /* each step times its weight */
    float worst_ns;
    int64_t worst_step;
};

struct lateness {
    enum lateness_gap gap;
    struct step_columns columns;
    double *weights;   /* by column: the steps that were compared, or 0 */
    struct late_rank { /* the chosen ranks that were compared, in order */
        int64_t rank;
        uint32_t member;
        double mean_ns;
        struct late_cell *cells; /* by column */
    } * ranks;
    size_t rank_count;
};

/* The median is over all ranks, whichever are chosen. */
void lateness_read(struct lateness *lateness, const struct overview *overview,
                   struct source *source, const struct selection *selection, size_t most_columns);
/* NULL for a rank that was not compared. */
const struct late_rank *lateness_of(const struct lateness *lateness, int64_t rank);
void lateness_free(struct lateness *lateness);
