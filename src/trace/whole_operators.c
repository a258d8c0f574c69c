#include "trace/whole_operators.h"

#include "trace/quick_decoder.h"

/* Each level may be decoded in vain once for every level around it. */
#define MAX_DEPTH 16

struct open_level {
    uint64_t slot;
    int64_t begin_ns;
    struct whole_operator *call;
};

bool whole_operators_decode(struct decoder *decoder, struct whole_operators *out)
{
    if (!quick_has_room(decoder))
        return false;
    /* It works on a copy, and keeps what it has each time that no operator is open. */
    struct quick_event quick = {decoder->codes.at, decoder->times.at, decoder->time_ns};
    const uint8_t *last_code = decoder->codes.end - QUICK_CODE_BYTES;
    const uint8_t *last_time = decoder->times.end - QUICK_TIME_BYTES;
    uint64_t link = decoder->link;
    const struct texts texts = decoder->texts;
    struct whole_operator *next = out->items, *kept = next, outside = {0};
    struct open_level levels[MAX_DEPTH + 1], *level = levels;
    *level = (struct open_level){MAX_OPEN_SPANS, .call = &outside};

    while (LIKELY(quick.codes <= last_code && quick.times <= last_time && quick_advance(&quick))) {
        if (quick.kind == EVENT_SPAN_BEGIN) {
            struct quick_operator begin;
            if (UNLIKELY(!quick_operator(&quick, texts.count, link, &begin) ||

                         level == levels + MAX_DEPTH || next == out->items + MAX_WHOLE_OPERATORS))
                break;
            link = begin.last_link;
            next->name = &texts.items[begin.name];
            next->kind = (uint8_t)begin.kind;
            next->is_outermost = level == levels;
            next->children = 0;
            next->children_ns = 0;
            *++level = (struct open_level){begin.slot, quick.time_ns, next++};
            continue;
        }
        if (quick.kind == EVENT_SPAN_END) {
            uint32_t flags;
            if (UNLIKELY(quick_end(&quick, &flags) != level->slot || flags > SPAN_LINK_SOURCE))
                break;
            int64_t ns = level->call->ns = quick.time_ns - level->begin_ns;
            level--;
            level->call->children++;
            level->call->children_ns += ns;
        } else if (UNLIKELY(!quick_is_of_a_block(&quick) || !quick_pass_allocation(&quick))) {
            break;
        }
        if (level == levels) {
            quick_commit(decoder, &quick);
            decoder->link = link;
            kept = next;
            if (next - out->items > MAX_WHOLE_OPERATORS * 3 / 4)
                break;
        }
    }
    out->count = (size_t)(kept - out->items);
    out->thread = decoder->thread;
    return out->count > 0;
}
