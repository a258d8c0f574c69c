/*
 * Steps by ranks, in bounded memory. Once it is full, older steps are sampled ever more thinly,
 * so each row stays one real step, and the newest are all there. Zeroed with `width` is empty.
 */
#pragma once

#include "model/parts.h"

/* Nanoseconds, but for the two counts. */
enum measure {
    MEASURE_STEP,
    MEASURE_OWN, /* the step without waits for other ranks */
    MEASURE_ON_CPU,
    MEASURE_EXPOSED, /* own time in which the device may have waited for its host */
    MEASURE_DEVICE_THROTTLED,
    MEASURE_THROTTLED,
    MEASURE_TRANSFER, /* waiting for a call that all members have entered */
    MEASURE_OVERLAP,  /* working during one */
    MEASURE_CALLS,
    MEASURE_LAST_ARRIVALS,
    MEASURE_PARTS,
    MEASURE_PHASES = MEASURE_PARTS + PART_COUNT, /* without waits for other ranks */
    MEASURE_COUNT = MEASURE_PHASES + PHASE_COUNT
};

struct cell {
    float of[MEASURE_COUNT];
};

struct row {
    int64_t step;
    double weight; /* the steps that it stands for */
    bool pinned;
    struct cell *cells; /* by member */
};

struct sheet {
    size_t width;
    struct row *rows; /* by step */
    size_t count, capacity, pinned;
    unsigned seed;
};

/* Takes over `cells`. Steps must rise. A pinned row is kept for good, as long as there are few. */
void sheet_add(struct sheet *sheet, int64_t step, struct cell *cells, double weight, bool pinned);
/* SIZE_MAX if the step has no row. */
size_t sheet_find(const struct sheet *sheet, int64_t step);
/* Leaves it empty. */
void sheet_clear(struct sheet *sheet);

void cell_add(struct cell *sum, const struct cell *cell, double weight);
/* Over the members. */
struct cell row_mean(const struct sheet *sheet, size_t row);
