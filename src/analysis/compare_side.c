#include "analysis/compare_side.h"

#include <stdlib.h>

#include "analysis/ledger.h"
#include "model/nesting.h"
#include "model/small_totals.h"

struct open_operator {
    bool is_open;
    uint32_t entry, outermost_name;
    int64_t charged_ns, largest_block;
};

/* One stack's sites together. */
struct stack_sum {
    int64_t allocated_bytes, live_bytes, live_blocks, peak_bytes;
    bool has_unfoldable;
};

struct side_pass {
    struct side_reading *side;
    struct table *texts;
    struct ledger ledger;
    struct nesting nesting;
    struct open_operator *open; /* by slot */
    struct stack_sum *before;   /* by stack, as the last earlier step left it */
    size_t open_capacity, before_capacity;
    struct map blocks;   /* those of this step that live: to their entry and stack */
    struct map launches; /* link to entry */
    struct map threads, streams;
    int64_t now_ns, blocks_bytes;
};

/* A file may hold any number. */
static int64_t plausible_bytes(int64_t bytes)
{
    return MAX(bytes, 0);
}

static void add_to(int64_t *sum, int64_t more)
{
    *sum = MAX(saturating_add(*sum, more), 0);
}

static uint32_t known_stack(uint32_t stack)
{
    return stack < MAX_STACKS ? stack : NO_STACK;
}

static struct stack_use *use_of(struct side_reading *side, uint32_t stack)
{
    ARRAY_RESERVE(side->uses, side->use_capacity, (size_t)stack + 1);
    return &side->uses[stack];
}

static uint32_t lane_of(struct map *lanes, uint64_t key)
{
    uint64_t *lane = map_at(lanes, key);
    if (!*lane)
        *lane = lanes->count;
    return (uint32_t)*lane - 1;
}

static uint32_t append(struct sequence *sequence, struct entry entry)
{
    ARRAY_RESERVE(sequence->entries, sequence->capacity, sequence->count + 1);
    sequence->entries[sequence->count] = entry;
    return (uint32_t)sequence->count++;
}

static struct open_operator *innermost(const struct side_pass *pass, uint32_t thread)
{
    uint32_t slot = nesting_innermost(&pass->nesting, thread);
    return slot < pass->open_capacity ? &pass->open[slot] : NULL;
}

/* Like a block, each moment of a thread counts for its innermost operator. */
static void charge(struct side_pass *pass, struct open_operator *open)
{
    if (!open)
        return;
    add_to(&pass->side->operators.entries[open->entry].ns, pass->now_ns - open->charged_ns);
    open->charged_ns = pass->now_ns;
}

static void begin_operator(struct side_pass *pass, const struct event *event)
{
    const struct span *span = &event->span;
    ARRAY_RESERVE(pass->open, pass->open_capacity, (size_t)span->slot + 1);
    struct open_operator *outer = innermost(pass, event->thread);
    charge(pass, outer);
    struct entry entry = {
        .name = table_add(pass->texts, span->name),
        .within = outer ? outer->outermost_name : NO_TEXT,
        .shapes = table_add(pass->texts, span->shapes),
        .parent = outer ? outer->entry : NO_ENTRY,
        .lane = lane_of(&pass->threads, event->thread),
    };
    pass->open[span->slot] =
        (struct open_operator){true, append(&pass->side->operators, entry),
                               outer ? entry.within : entry.name, pass->now_ns};
    nesting_begin(&pass->nesting, event->thread, span->slot);
}

static void end_operator(struct side_pass *pass, const struct event *event)
{
    uint32_t slot = event->span.slot;
    if (slot >= pass->open_capacity || !pass->open[slot].is_open)
        return;
    charge(pass, innermost(pass, event->thread));
    pass->open[slot].is_open = false;
    nesting_end(&pass->nesting, event->thread, slot);
    struct open_operator *resumed = innermost(pass, event->thread);
    if (resumed)
        resumed->charged_ns = pass->now_ns;
}

static void take_span(struct side_pass *pass, const struct event *event)
{
    const struct span *span = &event->span;
    bool begins = event->kind == EVENT_SPAN_BEGIN;
    if (span->kind == SPAN_OPERATOR || span->kind == SPAN_BACKWARD_NODE) {
        (begins ? begin_operator : end_operator)(pass, event);
    } else if (span->kind == SPAN_DEVICE_API && begins && span->link && pass->side->with_kernels) {
        const struct open_operator *open = innermost(pass, event->thread);
        if (open)
            *map_at(&pass->launches, span->link) = open->entry;
    }
}

static void take_kernel(struct side_pass *pass, const struct event *event)
{
    const struct device_task *task = &event->device_task;
    const uint64_t *launcher = map_find(&pass->launches, task->link);
    append(
        &pass->side->kernels,
        (struct entry){
            .name = table_add(pass->texts, task->name),
            .parent = launcher ? (uint32_t)*launcher : NO_ENTRY,
            .lane = lane_of(&pass->streams, (uint64_t)task->device.index << 32 | task->stream),
            .ns = time_is_plausible(task->begin_ns) ? MAX(event->time_ns - task->begin_ns, 0) : 0,
        });
}

static void count_block(struct side_reading *side, uint32_t index, uint32_t stack,
                        int64_t allocated, int64_t kept)
{
    struct stack_use *use = use_of(side, stack);
    add_to(&use->amounts.kept_bytes, kept);
    if (index == NO_ENTRY) {
        add_to(&use->outside_bytes, allocated);
        add_to(&side->remainders[OUTSIDE_OPERATORS].allocated_bytes, allocated);
        add_to(&side->remainders[OUTSIDE_OPERATORS].kept_bytes, kept);
    } else {
        add_to(&side->operators.entries[index].allocated_bytes, allocated);
        add_to(&side->operators.entries[index].kept_bytes, kept);
    }
}

static void take_block(struct side_pass *pass, const struct event *event)
{
    const struct allocation *block = &event->allocation;
    /* Devices may use the same addresses, but not their highest bits. */
    uint64_t key = block->address ^ (uint64_t)block->pool.device.kind << 62 ^
                   (uint64_t)block->pool.device.index << 54;
    int64_t bytes = plausible_bytes(block->bytes);
    if (event->kind == EVENT_FREE) {
        const uint64_t *owner = map_find(&pass->blocks, key);
        if (owner)
            count_block(pass->side, (uint32_t)(*owner >> 32), (uint32_t)*owner, 0, -bytes);
        map_remove(&pass->blocks, key);
        return;
    }
    struct open_operator *open = innermost(pass, event->thread);
    uint32_t index = open ? open->entry : NO_ENTRY, stack = known_stack(block->stack);
    if (open && bytes > open->largest_block) {
        open->largest_block = bytes;
        pass->side->operators.entries[index].stack = stack;
    }
    *map_at(&pass->blocks, key) = (uint64_t)index << 32 | stack;
    count_block(pass->side, index, stack, bytes, bytes);
    add_to(&pass->blocks_bytes, bytes);
}

/* The result has room for every stack that the side has a use for. */
static struct stack_sum *sum_sites(struct side_pass *pass, size_t *capacity)
{
    struct stack_sum *sums = NULL;
    *capacity = 0;
    ARRAY_RESERVE(sums, *capacity, pass->side->use_capacity);
    for (size_t i = 0; i < pass->ledger.site_count; i++) {
        const struct site *site = &pass->ledger.sites[i];
        uint32_t stack = known_stack(site->id.stack);
        if (site->id.pool.kind != pass->side->pool)
            continue;
        ARRAY_RESERVE(sums, *capacity, (size_t)stack + 1);
        add_to(&sums[stack].allocated_bytes, plausible_bytes(site->allocated_bytes));
        sums[stack].has_unfoldable |=
            site->allocated_bytes &&
            (site->id.pool.device.kind != DEVICE_CPU ||
             site->allocated_bytes / MAX(site->allocated_blocks, 1) > SMALL_BLOCK_BYTES);
        add_to(&sums[stack].live_bytes, plausible_bytes(site->live_bytes));
        add_to(&sums[stack].live_blocks, plausible_bytes(site->live_blocks));
        add_to(&sums[stack].peak_bytes, plausible_bytes(site->peak_bytes));
    }
    return sums;
}

/*
 * Sites don't say how old their blocks are. One that gains blocks is taken to hold on to its old
 * ones, like a leak, and any other to replace them, like a gradient.
 */
static int64_t estimate_kept(const struct stack_sum *before, const struct stack_sum *now)
{
    int64_t kept = now->live_bytes;
    if (now->live_blocks > before->live_blocks && now->live_bytes > before->live_bytes)
        kept -= before->live_bytes;
    return MIN(kept, now->allocated_bytes);
}

static bool stands_for_folded(const struct stacks *stacks, uint32_t stack)
{
    struct frame frame;
    return stacks_frame(stacks, stack, &frame) &&
           text_equal(frame.function, text_of(SMALL_BLOCKS_LABEL));
}

static void count_step(struct side_pass *pass, const struct event *event)
{
    struct side_reading *side = pass->side;
    size_t count;
    struct stack_sum *sums = sum_sites(pass, &count);
    int64_t peak_bytes = 0;
    for (size_t i = 0; i < count; i++)
        add_to(&peak_bytes, sums[i].peak_bytes);
    ARRAY_RESERVE(pass->before, pass->before_capacity, count);
    for (uint32_t i = 0; i < count; i++) {
        struct amounts *amounts = &use_of(side, i)->amounts;
        add_to(&amounts->allocated_bytes, sums[i].allocated_bytes);
        amounts->live_bytes = sums[i].live_bytes;
        side->uses[i].has_unfoldable |= sums[i].has_unfoldable;
        if (sums[i].allocated_bytes && stands_for_folded(&pass->ledger.stacks, i)) {
            side->has_folded = true;
            /* They gain blocks as folding begins, which is no sign of holding on. */
            pass->before[i] = (struct stack_sum){0};
        }
        if (peak_bytes > side->totals.peak_bytes)
            amounts->peak_bytes = sums[i].peak_bytes;
        if (!side->detailed)
            amounts->kept_bytes = side->step == WHOLE_RUN
                                      ? sums[i].live_bytes
                                      : estimate_kept(&pass->before[i], &sums[i]);
    }
    side->totals.peak_bytes = MAX(side->totals.peak_bytes, peak_bytes);
    add_to(&side->totals.ns, event->time_ns - event->summary.begin_ns);
    free(sums);
}

static void take_event(struct side_pass *pass, const struct event *event)
{
    const struct side_reading *side = pass->side;
    bool wanted = side->step == WHOLE_RUN || event->step == side->step;
    ledger_take(&pass->ledger, event);
    if (wanted)
        pass->now_ns = event->time_ns;
    if (event->kind == EVENT_STEP && wanted) {
        count_step(pass, event);
    } else if (event->kind == EVENT_STEP && event->summary.next == side->step) {
        free(pass->before);
        pass->before = sum_sites(pass, &pass->before_capacity);
    } else if (event->kind == EVENT_DEVICE_TASK && side->with_kernels) {
        if (side->step == WHOLE_RUN || event->device_task.issuing_step == side->step)
            take_kernel(pass, event);
    } else if (wanted && side->detailed) {
        if (event->kind == EVENT_SPAN_BEGIN || event->kind == EVENT_SPAN_END)
            take_span(pass, event);
        else if ((event->kind == EVENT_ALLOCATE || event->kind == EVENT_FREE) &&
                 event->allocation.pool.kind == side->pool)
            take_block(pass, event);
    }
}

static void finish(struct side_pass *pass)
{
    struct side_reading *side = pass->side;
    for (size_t slot = 0; slot < pass->open_capacity; slot++)
        if (pass->open[slot].is_open && pass->nesting.links[slot].inner == NO_SLOT)
            charge(pass, &pass->open[slot]);

    struct buffer where = {0};
    use_of(side, NO_STACK);
    for (uint32_t stack = 0; stack < side->use_capacity; stack++) {
        struct stack_use *use = &side->uses[stack];
        add_to(&side->totals.allocated_bytes, use->amounts.allocated_bytes);
        add_to(&side->totals.kept_bytes, use->amounts.kept_bytes);
        add_to(&side->totals.live_bytes, use->amounts.live_bytes);
        where.size = 0;
        if (stacks_where(&pass->ledger.stacks, stack, &where))
            use->where = table_add(pass->texts, buffer_text(&where));
    }
    buffer_free(&where);
    /* The totals know of blocks whose own events were lost. */
    side->totals.allocated_bytes = MAX(side->totals.allocated_bytes, pass->blocks_bytes);
    side->remainders[NOT_RECORDED] =
        (struct amounts){side->totals.allocated_bytes - pass->blocks_bytes,
                         side->detailed ? 0 : side->totals.kept_bytes};
    side->stacks = pass->ledger.stacks;
    pass->ledger.stacks = (struct stacks){0};
}

void side_read(struct side_reading *side, struct source *source, const struct process *process,
               struct table *texts)
{
    struct side_pass pass = {side, texts};
    struct selection everything = SELECT_EVERYTHING;
    struct cursor *cursor = source->read(source, process, &everything);
    for (struct event event; cursor->next(cursor, &event);) {
        take_event(&pass, &event);
        /* A device may run a step's kernels long after the host has left it. */
        if (event.kind == EVENT_STEP && event.step == side->step && !side->with_kernels)
            break;
    }
    cursor->close(cursor);
    finish(&pass);
    ledger_free(&pass.ledger);
    nesting_free(&pass.nesting);
    free(pass.open);
    free(pass.before);
    map_free(&pass.blocks);
    map_free(&pass.launches);
    map_free(&pass.threads);
    map_free(&pass.streams);
}

void side_free(struct side_reading *side)
{
    free(side->operators.entries);
    free(side->kernels.entries);
    stacks_free(&side->stacks);
    free(side->uses);
}
