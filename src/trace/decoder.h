/* Reads one block's payload, which it borrows. It trusts none of it. Zeroed is ready. */
#pragma once

#include "trace/fields.h"
#include "trace/open_spans.h"

struct decoder {
    struct scanner codes, times;
    struct texts texts;
    struct event *carried; /* begins of the spans that were open before the block, oldest first */
    size_t carried_count, carried_capacity;
    uint32_t thread;
    struct text thread_name;
    int64_t time_ns, step;
    uint64_t link;
    bool skips_detail;                     /* see struct selection; set before each start */
    uint64_t skipped[MAX_OPEN_SPANS / 64]; /* a bit for each slot that such a span last had */
};

/* False if the payload is malformed. */
bool decoder_start(struct decoder *decoder, struct text payload);
/* 1: an event. 0: the end. -1: malformed. A span's end has only its slot, flags, time and step. */
int decoder_next(struct decoder *decoder, struct event *event);
void decoder_free(struct decoder *decoder);
