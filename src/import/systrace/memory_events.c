/* A dump's memory entries. They have a step and a stage but no time, and borrow one. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "import/systrace/dump.h"

/* Steps without an entry between two that have some. More are a pause in the recording. */
#define MOST_QUIET_STEPS 100

static int by_number(const void *number, const void *step)
{
    return COMPARE(*(const int64_t *)number, ((const struct dump_step *)step)->number);
}

static int64_t moment_in_timeline(const struct dump_process *process,
                                  const struct block_entry *entry)
{
    int64_t number = entry->step;
    const struct dump_step *step = process->steps, *last = step + process->step_count - 1;
    if (number < step->number)
        return MAX(step->begin_ns - 1, 0);
    if (number > last->number)
        return process->last_ns;
    step = bsearch(&number, step, process->step_count, sizeof *step, by_number);
    /* The loader's call was lost, so its time is that of the step before. */
    if (!step) {
        for (step = last; step->number > number;)
            step--;
        return step[1].begin_ns - 1;
    }
    int64_t phase_ns = entry->stage == STAGE_DATALOADER ? step->begin_ns
                       : entry->stage == STAGE_FORWARD  ? step->forward_ns
                       : entry->stage == STAGE_BACKWARD ? step->backward_ns
                                                        : 0;
    return phase_ns ?: step == last ? process->last_ns : step[1].begin_ns - 1;
}

/* A nanosecond for each stage, which the process then says is no clock. */
static void make_up_step(struct feed *feed, int64_t number)
{
    static const enum phase phases[] = {PHASE_LOADER, PHASE_FORWARD, PHASE_BACKWARD};
    int64_t begin_ns = number * STAGE_COUNT;
    feed_step(feed, number, begin_ns, begin_ns + STAGE_COUNT);
    for (int i = 0; i < (int)COUNT_OF(phases); i++)
        feed_span(feed, PYTHON_THREAD,
                  &(struct span){.kind = SPAN_PHASE, .phase = phases[i], .begin_ns = begin_ns + i},
                  begin_ns + i + 1);
}

static void make_up_steps(struct feed *feed, const struct blocks *blocks)
{
    int64_t made = 0;
    for (size_t i = 0; i < blocks->count; i++) {
        int64_t step = blocks->entries[i].step;
        if (!made || step - made > MOST_QUIET_STEPS)
            made = MAX(step - 1, 0);
        while (made < step)
            make_up_step(feed, ++made);
    }
    feed_process(feed)->has_no_clock = true;
    feed_process(feed)->step_source = STEPS_BY_LOADER;
}

static uint32_t feed_native_stack(struct feed *feed, const struct blocks *blocks, uint32_t index)
{
    struct systrace_frame frames[SYSTRACE_MAX_FRAMES];
    uint32_t stack = NO_STACK;
    for (size_t i = blocks_stack(blocks, index, frames); i-- > 0;) {
        char place[24];
        /* The hook's own. */
        if (text_equal(frames[i].name, text_of("libsysTrace.so")))
            continue;
        snprintf(place, sizeof place, "0x%" PRIx64, frames[i].offset);
        stack = feed_stack(feed, &(struct frame){.caller = stack,
                                                 .native = true,
                                                 .function = text_of(place),
                                                 .file = frames[i].name});
    }
    return stack;
}

static void feed_blocks(const struct dump_process *process, const struct blocks *blocks)
{
    uint32_t *stacks = xcalloc(blocks->stacks.count, sizeof *stacks);
    struct pool_id pool = {{DEVICE_NPU, (uint32_t)MAX(process->device, 0)}, POOL_DRIVER};
    for (size_t i = 0; i < blocks->count; i++) {
        const struct block_entry *entry = &blocks->entries[i];
        if (!stacks[entry->stack])
            stacks[entry->stack] = feed_native_stack(process->feed, blocks, entry->stack);
        feed_event(process->feed, &(struct event){entry->is_free ? EVENT_FREE : EVENT_ALLOCATE,
                                                  PYTHON_THREAD, .time_ns = entry->moment,
                                                  .allocation = {pool, stacks[entry->stack],
                                                                 entry->address, entry->bytes}});
    }
    free(stacks);
}

static void explain(const struct dump_process *process, const struct blocks *blocks,
                    struct notes *notes)
{
    notes_add(notes,
              "sysTrace gives an allocation a step and a stage, but no time. So a peak may "
              "have been higher, and blocks from before it began to record are not counted.");
    if (process->step_source == STEPS_BY_LOADER)
        notes_add(notes, "On a timeline, memory changes where its stage begins, or else where its "
                         "step ends, and not when it really did.");
    else if (!feed_process(process->feed)->has_no_clock)
        process_note(feed_process(process->feed),
                     "Without the loader's calls, memory cannot be placed in steps, and all counts "
                     "as from the start. Read the memory files alone to see it by step.");
    if (blocks->missing_frees)
        process_note(
            feed_process(process->feed),
            "Some frees are missing: a block counts as live until its address comes again.");
    if (process->device < 0)
        notes_add(notes, "sysTrace's memory files name no device, so it is shown as npu:0.");
}

void dump_feed_memory(const struct dump *dump, const struct dump_process *process,
                      struct blocks *blocks)
{
    bool has_times = dump->start_ns != INT64_MAX;
    bool has_steps = process->step_source == STEPS_BY_LOADER;
    for (size_t i = 0; has_steps && i < blocks->count; i++)
        blocks->entries[i].moment = moment_in_timeline(process, &blocks->entries[i]);
    blocks_put_in_order(blocks);
    if (!blocks->count)
        return;
    for (size_t i = 0; !has_steps && i < blocks->count; i++) {
        struct block_entry *entry = &blocks->entries[i];
        entry->moment =
            has_times ? dump->start_ns : entry->moment + (int64_t)entry->step * STAGE_COUNT;
    }
    if (!has_times)
        make_up_steps(process->feed, blocks);
    feed_blocks(process, blocks);
    explain(process, blocks, dump->notes);
}
