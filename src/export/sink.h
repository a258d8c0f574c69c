/*
 * What a timeline format is given. Texts are borrowed for the call, and may hold any bytes.
 * Categories and the names of arguments are constants, so their addresses tell them apart.
 */
#pragma once

#include "base/text.h"

#define MAX_SLICE_ARGUMENTS 12

/* Processes are distinct by `pid` and tracks by `id`, in the whole file. Both are positive. */
struct track {
    uint32_t id, pid;
    uint32_t beside; /* for an extra lane, its thread's track; else 0 */
    uint32_t order;  /* within the process */
    struct text name;
};

struct slice_argument {
    const char *name;
    struct text text; /* empty for a number */
    int64_t number;
};

/* The slices of one track nest or follow each other, and no two begin at the same time. */
struct slice {
    uint32_t pid, track;
    int64_t begin_ns, end_ns; /* from the start of the attempt */
    bool instant;
    struct text name;
    const char *category;
    uint64_t flow_out, flow_in; /* an arrow's number, or 0; at most one is set */
    uint64_t chain;             /* the slices that share it are linked in a row; 0 for none */
    bool starts_chain;          /* it begins before the others end */
    struct slice_argument arguments[MAX_SLICE_ARGUMENTS];
    size_t argument_count;
};

/* A counter's value from this time on. Those of one track come in time order, and are named alike.
 */
struct point {
    uint32_t pid, track;
    struct text name; /* of its track */
    const char *unit;
    int64_t time_ns, value;
    bool in_thousandths;
};

/* A process comes before its tracks, and a track before its slices, which come as they end. */
struct sink {
    void (*process)(struct sink *sink, uint32_t pid, uint32_t order, struct text name);
    void (*track)(struct sink *sink, const struct track *track);
    void (*slice)(struct sink *sink, const struct slice *slice);
    /* Starts the track of `first`, which then comes as a point too. May be NULL. */
    void (*counter)(struct sink *sink, const struct point *first);
    void (*point)(struct sink *sink, const struct point *point);
};
