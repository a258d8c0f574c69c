/*
 * The data of a page, as JSON that the scripts in ui/ draw. Each list has a room in bytes, and
 * stops when that is used up. Its items come most important first, and their texts are shortened.
 */
#pragma once

#include "base/json.h"
#include "base/output.h"
#include "model/notes.h"

#define PAGE_MOST_BYTES 5000000

enum page_room {
    ROOM_FINDINGS = 200000,
    ROOM_STACKS = 250000,
    ROOM_STEPS = 130000,     /* by the number of points */
    ROOM_LATENESS = 1400000, /* by the number of cells */
    ROOM_RANKS = 450000,
    ROOM_DEVICES = 10000,
    ROOM_OPERATORS = 450000,
    ROOM_COLLECTIVES = 50000,
    ROOM_MEMORY = 400000,
    ROOM_FLAME = 200000,
    ROOM_NOTES = 100000,
    /* Scripts, styles, single values, and the last item of each list, which may overstep. */
    ROOM_REST = 600000,
};

/* Zeroed, then page_begin(). */
struct page {
    struct buffer data;
    struct json json;
    size_t seen, size; /* so much of `data` takes so much of the page */
    struct notes cuts;
};

void page_begin(struct page *page, const char *kind);
/* Writes the whole page, and frees it. */
void page_finish(struct page *page, struct output *out);

/* The page's size once `room` more is used. */
size_t page_end_after(struct page *page, size_t room);
static inline bool page_is_before(struct page *page, size_t end)
{
    return page_end_after(page, 0) < end;
}

/* A long one loses its middle. An empty one is null. */
void page_name(struct page *page, const char *key, struct text name);
void page_sentence(struct page *page, const char *key, struct text sentence);
/* The same name in `out`. Gives the bytes that it will take. */
size_t page_shorten_name(struct page *page, struct text name, struct buffer *out);
/* "ranks 0-3, 7", or null. */
void page_numbers(struct page *page, const char *key, const struct number_set *set,
                  const char *noun);
void page_rounded(struct page *page, const char *key, double value);
/* Tells the reader, if `shown` is less than `count`. `rule` says which were kept. */
void page_note_cut(struct page *page, size_t shown, size_t count, const char *what,
                   const char *rule);
/* Leaves out those in `known`, which may be NULL. */
void page_notes(struct page *page, const struct notes *notes, const struct notes *known);
