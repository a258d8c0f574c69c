#include "analysis/compare_steps.h"

#include <inttypes.h>
#include <stdlib.h>

#include "analysis/ledger.h"
#include "base/median.h"
#include "base/number_set.h"

/* Of steps with operators, and of those without. A steady one is among the first so many. */
#define MAX_CANDIDATES 256

struct candidate {
    int64_t number, allocated_bytes;
    uint32_t flags;
    bool ends_a_profile; /* stopping a profiler waits for the device */
};

struct survey {
    struct candidate *candidates;
    size_t count, capacity, count_by_detail[2];
    int64_t usual_bytes;
    struct number_set recorded, with_device_tasks;
    struct chosen_step whole;
};

static int64_t allocated_in_step(const struct ledger *ledger)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < ledger->pool_count; i++)
        if (ledger->pools[i].id.kind == POOL_TENSOR)
            bytes = saturating_add(bytes, ledger->pools[i].allocated_bytes);
    return bytes;
}

static void take_step(struct survey *survey, const struct compared_run *run, int64_t other_step,
                      const struct event *event, int64_t allocated_bytes)
{
    uint32_t flags = event->summary.flags;
    bool detailed = flags & STEP_DETAILED;
    survey->whole.flags |= flags & STEP_LOST_EVENTS;
    if (!detailed)
        survey->whole.flags &= ~(uint32_t)STEP_DETAILED;
    if (event->step == NO_STEP || event->summary.count != 1)
        return;
    if (!(flags & STEP_UNFINISHED))
        number_set_add(&survey->recorded, event->step);
    if (run->step != ANY_STEP) {
        if (event->step != run->step)
            return;
    } else if (flags & STEP_UNFINISHED || !selection_holds_step(run->selection, event) ||
               (survey->count_by_detail[detailed]++ >= MAX_CANDIDATES &&
                event->step != other_step)) {
        return;
    }
    ARRAY_RESERVE(survey->candidates, survey->capacity, survey->count + 1);
    survey->candidates[survey->count++] =
        (struct candidate){event->step, allocated_bytes, flags,
                           run->source->imported_from && event->summary.next == NO_STEP};
}

static void survey_process(struct survey *survey, const struct compared_run *run,
                           int64_t other_step, const struct process *process)
{
    *survey = (struct survey){.whole = {WHOLE_RUN, STEP_DETAILED}};
    struct ledger ledger = {0};
    struct selection everything = SELECT_EVERYTHING;
    struct cursor *cursor = run->source->read(run->source, process, &everything);
    for (struct event event; cursor->next(cursor, &event);) {
        if (event.kind == EVENT_STEP) {
            take_step(survey, run, other_step, &event, allocated_in_step(&ledger));
        } else if (event.kind == EVENT_POOL) {
            ledger_take(&ledger, &event);
            survey->whole.pools |= 1U << event.pool.id.kind;
        } else if (event.kind == EVENT_ALLOCATE) {
            survey->whole.pools |= 1U << event.allocation.pool.kind;
        } else if (event.kind == EVENT_SPAN_BEGIN) {
            survey->whole.has_operators |= event.span.kind == SPAN_OPERATOR;
        } else if (event.kind == EVENT_DEVICE_TASK) {
            survey->whole.has_device_tasks = true;
            if (step_is_plausible(event.device_task.issuing_step))
                number_set_add(&survey->with_device_tasks, event.device_task.issuing_step);
        }
    }
    cursor->close(cursor);
    ledger_free(&ledger);

    struct median median = {0};
    for (size_t i = 0; i < survey->count; i++)
        if (!(survey->candidates[i].flags & STEP_HOLDS_START_UP))
            median_add(&median, survey->candidates[i].allocated_bytes);
    survey->usual_bytes = median_value(&median);
    median_free(&median);
}

static int count_without(uint32_t flag, const struct candidate *a, const struct candidate *b)
{
    return !(a->flags & flag) + !(b->flags & flag);
}

static int fitness(const struct survey surveys[SIDE_COUNT], enum compare_by by,
                   const struct candidate *a, const struct candidate *b)
{
    /* Each counts for more than all that follow. */
    const int merits[] = {
        count_without(STEP_HOLDS_START_UP, a, b),
        by == BY_KERNEL && number_set_has(&surveys[SIDE_A].with_device_tasks, a->number) &&
            number_set_has(&surveys[SIDE_B].with_device_tasks, b->number),
        count_without(STEP_DETAILED, a, b) == 0,
        count_without(STEP_LOST_EVENTS, a, b),
        a->number == b->number,
        /* Recording operators takes time, which one side should not pay alone. */
        count_without(STEP_DETAILED, a, b) != 1,
        /* Not a step that also evaluates or saves. */
        (a->allocated_bytes == surveys[SIDE_A].usual_bytes) +
            (b->allocated_bytes == surveys[SIDE_B].usual_bytes),
        !a->ends_a_profile + !b->ends_a_profile,
    };
    int sum = 0;
    for (size_t i = 0; i < COUNT_OF(merits); i++)
        sum = sum * 3 + merits[i];
    return sum;
}

static void choose(struct chosen_step *chosen, const struct survey *survey, size_t index)
{
    const struct candidate *step = &survey->candidates[index];
    *chosen = (struct chosen_step){step->number, step->flags, survey->whole.pools,
                                   number_set_has(&survey->with_device_tasks, step->number),
                                   survey->whole.has_operators};
}

/* Of equally fit pairs the latest, which is furthest from warm-up. */
static void choose_pair(const struct survey surveys[SIDE_COUNT], enum compare_by by,
                        struct chosen_step chosen[SIDE_COUNT])
{
    const struct survey *a = &surveys[SIDE_A], *b = &surveys[SIDE_B];
    int best = -1;
    for (size_t i = a->count; i-- > 0;) {
        for (size_t j = b->count; j-- > 0;) {
            int fit = fitness(surveys, by, &a->candidates[i], &b->candidates[j]);
            if (fit > best) {
                best = fit;
                choose(&chosen[SIDE_A], a, i);
                choose(&chosen[SIDE_B], b, j);
            }
        }
    }
}

static int fail_with_recorded(const struct survey *survey, enum side side, int64_t step,
                              int64_t rank, struct error *err)
{
    struct buffer asked = {0}, list = {0};
    if (step == ANY_STEP)
        buffer_add_string(&asked, "no whole step lies in the selection");
    else
        buffer_printf(&asked, "step %" PRId64 " was not recorded", step);
    number_set_describe(&survey->recorded, "step", &list);
    error_set(err, "%s: %s; rank %" PRId64 " has %s", side_name(side), buffer_string(&asked), rank,
              buffer_string(&list));
    buffer_free(&asked);
    buffer_free(&list);
    return -1;
}

int compare_choose_steps(const struct compare_request *request,
                         const struct process *const processes[SIDE_COUNT],
                         struct chosen_step chosen[SIDE_COUNT], struct error *err)
{
    struct survey surveys[SIDE_COUNT];
    bool stepless = false;
    for (int side = 0; side < SIDE_COUNT; side++) {
        const struct compared_run *run = &request->runs[side];
        survey_process(&surveys[side], run, request->runs[!side].step, processes[side]);
        stepless |= run->step == ANY_STEP && (processes[side]->step_source == STEPS_BY_TIME ||
                                              !surveys[side].recorded.count);
    }
    int result = 0;
    for (int side = 0; side < SIDE_COUNT && result == 0; side++) {
        int64_t step = request->runs[side].step;
        if (stepless && step == ANY_STEP)
            chosen[side] = surveys[side].whole;
        else if (surveys[side].count)
            choose(&chosen[side], &surveys[side], 0);
        else
            result = fail_with_recorded(&surveys[side], side, step, processes[side]->rank, err);
    }
    if (result == 0 && !stepless)
        choose_pair(surveys, request->by, chosen);
    for (int side = 0; side < SIDE_COUNT; side++) {
        free(surveys[side].candidates);
        number_set_free(&surveys[side].recorded);
        number_set_free(&surveys[side].with_device_tasks);
    }
    return result;
}
