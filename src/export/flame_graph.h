/* What a flame graph draws, as an export asked for it. */
#pragma once

#include "base/number_set.h"
#include "export/exporter.h"
#include "export/flame.h"

/* Zeroed is empty. */
struct flame_graph {
    struct flame tree;
    struct number_set steps[FLAME_SIDE_COUNT]; /* that the amounts are of */
    struct buffer why_empty;                   /* a sentence, if the run has nothing to show */
};

/* Why a side is empty, and what the baseline lacks, become notes of the run's source. */
void flame_graph_read(struct flame_graph *flame, const struct export_request *request);
void flame_graph_free(struct flame_graph *flame);
