#include "analysis/compare.h"

#include <inttypes.h>
#include <stdlib.h>

#include "analysis/caveats.h"
#include "analysis/compare_rows.h"
#include "analysis/compare_settings.h"
#include "analysis/compare_steps.h"
#include "base/number_set.h"

enum remark {
    LOST_EVENTS,
    UNFINISHED,
    START_UP,
    NO_MEMORY,
    NO_OPERATORS,
    NO_KERNELS,
    FOLDED,
    ONLY_HERE,
    /* The rest are of both sides at once. */
    WHOLE,
    ESTIMATED,
    UNEQUAL_COST,
    INEXACT,
    REMARK_COUNT
};

static const char *const remarks[] = {
    [LOST_EVENTS] = "Events were lost in what is compared, so differences may come from the loss",
    [UNFINISHED] = "The step did not finish",
    [START_UP] = "The step is the first, and holds start-up",
    [NO_MEMORY] = "No memory was recorded",
    [NO_OPERATORS] = "Without operators ('steptrace run --level op'), rows are by stack",
    [NO_KERNELS] = "Without device kernels, rows are the innermost operators",
    [FOLDED] = "The job counted small tensors together, so their lines may only seem to differ",
    [ONLY_HERE] = "Ranks that the other run lacks are left out",
    [WHOLE] = "A run has no steps, so it is compared from start to end",
    [ESTIMATED] = "Kept bytes are estimated from what each stack held before and after the step",
    [UNEQUAL_COST] = "Only one side recorded operators, and its time includes the cost of that",
    [INEXACT] = "The sequences differ too much to find their closest alignment; sums are exact",
};

struct comparer {
    struct comparison *comparison;
    const struct compare_request *request;
    struct number_set remarked[SIDE_COUNT][REMARK_COUNT]; /* ranks */
};

const char *side_name(enum side side)
{
    return side == SIDE_A ? "A" : "B";
}

const char *compare_by_name(enum compare_by by)
{
    static const char *const names[] = {"operator", "kernel", "stack"};
    return names[by];
}

const char *change_name(enum change change)
{
    static const char *const names[] = {"same", "inserted", "removed", "changed"};
    return names[change];
}

static void remark_if(struct comparer *comparer, bool holds, enum side side, enum remark remark,
                      int64_t rank)
{
    if (holds)
        number_set_add(&comparer->remarked[side][remark], rank);
}

static void remark_on_steps(struct comparer *comparer, const struct chosen_step steps[SIDE_COUNT],
                            const struct compared_rank *rank)
{
    enum compare_by asked = comparer->request->by;
    for (int side = 0; side < SIDE_COUNT; side++) {
        const struct chosen_step *step = &steps[side];
        bool detailed = step->flags & STEP_DETAILED, whole = step->number == WHOLE_RUN;
        const bool holds[REMARK_COUNT] = {
            [LOST_EVENTS] = step->flags & STEP_LOST_EVENTS,
            [UNFINISHED] = step->flags & STEP_UNFINISHED,
            [START_UP] = step->flags & STEP_HOLDS_START_UP,
            [NO_MEMORY] = !step->pools,
            [NO_OPERATORS] = !detailed && rank->by != asked &&
                             !comparer->request->runs[side].source->imported_from,
            [NO_KERNELS] = rank->by == BY_KERNEL && !step->has_device_tasks,
            [WHOLE] = whole,
            [ESTIMATED] = !detailed && !whole && step->pools,
            [UNEQUAL_COST] = detailed && !(steps[!side].flags & STEP_DETAILED),
        };
        for (int remark = 0; remark < REMARK_COUNT; remark++)
            remark_if(comparer, holds[remark], remark < WHOLE ? side : SIDE_A, remark, rank->rank);
    }
}

static int compare_rank(struct comparer *comparer, const struct process *const pair[SIDE_COUNT],
                        struct error *err)
{
    const struct compare_request *request = comparer->request;
    struct comparison *comparison = comparer->comparison;
    struct chosen_step steps[SIDE_COUNT];
    if (compare_choose_steps(request, pair, steps, err) < 0)
        return -1;
    const struct chosen_step *a = &steps[SIDE_A], *b = &steps[SIDE_B];
    bool detailed = a->flags & b->flags & STEP_DETAILED;
    bool have_tasks = a->has_device_tasks && b->has_device_tasks;
    /* msprof's files, for one, have nothing else. */
    bool only_tasks = detailed && have_tasks && !(a->has_operators && b->has_operators);
    enum compare_by by = request->by == BY_OPERATOR && only_tasks ? BY_KERNEL : request->by;
    bool with_kernels = by == BY_KERNEL && have_tasks;
    uint32_t pools = a->pools | b->pools;

    ARRAY_RESERVE(comparison->ranks, comparison->rank_capacity, comparison->rank_count + 1);
    struct compared_rank *rank = &comparison->ranks[comparison->rank_count++];
    *rank = (struct compared_rank){
        pair[SIDE_A]->rank, {a->number, b->number}, detailed || with_kernels ? by : BY_STACK};
    struct rank_pairing pairing = {comparison, rank, .in_sequence = request->in_sequence};
    for (int side = 0; side < SIDE_COUNT; side++) {
        /* Pools nest, so one kind counts: tensors, or else the first that there is. */
        struct side_reading *reading = &pairing.sides[side];
        *reading = (struct side_reading){
            steps[side].number, pools ? __builtin_ctz(pools) : POOL_TENSOR, detailed, with_kernels};
        side_read(reading, request->runs[side].source, pair[side], &comparison->texts);
        rank->totals[side] = reading->totals;
        remark_if(comparer, reading->has_folded, side, FOLDED, rank->rank);
        comparison->has_memory[side] |= steps[side].pools != 0;
        amounts_add(&comparison->totals[side], reading->totals);
    }
    compare_stacks(&pairing);
    if (rank->by != BY_STACK)
        remark_if(comparer, !compare_sequences(&pairing), SIDE_A, INEXACT, rank->rank);
    compare_settings(comparison, &pair[SIDE_A]->facts, &pair[SIDE_B]->facts);
    remark_on_steps(comparer, steps, rank);
    side_free(&pairing.sides[SIDE_A]);
    side_free(&pairing.sides[SIDE_B]);
    return 0;
}

static const struct process *find_rank(const struct source *source, int64_t rank)
{
    for (size_t i = 0; i < source->process_count; i++)
        if (source->processes[i].role == ROLE_RANK && source->processes[i].rank == rank)
            return &source->processes[i];
    return NULL;
}

static int fail_with_ranks(const struct comparer *comparer, struct error *err)
{
    struct buffer lists[SIDE_COUNT] = {0};
    for (int side = 0; side < SIDE_COUNT; side++)
        number_set_describe(&comparer->remarked[side][ONLY_HERE], "rank", &lists[side]);
    error_set(err, "no rank was recorded in both runs; A has %s, and B has %s",
              buffer_string(&lists[SIDE_A]), buffer_string(&lists[SIDE_B]));
    buffer_free(&lists[SIDE_A]);
    buffer_free(&lists[SIDE_B]);
    return -1;
}

/* Other profilers write a file for each rank, and two such files are named to be compared. */
static const struct process *lone_import(const struct compared_run *run)
{
    const struct source *source = run->source;
    bool is_lone = source->imported_from && source->process_count == 1 &&
                   selection_has_rank(run->selection, source->processes->rank);
    return is_lone ? source->processes : NULL;
}

static int compare_ranks(struct comparer *comparer, struct error *err)
{
    const struct compared_run *runs = comparer->request->runs;
    const struct process *lone[] = {lone_import(&runs[SIDE_A]), lone_import(&runs[SIDE_B])};
    if (lone[SIDE_A] && lone[SIDE_B] && lone[SIDE_A]->rank != lone[SIDE_B]->rank) {
        notes_add(&comparer->comparison->notes,
                  "Each side has one rank, so A's rank %" PRId64
                  " is compared with B's rank %" PRId64 ".",
                  lone[SIDE_A]->rank, lone[SIDE_B]->rank);
        return compare_rank(comparer, lone, err);
    }
    for (int side = 0; side < SIDE_COUNT; side++) {
        for (size_t i = 0; i < runs[side].source->process_count; i++) {
            const struct process *process = &runs[side].source->processes[i];
            if (process != find_rank(runs[side].source, process->rank) ||
                !selection_has_rank(runs[side].selection, process->rank))
                continue;
            const struct process *pair[] = {process, find_rank(runs[!side].source, process->rank)};
            remark_if(comparer, !pair[SIDE_B], side, ONLY_HERE, process->rank);
            if (side == SIDE_A && pair[SIDE_B] && compare_rank(comparer, pair, err) < 0)
                return -1;
        }
    }
    return comparer->comparison->rank_count ? 0 : fail_with_ranks(comparer, err);
}

static void note_remarks(struct comparer *comparer)
{
    for (int remark = 0; remark < REMARK_COUNT; remark++) {
        for (int side = 0; side < SIDE_COUNT; side++) {
            struct number_set *ranks = &comparer->remarked[side][remark];
            struct buffer list = {0};
            if (remark < WHOLE)
                buffer_printf(&list, "%s, ", side_name(side));
            number_set_describe(ranks, "rank", &list);
            if (ranks->count)
                notes_add(&comparer->comparison->notes, "%s (%s).", remarks[remark],
                          buffer_string(&list));
            buffer_free(&list);
            number_set_free(ranks);
        }
    }
}

/* A note that both sources have comes once, with no side. */
static void adopt_notes(struct comparison *comparison, const struct compared_run *runs)
{
    for (int side = 0; side < SIDE_COUNT; side++)
        caveats_note(runs[side].source, runs[side].selection);
    for (int side = 0; side < SIDE_COUNT; side++) {
        for (size_t i = 0; i < notes_count(&runs[side].source->notes); i++) {
            struct text line = notes_line(&runs[side].source->notes, i);
            if (table_find(&runs[!side].source->notes.lines, line) == TABLE_MISSING)
                notes_add(&comparison->notes, "%s: %.*s", side_name(side), (int)line.size,
                          line.data);
            else
                notes_add(&comparison->notes, "%.*s", (int)line.size, line.data);
        }
    }
}

int comparison_make(struct comparison *comparison, const struct compare_request *request,
                    struct error *err)
{
    *comparison = (struct comparison){.has_clock = source_has_clock(request->runs[SIDE_A].source) &&
                                                   source_has_clock(request->runs[SIDE_B].source)};
    table_add(&comparison->texts, text_of(""));
    struct comparer comparer = {comparison, request};
    int result = compare_ranks(&comparer, err);
    note_remarks(&comparer);
    adopt_notes(comparison, request->runs);

    if (!request->in_sequence)
        row_list_sort(&comparison->rows);
    struct row_list *lines = &comparison->lines;
    row_list_sort(lines);
    while (lines->count && !memory_distance(lines->rows[lines->count - 1].sides))
        lines->count--;
    return result;
}

void comparison_free(struct comparison *comparison)
{
    table_free(&comparison->texts);
    free(comparison->ranks);
    row_list_free(&comparison->rows);
    row_list_free(&comparison->lines);
    free(comparison->settings);
    notes_free(&comparison->notes);
}
