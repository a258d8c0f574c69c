/*
 * Perfetto drops a slice that crosses another of its track. Ranges may really cross, and others
 * only seem to, since it rounds "ts" to a quarter of a microsecond and leaves "dur" as it is.
 */
#pragma once

#include "base/map.h"

/* Zeroed is empty. */
struct fitting {
    struct map index; /* of `lanes`, from 1 */
    struct fitting_lane *lanes;
    size_t count, capacity;
};

struct place {
    int lane; /* 0 for the track itself */
    int64_t begin_ns;
};

/* The time that Perfetto reads. */
int64_t fitting_as_read(int64_t ns);
/*
 * A track's slices must come in the order of their ends. Each keeps its duration, and moves by at
 * most half a microsecond, so that it nests both as written and as read.
 */
struct place fitting_place(struct fitting *fitting, uint64_t track, int64_t begin_ns,
                           int64_t end_ns);
void fitting_free(struct fitting *fitting);
