/* Step time and resident memory over a run, in a bounded number of points that keep the extremes.
 */
#pragma once

#include "analysis/overview.h"

/* Equal stretches of steps. The last may be shorter. */
struct step_columns {
    int64_t first, last, width;
    size_t count; /* 0 if no step finished */
};

struct step_columns step_columns_of(const struct overview *overview, size_t most);
/* SIZE_MAX for a step outside them. */
size_t step_column(const struct step_columns *columns, int64_t step);

/* Over all chosen ranks. Of steps that ageing has summed up, only the mean is known. */
struct step_point {
    double steps, ns; /* sums; 0 where no step was timed */
    int64_t shortest_ns, longest_ns, longest_step, longest_rank;
    bool has_detail, has_compile, has_sums;
    int64_t rss_bytes, rss_rank; /* the highest; 0 if there was no reading */
};

struct step_series {
    struct step_columns columns;
    struct step_point *points;
    /* The step that holds start-up is left out, unless it is the only one. -1 if none was. */
    int64_t start_up_step, start_up_ns;
};

void step_series_read(struct step_series *series, const struct overview *overview,
                      struct source *source, const struct selection *selection, size_t most);
void step_series_free(struct step_series *series);
