/* Finds the runs of slow steps that chance does not explain. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct series {
    const double *excess; /* by row, as a share of the step */
    size_t count;
    double threshold; /* above it a row is slow */
    double chance;    /* that a row is slow with nothing wrong */
    size_t rivals;    /* the series that are tested alongside */
    size_t shortest;
};

/* Both set `marked` for every row, and give the weight of the evidence, or 0 for none. */
double episodes_find(const struct series *series, bool *marked);
/* For slow rows that stand alone, and still come too often. */
double episodes_find_scattered(const struct series *series, bool *marked);
double series_slow_share(const struct series *series);
