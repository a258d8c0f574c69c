/* What ageing has left of a file. An aged file says so in its first block. */
#pragma once

#include "model/event.h"
#include "trace/block.h"

#define MAX_STRIDE (1 << 20)

struct age {
    /* 0: as recorded. 1: without detail. More: one step in so many is whole, the rest summed up. */
    int64_t stride;
    int64_t last_segment; /* it stands for the segments from its own to this one */
    int64_t last_step, last_ns;
};

/* Replaces `payload`, and gives the header. */
struct block_header age_pack(const struct age *age, struct buffer *payload);
/* Of the file's current block. Zeros for any other kind. */
struct age age_of_block(struct block_file *file, const struct block_header *header);
struct age age_of_file(const char *path);

static inline void age_take_detail(struct step *step)
{
    const uint32_t detail = STEP_DETAILED | STEP_PARTLY_DETAILED;
    if (step->flags & detail)
        step->flags = (step->flags & ~detail) | STEP_DETAIL_AGED;
}
