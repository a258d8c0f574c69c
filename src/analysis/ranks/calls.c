#include "analysis/ranks/calls.h"

#include <stdlib.h>

/* Calls whose other parts never come must not pile up. */
#define MAX_OPEN_ARRIVALS (1 << 18)
#define MAX_OPEN_A_MEMBER 512

static void forget(struct calls *calls, struct call *call)
{
    map_remove(&calls->open, call->key);
    calls->open_arrivals -= call->count;
    free(call->arrivals);
    free(call->extra);
    free(call);
}

static void forget_up_to(struct calls *calls, uint64_t serial)
{
    uint64_t *keys = xcalloc(calls->open.count, sizeof *keys);
    size_t count = 0;
    for (size_t i = 0; i < calls->open.capacity; i++) {
        const struct map_entry *entry = &calls->open.entries[i];
        if (entry->used && ((struct call *)(uintptr_t)entry->value)->serial <= serial)
            keys[count++] = entry->key;
    }
    while (count--)
        forget(calls, calls_find(calls, keys[count]));
    free(keys);
}

static struct call *add_call(struct calls *calls, uint32_t member, const struct beat *beat)
{
    const struct group *group = &calls->team->groups[beat->group];
    if (calls->open_arrivals > MAX(MAX_OPEN_ARRIVALS, MAX_OPEN_A_MEMBER * calls->team->count))
        forget_up_to(calls, calls->serial - calls->open.count / 2);
    struct call *call = xcalloc(1, sizeof *call);
    *call = (struct call){beat->key,       ++calls->serial,          beat->group,
                          beat->operation, .pattern = beat->pattern, .bytes = -1};
    call->is_pair = beat->pattern == PATTERN_SEND || beat->pattern == PATTERN_RECEIVE;
    call->is_whole = call->is_pair || group->count == group->size;
    call->count = call->is_pair ? 2 : group->count;
    call->arrivals = xcalloc(call->count, sizeof *call->arrivals);
    call->extra = xcalloc(calls->extra_count, sizeof *call->extra);
    for (size_t i = 0; i < call->count; i++)
        call->arrivals[i].member = !call->is_pair                            ? group->members[i]
                                   : i == (beat->pattern == PATTERN_RECEIVE) ? member
                                                                             : beat->peer;
    calls->open_arrivals += call->count;
    *map_at(&calls->open, call->key) = (uintptr_t)call;
    return call;
}

struct call *calls_find(const struct calls *calls, uint64_t key)
{
    const uint64_t *found = map_find(&calls->open, key);
    return found ? (struct call *)(uintptr_t)*found : NULL;
}

bool calls_is_full(const struct calls *calls, const struct beat *beat)
{
    const struct call *call = calls_find(calls, beat->key);
    return call && call->issued == call->count;
}

/* SIZE_MAX if the beat matches nothing in the team. */
static size_t place_of(const struct calls *calls, uint32_t member, const struct beat *beat)
{
    if (beat->pattern == PATTERN_SEND || beat->pattern == PATTERN_RECEIVE)
        return beat->peer == NO_MEMBER || beat->peer == member ? SIZE_MAX
                                                               : beat->pattern == PATTERN_RECEIVE;
    const struct group *group = &calls->team->groups[beat->group];
    if (group->count < 2)
        return SIZE_MAX;
    /* Most large groups are a row of ranks, which spares a look into a large map. */
    size_t guess = member - group->members[0];
    if (guess < group->count && group->members[guess] == member)
        return guess;
    const uint64_t *place = map_find(&group->places, member);
    return place ? *place : SIZE_MAX;
}

struct call *calls_take(struct calls *calls, uint32_t member, const struct beat *beat,
                        struct arrival **own)
{
    if (calls->done)
        forget(calls, calls->done);
    calls->done = NULL;
    size_t place = beat->kind >= BEAT_ISSUE ? place_of(calls, member, beat) : SIZE_MAX;
    if (place == SIZE_MAX)
        return NULL;
    struct call *call = calls_find(calls, beat->key);
    if (!call)
        call = add_call(calls, member, beat);
    if (place >= call->count || call->arrivals[place].member != member)
        return NULL;
    struct arrival *arrival = *own = &call->arrivals[place];
    call->has_just_filled = false;
    if (beat->issued_ns > 0 && !arrival->issued_ns) {
        arrival->issued_ns = beat->issued_ns;
        call->last_issue_ns = MAX(call->last_issue_ns, beat->issued_ns);
        arrival->queued_ns = beat->queued_ns;
        arrival->may_overlap = beat->may_overlap;
        call->full_ns = MAX(call->full_ns, beat->time_ns);
        call->has_just_filled = ++call->issued == call->count;
    }
    if (beat->pattern == PATTERN_SEND)
        call->operation = beat->operation;
    /* A receive's buffer may be larger than the message. */
    if (beat->pattern != PATTERN_RECEIVE)
        call->bytes = MAX(call->bytes, beat->bytes);
    call->failed |= beat->failed;
    call->has_empty_part |= beat->bytes == 0;
    if (beat->kind == BEAT_START)
        arrival->started_ns = beat->time_ns;
    if (beat->kind == BEAT_START && beat->is_on_device)
        call->last_start_ns = MAX(call->last_start_ns, beat->time_ns);
    if (beat->kind == BEAT_FINISH) {
        if (arrival->finished_ns)
            return NULL;
        arrival->finished_ns = beat->time_ns;
        if (++call->finished == call->count)
            calls->done = call;
    }
    return call;
}

void calls_free(struct calls *calls)
{
    forget_up_to(calls, UINT64_MAX);
    map_free(&calls->open);
}
