/* One event of the profiler's, with its place worked out. */
#pragma once

#include "import/feed.h"
#include "import/trace_events.h"

struct kineto_record {
    const struct trace_event *event;
    struct feed *feed;
    uint32_t thread; /* or stream */
    int64_t begin_ns, end_ns;
};

static inline int64_t kineto_number(const struct kineto_record *record, const char *key,
                                    int64_t otherwise)
{
    return json_integer_or(trace_arg(record->event, key), otherwise);
}

/* Joins a launch to its tasks. 0 for none. */
static inline uint64_t kineto_link(const struct kineto_record *record)
{
    int64_t correlation = kineto_number(record, "correlation", 0);
    return (uint64_t)MAX(correlation, 0);
}

static inline bool kineto_name_has(struct text name, const char *part)
{
    return name.size && memmem(name.data, name.size, part, strlen(part));
}
