#include "collector/span_matcher.h"

#include <stdlib.h>

#include "base/alloc.h"

uint32_t span_matcher_begin(struct span_matcher *matcher, const struct event *begin, uint64_t id)
{
    if ((!matcher->free_count && matcher->span_count == MAX_OPEN_SPANS) ||
        (id && map_find(&matcher->by_id, id)))
        return NO_SLOT;
    /* The slot freed last is used first, so that every step stores the same numbers. */
    uint32_t slot = matcher->free_count ? matcher->free_slots[--matcher->free_count]
                                        : (uint32_t)matcher->span_count++;
    ARRAY_RESERVE(matcher->spans, matcher->span_capacity, matcher->span_count);
    matcher->spans[slot] =
        (struct matched_span){id, begin->time_ns, begin->thread, begin->span.kind, true};
    if (id)
        *map_at(&matcher->by_id, id) = slot;
    else
        nesting_begin(&matcher->operators, begin->thread, slot);
    return slot;
}

uint32_t span_matcher_find(const struct span_matcher *matcher, uint64_t id)
{
    const uint64_t *slot = map_find(&matcher->by_id, id);
    return slot ? (uint32_t)*slot : NO_SLOT;
}

uint32_t span_matcher_find_operator(const struct span_matcher *matcher, uint32_t thread,
                                    uint32_t still_open)
{
    uint32_t slot = nesting_innermost(&matcher->operators, thread);
    for (; slot != NO_SLOT && still_open; still_open--)
        slot = nesting_outer(&matcher->operators, slot);
    return slot;
}

void span_matcher_end(struct span_matcher *matcher, uint32_t slot)
{
    struct matched_span *span = &matcher->spans[slot];
    if (span->id)
        map_remove(&matcher->by_id, span->id);
    else
        nesting_end(&matcher->operators, span->thread, slot);
    span->open = false;
    ARRAY_RESERVE(matcher->free_slots, matcher->free_capacity, matcher->free_count + 1);
    matcher->free_slots[matcher->free_count++] = slot;
}

void span_matcher_free(struct span_matcher *matcher)
{
    free(matcher->spans);
    free(matcher->free_slots);
    nesting_free(&matcher->operators);
    map_free(&matcher->by_id);
}
