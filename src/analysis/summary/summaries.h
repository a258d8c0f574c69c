/* The summaries of all families of a source, made when they are first needed. */
#pragma once

#include "analysis/summary/summary.h"
#include "base/crew.h"

/* Laps lie from `begin` to `laps_end`, and the packed summary from there to `end`. */
struct summary_place {
    size_t tape;
    int64_t begin, laps_end, end; /* `end` is 0 until it is whole */
};

struct summaries {
    struct source *source;
    struct selection selection;
    bool is_on_own_clocks;        /* they were made before the source was aligned */
    struct summary_place *places; /* by the index of a family's first process */
    struct tape tapes[MAX_CREW];
};

struct summary_help {
    size_t workers; /* more than one are forked, once the work has proved long */
    /* May be NULL. Adds those of all time that were made earlier, on the first tape. */
    void (*load)(struct summaries *summaries);
};

void source_help_summaries(struct source *source, struct summary_help help);
/* As that help has it. Any analysis may fork so many. */
size_t source_workers(const struct source *source);
/*
 * For all ranks, and the selection's steps and times. Adds the notes on their files to the source.
 * Those of all time last as long as the source, and others until another selection is asked for.
 */
const struct summaries *source_summaries(struct source *source, const struct selection *selection);
/* For the caller to free. False if it is malformed, as only a loaded one can be. */
bool summaries_get(const struct summaries *summaries, size_t first, struct summary *summary);
/* In bytes, wherever they were made. */
int64_t summaries_size(const struct summaries *summaries);
