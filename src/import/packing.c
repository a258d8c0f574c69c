#include "import/packing.h"

#include <stddef.h>

#define MAX_TABLE_BYTES (24 << 20)
#define MAX_TABLE_TEXTS (1 << 19)
#define MAX_TEXT_SIZE 16384
#define BODY_AT offsetof(struct event, span)
#define BODY_WORDS ((sizeof(struct event) - BODY_AT) / sizeof(uint64_t))

_Static_assert(BODY_WORDS <= 64, "one word says which words are not zero");

static size_t body_words(enum event_kind kind)
{
    size_t size = kind == EVENT_SPAN_BEGIN                       ? sizeof(struct span)
                  : kind == EVENT_DEVICE_TASK                    ? sizeof(struct device_task)
                  : kind == EVENT_COLLECTIVE                     ? sizeof(struct collective)
                  : kind == EVENT_POOL                           ? sizeof(struct pool_totals)
                  : kind == EVENT_SYSTEM_CALL                    ? sizeof(struct system_call)
                  : kind == EVENT_COUNTER                        ? sizeof(struct counter)
                  : kind == EVENT_MARK                           ? sizeof(struct mark)
                  : kind == EVENT_ALLOCATE || kind == EVENT_FREE ? sizeof(struct allocation)
                                                                 : sizeof(struct event) - BODY_AT;
    return size / sizeof(uint64_t);
}

/* 0 is the empty text, 1 one that follows, and the rest are in the table. */
static void put_text(struct text text, struct table *texts, struct buffer *out)
{
    if (!text.size)
        return buffer_add_varint(out, 0);
    text.size = MIN(text.size, MAX_TEXT_SIZE);
    bool has_room = texts->bytes.size < MAX_TABLE_BYTES && texts->count < MAX_TABLE_TEXTS;
    uint32_t index = has_room ? table_add(texts, text) : table_find(texts, text);
    buffer_add_varint(out, index == TABLE_MISSING ? 1 : (uint64_t)index + 2);
    if (index == TABLE_MISSING)
        buffer_add_text(out, text);
}

void packing_put(const struct packed *packed, struct table *texts, struct buffer *out)
{
    struct event event = packed->event;
    struct text *fields[MAX_EVENT_TEXTS], taken[MAX_EVENT_TEXTS];
    size_t text_count = event_texts(&event, fields), count = body_words(event.kind);
    for (size_t i = 0; i < text_count; i++) {
        taken[i] = *fields[i];
        *fields[i] = (struct text){0};
    }
    uint64_t words[BODY_WORDS], present = 0;
    memcpy(words, (char *)&event + BODY_AT, sizeof words);
    for (size_t i = 0; i < count; i++)
        present |= (uint64_t)(words[i] != 0) << i;

    uint8_t *start = buffer_room(out, (BODY_WORDS + 5) * VARINT_MAX_SIZE), *at = start;
    at = varint_put(at, event.kind);
    at = varint_put(at, event.thread);
    at = varint_put(at, (uint64_t)event.time_ns);
    at = varint_put(at, packed->other_ns ? zigzag((uint64_t)(packed->other_ns - event.time_ns)) + 1
                                         : 0);
    at = varint_put(at, present);
    for (uint64_t left = present; left; left &= left - 1)
        at = varint_put(at, zigzag(words[__builtin_ctzll(left)]));
    out->size += (size_t)(at - start);
    for (size_t i = 0; i < text_count; i++)
        put_text(taken[i], texts, out);
}

void packing_take(struct packed *packed, const struct table *texts, struct text bytes)
{
    struct scanner in = scanner_over(bytes);
    struct event *event = &packed->event;
    *packed = (struct packed){0};
    event->kind = (enum event_kind)scan_varint(&in);
    event->thread = (uint32_t)scan_varint(&in);
    event->time_ns = (int64_t)scan_varint(&in);
    uint64_t other = scan_varint(&in);
    packed->other_ns = other ? event->time_ns + (int64_t)unzigzag(other - 1) : 0;
    for (uint64_t left = scan_varint(&in); left; left &= left - 1) {
        uint64_t word = unzigzag(scan_varint(&in));
        memcpy((char *)event + BODY_AT + (size_t)__builtin_ctzll(left) * sizeof word, &word,
               sizeof word);
    }
    struct text *fields[MAX_EVENT_TEXTS];
    for (size_t i = 0, count = event_texts(event, fields); i < count; i++) {
        uint64_t code = scan_varint(&in);
        *fields[i] = code == 0   ? text_of("")
                     : code == 1 ? scan_text(&in)
                                 : table_text(texts, (uint32_t)code - 2);
    }
}
