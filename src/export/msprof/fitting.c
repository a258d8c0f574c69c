#include "export/msprof/fitting.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/macros.h"

#define MAX_LANES 64
#define MAX_BLOCKS 1024
#define MOVE_NS 25
#define MAX_MOVE_NS 500

/* A slice that is in no other so far, or several in a row. */
struct block {
    int64_t true_begin_ns, begin_ns, end_ns, read_end_ns;
};

struct fitting_lane {
    struct block *blocks;
    size_t count, capacity;
};

int64_t fitting_as_read(int64_t ns)
{
    if (ns < 0 || ns > INT64_MAX / 2)
        return ns;
    int64_t whole = ns / NS_PER_US;
    double us = (double)whole + (double)(ns % NS_PER_US) / NS_PER_US;
    whole = (int64_t)us;
    return (double)whole == us ? whole * NS_PER_US : (int64_t)(us * NS_PER_US);
}

/* The blocks from `inner` on are to be inside it. */
static bool fits(const struct fitting_lane *lane, size_t inner, const struct block *new)
{
    const struct block *blocks = lane->blocks;
    if (inner && (new->begin_ns < blocks[inner - 1].end_ns ||
                  fitting_as_read(new->begin_ns) < blocks[inner - 1].read_end_ns))
        return false;
    return inner == lane->count || (new->begin_ns <= blocks[inner].begin_ns &&new->end_ns >=
                                    blocks[lane->count - 1].end_ns &&new->read_end_ns >=
                                    blocks[lane->count - 1].read_end_ns);
}

/* A slice that begins among the joined ones then goes to another lane. */
static void join_the_older_half(struct fitting_lane *lane)
{
    struct block *last = &lane->blocks[MAX_BLOCKS / 2];
    last->true_begin_ns = lane->blocks->true_begin_ns;
    last->begin_ns = lane->blocks->begin_ns;
    lane->count -= MAX_BLOCKS / 2;
    memmove(lane->blocks, last, lane->count * sizeof *last);
}

static bool add(struct fitting_lane *lane, int64_t begin_ns, int64_t end_ns)
{
    size_t inner = lane->count;
    while (inner && lane->blocks[inner - 1].true_begin_ns >= begin_ns)
        inner--;
    for (int64_t move = 0; move <= MAX_MOVE_NS; move = move > 0 ? -move : MOVE_NS - move) {
        int64_t moved_ns = saturating_add(begin_ns, move);
        struct block new = {begin_ns, moved_ns, saturating_add(end_ns, move),
                            saturating_add(fitting_as_read(moved_ns), end_ns - begin_ns)};
        if (!fits(lane, inner, &new))
            continue;
        ARRAY_RESERVE(lane->blocks, lane->capacity, inner + 1);
        lane->blocks[inner] = new;
        if ((lane->count = inner + 1) == MAX_BLOCKS)
            join_the_older_half(lane);
        return true;
    }
    return false;
}

struct place fitting_place(struct fitting *fitting, uint64_t track, int64_t begin_ns,
                           int64_t end_ns)
{
    for (int number = 0; number < MAX_LANES; number++) {
        uint64_t *index = map_at(&fitting->index, track * MAX_LANES + (uint64_t)number);
        if (!*index)
            *index = ++fitting->count;
        ARRAY_RESERVE(fitting->lanes, fitting->capacity, fitting->count);
        struct fitting_lane *lane = &fitting->lanes[*index - 1];
        if (add(lane, begin_ns, end_ns))
            return (struct place){number, lane->blocks[lane->count - 1].begin_ns};
    }
    return (struct place){MAX_LANES, begin_ns};
}

void fitting_free(struct fitting *fitting)
{
    for (size_t i = 0; i < fitting->count; i++)
        free(fitting->lanes[i].blocks);
    free(fitting->lanes);
    map_free(&fitting->index);
}
