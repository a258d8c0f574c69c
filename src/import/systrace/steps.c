/*
 * Steps for ranks whose timeline has no loader, as most have not under tensor or pipeline
 * parallelism. A rank's step begins with the same collective as that of a rank that has steps.
 */
#include <stdlib.h>

#include "base/median.h"
#include "import/systrace/dump.h"

#define SIGNATURES (1 << SIGNATURE_BITS)
#define ENOUGH_ROUNDS 8
/* A call may come so many times in a round. */
#define LONGEST_STRIDE 4
#define REGULAR_SHARE 0.75
#define FEWEST_STEPS_WITH_CALLS 6
#define PAUSE_FACTOR 10
#define PAUSE_NS (5 * NS_PER_SECOND)

struct dump_step *dump_step_at(const struct dump_process *process, int64_t time_ns)
{
    size_t low = 0;
    for (size_t high = process->step_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (process->steps[middle].begin_ns <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &process->steps[low - 1] : NULL;
}

/* From the sequence number of each step's first call to that step. */
static struct map first_calls(const struct dump_process *lender, const struct lane *lane)
{
    struct map steps = {0};
    const struct dump_step *last = NULL;
    for (size_t i = 0; i < lane->count; i++) {
        const struct dump_step *step = dump_step_at(lender, call_end_issued_ns(&lane->ends[i]));
        if (step && (!last || step > last)) {
            *map_at(&steps, lane->ends[i].sequence) = (uint64_t)(step - lender->steps);
            last = step;
        }
    }
    return steps;
}

/* False unless it gets a whole step. */
static bool borrow(struct dump_process *process, const struct lane *lane,
                   const struct dump_process *lender, const struct map *firsts)
{
    bool has_whole_step = false;
    uint64_t last = 0;
    for (size_t i = 0; i < lane->count; i++) {
        const uint64_t *place = map_find(firsts, lane->ends[i].sequence);
        int64_t time_ns = call_end_issued_ns(&lane->ends[i]);
        struct dump_step *open =
            process->step_count ? &process->steps[process->step_count - 1] : NULL;
        if (!place || (open && (*place <= last || time_ns <= open->begin_ns)))
            continue;
        if (open && *place == last + 1 && lender->steps[last].end_ns != END_UNKNOWN) {
            open->end_ns = time_ns;
            has_whole_step = true;
        }
        last = *place;
        dump_add_step(process,
                      (struct dump_step){lender->steps[last].number, time_ns, END_UNKNOWN});
    }
    if (has_whole_step)
        process->step_source = STEPS_BY_COLLECTIVE;
    else
        process->step_count = 0;
    return has_whole_step;
}

static bool lend_within(struct dump *dump, const struct lane *set, size_t size)
{
    const struct lane *lending = NULL;
    bool any_need = false, has_lent = false;
    for (const struct lane *lane = set; lane < set + size; lane++) {
        bool has_steps = dump->processes[lane->process].step_count;
        lending = lending ?: has_steps ? lane : NULL;
        any_need |= !has_steps;
    }
    if (!lending || !any_need)
        return false;
    const struct dump_process *lender = &dump->processes[lending->process];
    struct map firsts = first_calls(lender, lending);
    for (const struct lane *lane = set; lane < set + size; lane++)
        if (!dump->processes[lane->process].step_count)
            has_lent |= borrow(&dump->processes[lane->process], lane, lender, &firsts);
    map_free(&firsts);
    return has_lent;
}

static int by_calls(const void *left, const void *right, void *lanes)
{
    size_t a = *(const size_t *)left, b = *(const size_t *)right;
    return COMPARE(((struct lane *)lanes)[b].count, ((struct lane *)lanes)[a].count)
               ?: COMPARE(a, b);
}

/* The busiest groups first, as they have a call early in every step. */
static void lend_steps(struct dump *dump)
{
    const struct matching *matching = &dump->matching;
    size_t *sets = xcalloc(matching->lane_count, sizeof *sets), count = 0;
    for (size_t first = 0; first < matching->lane_count;
         first += matching_set_size(matching, first))
        sets[count++] = first;
    qsort_r(sets, count, sizeof *sets, by_calls, matching->lanes);
    for (bool has_lent = true; has_lent;) {
        has_lent = false;
        for (size_t i = 0; i < count; i++)
            has_lent |=
                lend_within(dump, &matching->lanes[sets[i]], matching_set_size(matching, sets[i]));
    }
    free(sets);
}

/* Every `stride`-th call with this signature begins a round. */
struct loop {
    const struct lane *lane;
    uint32_t signature;
    size_t stride, rounds;
};

static bool is_regular(const size_t *places, size_t count, size_t stride)
{
    size_t alike = 0, compared = 0;
    for (size_t i = stride; i + 1 < count; i++, compared++)
        alike += places[i + 1] - places[i + 1 - stride] == places[i] - places[i - stride];
    return (double)alike >= REGULAR_SHARE * (double)compared;
}

/* The longest round is the step, as shorter ones are its layers and micro-batches. */
static bool is_better(struct loop loop, struct loop best)
{
    return best.rounds < ENOUGH_ROUNDS ? loop.rounds > best.rounds
                                       : loop.rounds >= ENOUGH_ROUNDS && loop.rounds < best.rounds;
}

static void find_loop(struct loop *best, const struct lane *lane, int64_t least_span_us)
{
    size_t *starts = xcalloc(SIGNATURES + 2, sizeof *starts);
    size_t *places = xcalloc(lane->count, sizeof *places);
    for (size_t i = 0; i < lane->count; i++)
        starts[lane->ends[i].signature + 2]++;
    for (size_t i = 2; i < SIGNATURES + 2; i++)
        starts[i] += starts[i - 1];
    for (size_t i = 0; i < lane->count; i++)
        places[starts[lane->ends[i].signature + 1]++] = i;
    for (uint32_t signature = 0; signature < SIGNATURES; signature++) {
        const size_t *own = places + starts[signature];
        size_t count = starts[signature + 1] - starts[signature], stride = 1;
        if (count < 3 ||
            (int64_t)lane->ends[own[count - 1]].end_us - (int64_t)lane->ends[*own].end_us <
                least_span_us)
            continue;
        while (stride <= LONGEST_STRIDE && !is_regular(own, count, stride))
            stride++;
        struct loop loop = {lane, signature, stride, (count - 1) / stride};
        if (stride <= LONGEST_STRIDE && loop.rounds > 1 && is_better(loop, *best))
            *best = loop;
    }
    free(starts);
    free(places);
}

static void drop_pauses(struct dump_process *process, struct notes *notes)
{
    struct median median = {0};
    for (size_t i = 0; i + 1 < process->step_count; i++)
        median_add(&median, process->steps[i].end_ns - process->steps[i].begin_ns);
    int64_t longest_ns = MAX(saturating_multiply(median_value(&median), PAUSE_FACTOR), PAUSE_NS);
    median_free(&median);
    for (struct dump_step *step = process->steps; step + 1 < process->steps + process->step_count;
         step++) {
        if (step->end_ns - step->begin_ns <= longest_ns)
            continue;
        step->end_ns = END_UNKNOWN;
        notes_add(notes,
                  "The collectives have long pauses, which are left out of the steps: either "
                  "sysTrace was not recording, or the job stood still.");
    }
}

static bool count_rounds(struct dump *dump, uint32_t index)
{
    struct dump_process *process = &dump->processes[index];
    const struct lane *lanes = dump->matching.lanes, *end = lanes + dump->matching.lane_count;
    int64_t span_us = 0;
    struct loop loop = {0};
    for (const struct lane *lane = lanes; lane < end; lane++)
        if (lane->process == index)
            span_us = MAX(span_us, (int64_t)lane->ends[lane->count - 1].end_us -
                                       (int64_t)lane->ends->end_us);
    for (const struct lane *lane = lanes; lane < end; lane++)
        if (lane->process == index)
            find_loop(&loop, lane, span_us / 2);
    for (size_t i = 0, seen = 0; loop.lane && i < loop.lane->count; i++) {
        int64_t time_ns = call_end_issued_ns(&loop.lane->ends[i]);
        struct dump_step *open =
            process->step_count ? &process->steps[process->step_count - 1] : NULL;
        if (loop.lane->ends[i].signature != loop.signature || seen++ % loop.stride ||
            (open && time_ns <= open->begin_ns))
            continue;
        if (open)
            open->end_ns = time_ns;
        dump_add_step(process,
                      (struct dump_step){(int64_t)process->step_count + 1, time_ns, END_UNKNOWN});
    }
    if (!process->step_count)
        return false;
    process->step_source = STEPS_BY_COLLECTIVE;
    drop_pauses(process, dump->notes);
    return true;
}

void dump_find_other_steps(struct dump *dump)
{
    bool has_loader = false;
    for (size_t i = 0; i < dump->process_count; i++)
        has_loader |= dump->processes[i].step_count > 0;
    if (!dump->matching.lane_count)
        return;
    if (has_loader)
        return lend_steps(dump);
    for (uint32_t i = 0; i < dump->process_count; i++) {
        if (dump->processes[i].step_count || !count_rounds(dump, i))
            continue;
        lend_steps(dump);
        notes_add(dump->notes, "Without a loader's calls, a step is the longest round in which the "
                               "collectives repeat, and counts from the start of the recording.");
    }
}

/* With gradient accumulation it is usual that some steps have no call. */
static bool mark_gaps(struct dump_process *process)
{
    struct median gaps = {0};
    int64_t count = (int64_t)process->step_count, last = -1;
    for (int64_t i = 0; i < count; i++) {
        if (process->steps[i].has_calls && last >= 0)
            median_add(&gaps, i - last);
        last = process->steps[i].has_calls ? i : last;
    }
    int64_t usual = gaps.seen > FEWEST_STEPS_WITH_CALLS ? median_value(&gaps) : 0;
    median_free(&gaps);
    bool has_gaps = false;
    last = -1;
    for (int64_t i = 0; usual && i <= count; i++) {
        if (i < count && !process->steps[i].has_calls)
            continue;
        for (int64_t at = MAX(last, 0); i - last > 2 * usual && at <= MIN(i, count - 1); at++)
            has_gaps = process->steps[at].lacks_calls = true;
        last = i;
    }
    return has_gaps;
}

void dump_find_unrecorded_steps(struct dump *dump)
{
    for (size_t i = 0; i < dump->matching.lane_count; i++) {
        const struct lane *lane = &dump->matching.lanes[i];
        for (const struct call_end *end = lane->ends; end < lane->ends + lane->count; end++) {
            struct dump_step *step =
                dump_step_at(&dump->processes[lane->process], call_end_issued_ns(end));
            if (step)
                step->has_calls = true;
        }
    }
    for (size_t i = 0; i < dump->process_count; i++)
        if (mark_gaps(&dump->processes[i]))
            notes_add(dump->notes,
                      "Collectives were recorded in only some steps, and the verdicts on speed are "
                      "of those. To judge the length of all steps, read the timelines alone.");
}
