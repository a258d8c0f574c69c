#include "export/begin_order.h"

#include <stdlib.h>

#define RING_SIZE 16384

static struct waiting_line *line_of(const struct begin_order *order, uint64_t serial)
{
    return &order->lines[serial % RING_SIZE];
}

static void write_first(struct begin_order *order, struct buffer *out)
{
    struct waiting_line *line = line_of(order, order->first++);
    buffer_add(out, line->text.data, line->text.size);
    line->text.size = 0;
    line->is_whole = false;
}

static void write_whole_lines(struct begin_order *order, struct buffer *out)
{
    while (order->first < order->after && line_of(order, order->first)->is_whole)
        write_first(order, out);
}

void begin_order_begin(struct begin_order *order, uint32_t slot, struct buffer *out)
{
    if (!order->lines)
        order->lines = xcalloc(RING_SIZE, sizeof *order->lines);
    if (order->after - order->first == RING_SIZE) {
        write_first(order, out);
        write_whole_lines(order, out);
    }
    ARRAY_RESERVE(order->serials, order->slot_capacity, (size_t)slot + 1);
    order->serials[slot] = ++order->after;
}

void begin_order_end(struct begin_order *order, uint32_t slot, struct text line, struct buffer *out)
{
    if (slot >= order->slot_capacity || order->serials[slot] <= order->first)
        return buffer_add(out, line.data, line.size);
    struct waiting_line *waiting = line_of(order, order->serials[slot] - 1);
    order->serials[slot] = 0;
    buffer_add(&waiting->text, line.data, line.size);
    waiting->is_whole = true;
    write_whole_lines(order, out);
}

void begin_order_finish(struct begin_order *order, struct buffer *out)
{
    while (order->first < order->after)
        write_first(order, out);
    for (size_t i = 0; order->lines && i < RING_SIZE; i++)
        buffer_free(&order->lines[i].text);
    free(order->lines);
    free(order->serials);
    *order = (struct begin_order){0};
}
