/* The Overlap Analysis of one device. Zeroed but for `writing` and `device` is ready. */
#pragma once

#include "export/msprof/task.h"
#include "export/msprof/writing.h"

enum overlap_track {
    OVERLAP_COMMUNICATION,
    OVERLAP_COMMUNICATION_ALONE,
    OVERLAP_COMPUTING,
    OVERLAP_FREE,
    OVERLAP_TRACK_COUNT
};

struct overlap {
    struct msprof_writing *writing;
    struct device device;
    bool has_begun;
    int64_t step, now_ns;
    int64_t computing_until_ns, communicating_until_ns, tasks_until_ns;
    struct stretch {
        int64_t begin_ns, end_ns;
    } stretches[OVERLAP_TRACK_COUNT]; /* the latest, which may yet grow */
};

/* Tasks come by their starts. */
void overlap_add(struct overlap *overlap, const struct prof_task *task);
void overlap_end(struct overlap *overlap);
