#include "trace/open_spans.h"

static int by_order(const void *left, const void *right, void *slots)
{
    uint64_t a = ((struct open_span *)slots)[*(const uint32_t *)left].order;
    uint64_t b = ((struct open_span *)slots)[*(const uint32_t *)right].order;
    return (a > b) - (a < b);
}

uint32_t *open_spans_in_order(const struct open_spans *spans, size_t *count)
{
    uint32_t *order = xcalloc(spans->capacity, sizeof *order);
    *count = 0;
    for (uint32_t slot = 0; slot < spans->capacity; slot++)
        if (spans->slots[slot].order)
            order[(*count)++] = slot;
    qsort_r(order, *count, sizeof *order, by_order, spans->slots);
    return order;
}
