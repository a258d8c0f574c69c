/*
 * Stores a struct from a table of its fields. The number of fields is stored too, so a field
 * appended later reads as zero from older runs.
 */
#pragma once

#include "base/table.h"
#include "model/process.h"

/* Every other code is CODE_EVENT plus an event's kind. */
enum code { CODE_THREAD, CODE_STEP, CODE_EVENT };

/* A block's texts, which fields name by number. */
struct texts {
    struct text *items;
    size_t count, capacity;
};

static ALWAYS_INLINE struct text scan_listed_text(struct scanner *in, const struct texts *texts)
{
    uint64_t index = scan_below(in, texts->count);
    return in->failed ? (struct text){"", 0} : texts->items[index];
}

/* For every kind but spans, which are too frequent for tables. */
void fields_put_event(const struct event *event, struct table *texts, struct buffer *out);
void fields_scan_event(struct event *event, const struct texts *texts, struct scanner *in);

void fields_put_process(const struct process *process, struct buffer *out);
bool fields_scan_process(struct process *process, struct text payload);
