#include "import/snapshot/history.h"

#include <stdlib.h>

#include "model/device_counter.h"

#define ROUNDING 512
/* Code that handles the error may still allocate a little before the job dies. */
#define ALLOCATIONS_TO_RECOVER 100
#define OLDER_LABEL "(allocated before the history)"

/* What the history has shown of an address. */
enum { NEVER_SEEN, FREED, FIRST_ENTRY };

struct history {
    struct snapshot_frames *frames;
    struct feed *feed;
    const struct device_state *state;
    const struct history_setting *setting;
    struct pool_id pool;
    enum action freeing;
    struct map addresses; /* to one of the above, or FIRST_ENTRY plus the entry that is live */
    struct map survivors; /* from an entry to its block in the last state */
    bool *is_in_history;  /* by block */
    int64_t mismatches, reserved_bytes, allocations_since_failure;
    struct allocation failure; /* 0 bytes once the job has gone on */
};

/* The history has only the request. The block is larger if a rest was too small to split off. */
static int64_t likely_bytes(const struct history *history, const struct history_entry *entry)
{
    int64_t bytes = entry->bytes + history->setting->padding;
    return MAX((bytes + ROUNDING - 1) / ROUNDING, 1) * ROUNDING;
}

static void feed_block(struct history *history, enum event_kind kind, int64_t time_ns,
                       struct allocation block)
{
    feed_event(history->feed, &(struct event){kind, .time_ns = time_ns, .allocation = block});
}

static uint32_t stack_of_older(struct history *history, pickle_value frames)
{
    uint32_t stack = snapshot_frames_stack(history->frames, frames);
    if (stack != NO_STACK || !history->state->actions[ACTION_ALLOC])
        return stack;
    return feed_stack(
        history->feed,
        &(struct frame){.native = true, .function = text_of(OLDER_LABEL), .file = text_of("")});
}

static bool frees(const struct history_entry *entry)
{
    return entry->action == ACTION_FREE_REQUESTED || entry->action == ACTION_FREE_COMPLETED;
}

static void find_survivors(struct history *history)
{
    const struct device_state *state = history->state;
    struct map live = {0};
    for (size_t i = 0; i < state->entry_count; i++) {
        if (state->history[i].action == ACTION_ALLOC)
            *map_at(&live, state->history[i].address) = i;
        else if (frees(&state->history[i]))
            map_remove(&live, state->history[i].address);
    }
    for (size_t i = 0; i < state->block_count; i++) {
        const struct live_block *block = &state->blocks[i];
        const uint64_t *entry = map_find(&live, block->address);
        if (entry && !block->is_workspace && state->history[*entry].bytes <= block->bytes) {
            *map_at(&history->survivors, *entry) = i;
            history->is_in_history[i] = true;
        }
    }
    map_free(&live);
}

static void notice_recovery(struct history *history, const struct history_entry *entry)
{
    struct allocation *failure = &history->failure;
    if (!failure->bytes || (++history->allocations_since_failure < ALLOCATIONS_TO_RECOVER &&
                            likely_bytes(history, entry) < failure->bytes))
        return;
    failure->address = MAX(entry->address, 1);
    feed_block(history, EVENT_OUT_OF_MEMORY, entry->time_ns, *failure);
    failure->bytes = 0;
}

static void take_allocation(struct history *history, size_t index)
{
    const struct history_entry *entry = &history->state->history[index];
    struct allocation block = {history->pool, NO_STACK, entry->address,
                               likely_bytes(history, entry)};
    uint64_t *seen = map_at(&history->addresses, entry->address);
    if (*seen >= FIRST_ENTRY) {
        history->mismatches++;
        feed_block(history, EVENT_FREE, entry->time_ns, block);
    }
    *seen = FIRST_ENTRY + index;
    block.stack = snapshot_frames_stack(history->frames, entry->frames);
    const uint64_t *survivor = map_find(&history->survivors, index);
    if (survivor) {
        const struct live_block *last = &history->state->blocks[*survivor];
        block.bytes = last->bytes;
        /* With context="state", only the last state has stacks. */
        if (block.stack == NO_STACK)
            block.stack = snapshot_frames_stack(history->frames, last->frames);
    }
    feed_block(history, EVENT_ALLOCATE, entry->time_ns, block);
    notice_recovery(history, entry);
}

static void take_free(struct history *history, const struct history_entry *entry)
{
    struct allocation block = {history->pool, NO_STACK, entry->address,
                               likely_bytes(history, entry)};
    uint64_t *seen = map_at(&history->addresses, entry->address), was = *seen;
    *seen = FREED;
    if (was < FIRST_ENTRY && entry->action != history->freeing)
        return;
    history->mismatches += was == FREED;
    if (was == NEVER_SEEN) {
        /* The entry's own stack is usually where the block was freed. */
        block.stack = stack_of_older(history, PICKLE_NONE);
        feed_older_block(history->feed, &block);
    }
    feed_block(history, EVENT_FREE, entry->time_ns, block);
}

static void take_failure(struct history *history, const struct history_entry *entry)
{
    struct counter available = {text_of(DEVICE_MEMORY_AVAILABLE_NAME), text_of("bytes"),
                                (int64_t)entry->address};
    if (available.value >= 0)
        feed_event(history->feed,
                   &(struct event){EVENT_COUNTER, .time_ns = entry->time_ns, .counter = available});
    history->failure = (struct allocation){
        history->pool, snapshot_frames_stack(history->frames, entry->frames), 0, entry->bytes};
    history->allocations_since_failure = 0;
    feed_block(history, EVENT_OUT_OF_MEMORY, entry->time_ns, history->failure);
}

static int64_t change_in_reserve(const struct history_entry *entry)
{
    if (entry->action == ACTION_SEGMENT_ALLOC || entry->action == ACTION_SEGMENT_MAP)
        return entry->bytes;
    return entry->action == ACTION_SEGMENT_FREE || entry->action == ACTION_SEGMENT_UNMAP
               ? -entry->bytes
               : 0;
}

/* Worked back from the last state. -1 if entries must be missing. */
static int64_t first_reserve(const struct device_state *state)
{
    int64_t bytes = state->reserved_bytes;
    for (size_t i = state->entry_count; i-- > 0 && bytes >= 0;)
        bytes = saturating_add(bytes, -change_in_reserve(&state->history[i]));
    return MAX(bytes, -1);
}

static void take_segment(struct history *history, const struct history_entry *entry)
{
    feed_event(history->feed, &(struct event){EVENT_MARK, .time_ns = entry->time_ns,
                                              .mark = {text_of(action_name(entry->action))}});
    if (history->reserved_bytes < 0)
        return;
    history->reserved_bytes = saturating_add(history->reserved_bytes, change_in_reserve(entry));
    feed_reserved(history->feed, entry->time_ns, history->pool, history->reserved_bytes);
}

/* The last state is the truth, also where the history stopped early or skipped some actions. */
static void settle(struct history *history)
{
    const struct device_state *state = history->state;
    int64_t end_ns = history->setting->end_ns;
    for (size_t i = 0; i < state->entry_count; i++) {
        uint64_t address = state->history[i].address;
        const uint64_t *seen = map_find(&history->addresses, address);
        if (seen && *seen == FIRST_ENTRY + i && !map_find(&history->survivors, i)) {
            history->mismatches++;
            feed_block(history, EVENT_FREE, end_ns,
                       (struct allocation){history->pool, .address = address});
        }
    }
    struct pool_id workspaces = {history->pool.device, POOL_WORKSPACE};
    for (size_t i = 0; i < state->block_count; i++) {
        const struct live_block *last = &state->blocks[i];
        struct allocation block = {last->is_workspace ? workspaces : history->pool, NO_STACK,
                                   last->address, last->bytes};
        if (history->is_in_history[i])
            continue;
        if (map_find(&history->addresses, last->address)) {
            history->mismatches++;
            block.stack = snapshot_frames_stack(history->frames, last->frames);
            feed_block(history, EVENT_ALLOCATE, end_ns, block);
        } else {
            block.stack = stack_of_older(history, last->frames);
            feed_older_block(history->feed, &block);
        }
    }
    feed_reserved(history->feed, end_ns, history->pool, state->reserved_bytes);
    if (state->workspace_bytes)
        feed_reserved(history->feed, end_ns, workspaces, state->workspace_bytes);
}

void history_feed(struct snapshot_frames *frames, const struct device_state *state,
                  const struct history_setting *setting)
{
    /* As in memory_allocated(), a block is gone once it is let go, unless that was not recorded. */
    bool lacks_requests = !state->actions[ACTION_FREE_REQUESTED] && state->actions[ACTION_ALLOC];
    struct history history = {frames,
                              frames->feed,
                              state,
                              setting,
                              {setting->device, POOL_TENSOR},
                              lacks_requests ? ACTION_FREE_COMPLETED : ACTION_FREE_REQUESTED,
                              .is_in_history = xcalloc(state->block_count, sizeof(bool)),
                              .reserved_bytes = first_reserve(state)};
    find_survivors(&history);
    feed_reserved(history.feed, setting->begin_ns, history.pool, history.reserved_bytes);
    for (size_t i = 0; i < state->entry_count; i++) {
        const struct history_entry *entry = &state->history[i];
        if (entry->action == ACTION_ALLOC)
            take_allocation(&history, i);
        else if (frees(entry))
            take_free(&history, entry);
        else if (entry->action == ACTION_OOM)
            take_failure(&history, entry);
        else
            take_segment(&history, entry);
    }
    settle(&history);
    if (history.mismatches)
        process_note(feed_process(history.feed),
                     "The snapshot's history disagrees with its last state on %s block%s, as when "
                     "actions were skipped. The end is exact, but the peak is uncertain.",
                     count_label(history.mismatches).text, plural(history.mismatches));
    map_free(&history.addresses);
    map_free(&history.survivors);
    free(history.is_in_history);
}
