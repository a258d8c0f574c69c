/* The Chrome trace files that sysTrace's converters write. */
#pragma once

#include "base/json.h"
#include "base/map.h"
#include "base/output.h"

struct chart {
    struct output output;
    struct json json; /* of the open event */
    int64_t event_count;
    struct map lane_ends;
    /* Viewers read a time since the epoch as a double, and its fraction can make slices overlap. */
    bool in_whole_us;
};

/* Call chart_close() even if it fails. */
int chart_open(struct chart *chart, const char *path, struct error *err);
/* The caller adds "pid" and "tid" to what this gives. `category` may be NULL. */
struct json *chart_begin(struct chart *chart, const char *type, struct text name,
                         const char *category);
/* Viewers drop a slice that overlaps another on its track. This gives it a free lane, from 0. */
uint8_t chart_take_lane(struct chart *chart, int64_t rank, const char *track, int64_t begin_ns,
                        int64_t end_ns);
/* Adds "tid", as "Host" or for the next lane "Host 2". */
void chart_set_lane(struct chart *chart, const char *track, uint8_t lane);
/* Adds the times, and opens "args". */
void chart_set_times(struct chart *chart, int64_t begin_ns, int64_t end_ns);
/* Closes "args" too. */
void chart_end(struct chart *chart);
/* `members` is JSON that follows the events, as in "displayTimeUnit":"ns". */
int chart_commit(struct chart *chart, const char *members, struct error *err);
void chart_close(struct chart *chart);
