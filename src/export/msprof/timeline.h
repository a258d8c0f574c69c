/* msprof_<T>.json: a bare array of Chrome trace events, in msprof's layers. */
#pragma once

#include "base/json.h"
#include "export/msprof/writing.h"

/* A track. Its layer and it are named when they are first used. */
struct prof_track {
    enum msprof_layer layer;
    struct device device; /* for a layer of devices */
    int64_t id;
    const char *name; /* NULL for "Thread <id>" */
};

struct prof_timeline *prof_timeline_open(struct msprof_writing *writing);
void prof_timeline_close(struct prof_timeline *timeline);

/*
 * Gives the writer of the slice's "args", which lasts until the next call. `category` may be NULL.
 * What a hidden layer gets is dropped.
 */
struct json *prof_timeline_slice(struct prof_timeline *timeline, const struct prof_track *track,
                                 struct text name, const char *category, int64_t begin_ns,
                                 int64_t end_ns);
/*
 * One end of the arrow from a launch to its task, at the last slice. A start is dropped unless its
 * end came first.
 */
void prof_timeline_arrow(struct prof_timeline *timeline, uint64_t link, bool is_end);
void prof_timeline_counter(struct prof_timeline *timeline, const struct prof_track *track,
                           const char *unit, int64_t time_ns, double value);

/* msprof's number for a link, which must fit 31 bits. -1 for none. */
static inline int64_t connection_id(uint64_t link)
{
    return link ? (int64_t)((link ^ (link >> 31) * 0x9e3779b1) & INT32_MAX) : -1;
}
