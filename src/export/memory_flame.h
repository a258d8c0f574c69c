/* Fills a flame with who holds memory, under one root for each rank and pool. */
#pragma once

#include "base/number_set.h"
#include "export/exporter.h"
#include "export/flame.h"

/* Zeroed is empty. */
struct memory_flame {
    struct flame tree;
    struct number_set steps[FLAME_SIDE_COUNT]; /* in which the pools were as shown */
    struct buffer why_empty;                   /* a sentence, if the run has nothing to show */
};

/* Why a side is empty, and what the baseline lacks, become notes of the run's source. */
void memory_flame_read(struct memory_flame *flame, const struct export_request *request);
void memory_flame_free(struct memory_flame *flame);
