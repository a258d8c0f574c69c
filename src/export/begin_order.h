/* Puts lines that are written at their spans' ends into the order of the begins. Zeroed is empty.
 */
#pragma once

#include "base/buffer.h"

struct begin_order {
    struct waiting_line {
        struct buffer text;
        bool is_whole;
    } * lines;             /* a ring */
    uint64_t *serials;     /* by slot */
    uint64_t first, after; /* the serials in the ring */
    size_t slot_capacity;
};

/* A span that holds very many others loses its place, and comes when it ends. */
void begin_order_begin(struct begin_order *order, uint32_t slot, struct buffer *out);
void begin_order_end(struct begin_order *order, uint32_t slot, struct text line,
                     struct buffer *out);
/* Writes what is still waiting, and frees all. */
void begin_order_finish(struct begin_order *order, struct buffer *out);
