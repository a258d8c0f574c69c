/* Events as bytes for the spool. They never outlive the program, so this is no stored format. */
#pragma once

#include "base/table.h"
#include "model/event.h"

/* A span's end is kept with its begin, so a span is one record. */
struct packed {
    struct event event;
    int64_t other_ns; /* a span's end, or when a collective began on its device */
};

/* Texts go into `texts` while that is small, and after that into the bytes themselves. */
void packing_put(const struct packed *packed, struct table *texts, struct buffer *out);
static inline enum event_kind packing_kind(struct text bytes)
{
    return (enum event_kind)bytes.data[0];
}

/* The result's texts lie in `texts` or in `bytes`. */
void packing_take(struct packed *packed, const struct table *texts, struct text bytes);
