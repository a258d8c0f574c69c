#include "export/cpu_flame.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/map.h"

/* A loader worker has no steps, so those of its rank are turned into times. */
struct step_times {
    struct period {
        int64_t begin_ns, end_ns;
    } * periods;
    size_t count, capacity;
};

static void add_period(struct step_times *times, int64_t begin_ns, int64_t end_ns)
{
    if (times->count && times->periods[times->count - 1].end_ns >= begin_ns) {
        times->periods[times->count - 1].end_ns = end_ns;
        return;
    }
    ARRAY_RESERVE(times->periods, times->capacity, times->count + 1);
    times->periods[times->count++] = (struct period){begin_ns, end_ns};
}

/* Times come in order, so `*next` only moves on. */
static bool is_within(const struct step_times *times, size_t *next, int64_t ns)
{
    while (*next < times->count && times->periods[*next].end_ns < ns)
        ++*next;
    return *next < times->count && times->periods[*next].begin_ns <= ns;
}

static uint32_t root_of(struct flame *tree, const struct process *process)
{
    struct buffer name = {0};
    if (process->rank < 0)
        buffer_printf(&name, "no rank: %s", process->title);
    else
        buffer_printf(&name, "rank %" PRId64 "%s", process->rank,
                      process->role == ROLE_RANK            ? ""
                      : process->role == ROLE_LOADER_WORKER ? " loader workers"
                                                            : " helpers");
    uint32_t root = flame_child(tree, NO_FLAME_NODE, buffer_text(&name));
    buffer_free(&name);
    return root;
}

/* Whether it had any sample to add. */
static bool add_process(struct flame_graph *flame, enum flame_side side,
                        const struct run_part *part, const struct process *process,
                        struct step_times *times)
{
    bool is_rank = process->role == ROLE_RANK, by_steps = part->selection->steps.count;
    struct selection wanted = *part->selection;
    if (!is_rank)
        wanted.steps.count = 0;
    struct stacks stacks = {0};
    struct map by_stack = {0};
    size_t period = 0;
    struct cursor *cursor = part->source->read(part->source, process, &wanted);
    for (struct event event; cursor->next(cursor, &event);) {
        if (event.kind == EVENT_FRAME)
            stacks_add(&stacks, &event.frame);
        if (event.kind == EVENT_STEP && is_rank && by_steps &&
            selection_has_step(&wanted, event.step))
            add_period(times, event.summary.begin_ns, event.time_ns);
        if (event.kind != EVENT_SAMPLE || event.sample.kind != SAMPLE_CPU ||
            event.sample.weight_ns <= 0 || !selection_has_step(&wanted, event.step) ||
            !selection_overlaps(&wanted, event.time_ns, event.time_ns) ||
            (!is_rank && by_steps && !is_within(times, &period, event.time_ns)))
            continue;
        uint64_t *ns = map_at(&by_stack, event.sample.stack);
        *ns = (uint64_t)saturating_add((int64_t)*ns, event.sample.weight_ns);
        if (is_rank && by_steps)
            number_set_add(&flame->steps[side], event.step);
    }
    cursor->close(cursor);

    bool has_samples = by_stack.count;
    uint32_t root = has_samples ? root_of(&flame->tree, process) : NO_FLAME_NODE;
    for (size_t i = 0; i < by_stack.capacity; i++) {
        struct map_entry entry = by_stack.entries[i];
        if (!entry.used)
            continue;
        uint32_t node = flame_stack(&flame->tree, root, &stacks, (uint32_t)entry.key);
        int64_t *ns = &flame->tree.nodes[node].amounts[side];
        *ns = saturating_add(*ns, (int64_t)entry.value);
    }
    map_free(&by_stack);
    stacks_free(&stacks);
    return has_samples;
}

void cpu_flame_gather(struct flame_graph *flame, const struct export_request *request,
                      enum flame_side side, struct buffer *why_empty)
{
    const struct run_part *part = side == FLAME_RUN ? &request->run : &request->baseline;
    struct step_times times = {0};
    bool was_asked_for = false, has_samples = false;
    for (size_t i = 0; i < part->source->process_count; i++) {
        const struct process *process = &part->source->processes[i];
        was_asked_for |= process->facts.host.sample_hz > 0;
        if (process->role == ROLE_RANK || process->rank < 0)
            times.count = 0;
        if (selection_has_rank(part->selection, process->rank))
            has_samples |= add_process(flame, side, part, process, &times);
    }
    free(times.periods);
    if (!has_samples)
        buffer_add_string(
            why_empty, was_asked_for ? "No CPU sample was taken in the chosen ranks and steps."
                                     : "The run has no CPU samples: record it with --sample-hz.");
}
