/* msLeaks's table of two recordings, with its header and rows, but each block counted once. */
#pragma once

#include "export/exporter.h"

struct msleaks_comparison {
    int64_t rows, differing_rows, diff_bytes;
    struct notes notes;
};

/* The first is the baseline. Fails if either has no operators or kernels. */
int msleaks_compare_write(struct msleaks_comparison *comparison, const struct run_part sides[2],
                          bool by_kernel, struct output *out, struct error *err);
