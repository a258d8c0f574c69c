/* Turns events into the payloads of blocks, each of which reads alone. Zeroed is ready. */
#pragma once

#include "base/table.h"
#include "trace/block.h"
#include "trace/open_spans.h"

struct encoder {
    struct block_header header;
    /* Times are noise and the rest repeats every step, so each compresses in its own column. */
    struct buffer codes, times;
    struct table texts, earlier_texts;
    struct open_spans open;
    struct span_texts {
        uint32_t name, shapes, thread_name;
    } * open_texts;
    size_t open_text_capacity;
    uint32_t thread, thread_name;
    int64_t time_ns, step;
    uint64_t link;
};

/* Of a span's end, only the slot, flags, GC result, time and step are read. */
void encoder_add(struct encoder *encoder, const struct event *event);
/* Before the first event: a span that is open already. */
void encoder_carry(struct encoder *encoder, const struct event *begin);
/* Replaces `payload`, and gives the header so far. The next event starts a new block. */
struct block_header encoder_finish(struct encoder *encoder, struct buffer *payload);
/* Moves the open spans into `step`, when steps are counted afresh. */
void encoder_restep_open_spans(struct encoder *encoder, int64_t step);
void encoder_free(struct encoder *encoder);

static inline size_t encoder_size(const struct encoder *encoder)
{
    return encoder->codes.size + encoder->times.size + encoder->texts.bytes.size;
}
