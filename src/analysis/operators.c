#include "analysis/operators.h"

#include <stdlib.h>

#include "analysis/caveats.h"
#include "analysis/left_open.h"
#include "model/nesting.h"
#include "model/tasks.h"

/* Keeps memory bounded when every range has a name of its own. */
#define MAX_NAMES 100000
#define OTHER_NAMES "(other names)"

struct tally {
    /* Whether a step counts is known only at its end. */
    struct operator_totals counted, pending;
    struct operator_totals stepless; /* of a device or an import, outside every step */
    const char *kind;
    bool is_pending;
};

struct open_call {
    uint32_t tally;
    int64_t children, children_ns;
    bool child_has_same_name;
};

struct rank_pass {
    struct operator_table *table;
    const struct selection *selection;
    struct tally *tallies; /* by name and side */
    uint32_t *pending;
    size_t tally_capacity, pending_count, pending_capacity;
    struct nesting operators, runtime_calls; /* apart, so that neither takes from the other */
    struct open_call *calls;                 /* by slot */
    size_t call_capacity;
    struct number_set steps, *lossy_steps, *unfinished_steps, *parts_counted, *parts_left;
    int64_t last_ended_step, *stepless_calls;
    bool open_step_is_detailed, open_step_uses_device, is_imported;
};

static uint32_t name_index(struct table *names, struct text name)
{
    /* As torch.profiler does, or each step would have a row. */
    if (text_starts_with(name, "ProfilerStep#"))
        name = text_of("ProfilerStep*");
    uint32_t index = table_find(names, name);
    if (index != TABLE_MISSING)
        return index;
    return table_add(names, names->count < MAX_NAMES ? name : text_of(OTHER_NAMES));
}

static void add_totals(struct operator_totals *to, struct operator_totals more)
{
    if (more.count && to->count) {
        double before = (double)to->count, added = (double)more.count;
        double apart = (double)more.total_ns / added - (double)to->total_ns / before;
        to->squared_deviations += apart * apart * before * added / (before + added);
    }
    if (more.count) {
        to->min_ns = to->count ? MIN(to->min_ns, more.min_ns) : more.min_ns;
        to->max_ns = MAX(to->max_ns, more.max_ns);
    }
    to->squared_deviations += more.squared_deviations;
    to->count += more.count;
    to->total_ns = saturating_add(to->total_ns, more.total_ns);
    to->self_ns = saturating_add(to->self_ns, more.self_ns);
}

static uint32_t find_tally(struct rank_pass *pass, enum operator_side side, struct text name,
                           const char *kind)
{
    uint32_t index = name_index(&pass->table->names, name) * OPERATOR_SIDE_COUNT + side;
    ARRAY_RESERVE(pass->tallies, pass->tally_capacity, (size_t)index + 1);
    pass->tallies[index].kind = kind;
    return index;
}

static void count_in_step(struct rank_pass *pass, uint32_t index, int64_t step, int64_t time_ns,
                          struct operator_totals totals)
{
    struct tally *tally = &pass->tallies[index];
    bool of_device = index % OPERATOR_SIDE_COUNT != SIDE_HOST;
    if (step <= pass->last_ended_step) {
        if (number_set_has(&pass->steps, step))
            add_totals(&tally->counted, totals);
        else if ((of_device || pass->is_imported) && step == NO_STEP &&
                 selection_overlaps(pass->selection, time_ns, time_ns))
            add_totals(&tally->stepless, totals);
        return;
    }
    pass->open_step_is_detailed |= of_device;
    pass->open_step_uses_device |= of_device;
    add_totals(&tally->pending, totals);
    if (!tally->is_pending) {
        tally->is_pending = true;
        ARRAY_RESERVE(pass->pending, pass->pending_capacity, pass->pending_count + 1);
        pass->pending[pass->pending_count++] = index;
    }
}

static void take_task(struct rank_pass *pass, const struct event *event)
{
    const struct device_task *task = &event->device_task;
    if (!task_is_work(task))
        return;
    int64_t ns = event->time_ns - task->begin_ns;
    enum operator_side side = task->kind == TASK_COMMUNICATION ? SIDE_DEVICE_COMMUNICATION
                              : task->kind == TASK_KERNEL      ? SIDE_DEVICE
                                                               : SIDE_DEVICE_COPY;
    count_in_step(pass,
                  find_tally(pass, side, task->type.size ? task->type : task->name,
                             task_kind_name(task->kind)),
                  task->issuing_step, event->time_ns, (struct operator_totals){1, ns, ns, ns, ns});
}

static struct nesting *nesting_of(struct rank_pass *pass, const struct span *span)
{
    return span->kind == SPAN_DEVICE_API ? &pass->runtime_calls : &pass->operators;
}

static struct open_call *call_in(struct rank_pass *pass, uint32_t slot)
{
    ARRAY_RESERVE(pass->calls, pass->call_capacity, (size_t)slot + 1);
    return &pass->calls[slot];
}

static void begin_call(struct rank_pass *pass, const struct event *event)
{
    const struct span *span = &event->span;
    uint32_t tally = find_tally(pass, span->kind == SPAN_DEVICE_API ? SIDE_API : SIDE_HOST,
                                span->name, span_kind_name(span->kind));
    *call_in(pass, span->slot) = (struct open_call){tally};
    pass->open_step_is_detailed |= span->kind == SPAN_OPERATOR;
    nesting_begin(nesting_of(pass, span), event->thread, span->slot);
}

static void end_call(struct rank_pass *pass, const struct event *event)
{
    const struct span *span = &event->span;
    const struct open_call *call = call_in(pass, span->slot);
    int64_t ns = event->time_ns - span->begin_ns;
    struct nesting_link link = nesting_end(nesting_of(pass, span), event->thread, span->slot);
    if (link.outer != NO_SLOT) {
        struct open_call *parent = &pass->calls[link.outer];
        parent->children++;
        /* Time that it shares with a span that outlasts it will be charged by that span. */
        parent->children_ns = saturating_add(parent->children_ns, link.inner == NO_SLOT ? ns : 0);
        parent->child_has_same_name = parent->tally == call->tally && span->kind != SPAN_DEVICE_API;
    }
    struct operator_totals totals = {1, ns, MAX(ns - call->children_ns, 0), ns, ns};
    /* One overload that only calls another is one call, as in torch.profiler's tables. */
    if (call->children == 1 && call->child_has_same_name)
        totals = (struct operator_totals){0, totals.self_ns, totals.self_ns};
    count_in_step(pass, call->tally, span->begin_step, span->begin_ns, totals);
}

static void settle_pending(struct rank_pass *pass, bool counts)
{
    for (size_t i = 0; i < pass->pending_count; i++) {
        struct tally *tally = &pass->tallies[pass->pending[i]];
        if (counts)
            add_totals(&tally->counted, tally->pending);
        tally->pending = (struct operator_totals){0};
        tally->is_pending = false;
    }
    pass->pending_count = 0;
    pass->open_step_is_detailed = pass->open_step_uses_device = false;
}

/* Part of a step would spoil counts per step, so it counts only if asked for, or if alone. */
static bool wants_unfinished(const struct rank_pass *pass, int64_t step)
{
    return pass->open_step_is_detailed && selection_has_step(pass->selection, step) &&
           (pass->selection->steps.count || !pass->steps.count);
}

static void count_step(struct rank_pass *pass, int64_t step, uint32_t flags)
{
    number_set_add(&pass->steps, step);
    number_set_add(&pass->table->steps, step);
    if (flags & STEP_LOST_EVENTS)
        number_set_add(pass->lossy_steps, step);
    if (flags & STEP_UNFINISHED)
        number_set_add(pass->unfinished_steps, step);
}

static void end_step(struct rank_pass *pass, const struct event *event)
{
    uint32_t flags = event->summary.flags;
    bool is_chosen = event->step != NO_STEP && selection_holds_step(pass->selection, event);
    bool counts = is_chosen && flags & STEP_DETAILED &&
                  (!(flags & STEP_UNFINISHED) || wants_unfinished(pass, event->step));
    /* Without steps, the table holds all that the device did. */
    counts |= is_chosen && pass->open_step_uses_device && event->summary.source <= STEPS_BY_TIME;
    if (is_chosen && flags & STEP_PARTLY_DETAILED && pass->open_step_is_detailed) {
        /* Nothing makes a whole slice of time better than a part. */
        counts = event->summary.source == STEPS_BY_TIME || pass->selection->steps.count;
        number_set_add(counts ? pass->parts_counted : pass->parts_left, event->step);
    }
    if (counts)
        count_step(pass, event->step, flags);
    pass->last_ended_step = MAX(pass->last_ended_step, event->step);
    settle_pending(pass, counts);
}

/* Phases, waits, GC and Python functions are no calls of the framework's. */
static bool is_call(const struct span *span)
{
    return span->kind != SPAN_PHASE && span->kind != SPAN_WAIT && span->kind != SPAN_GC &&
           span->kind != SPAN_FUNCTION;
}

/* Such an event may come after its step has ended. */
static bool is_from_device(const struct event *event)
{
    if (event->kind == EVENT_SPAN_BEGIN || event->kind == EVENT_SPAN_END)
        return event->span.kind == SPAN_DEVICE_API;
    return event->kind == EVENT_DEVICE_TASK ||
           (event->kind == EVENT_COLLECTIVE && collective_is_on_device(&event->collective));
}

static void read_rank(struct rank_pass *pass, struct cursor *cursor, const struct process *process,
                      struct left_open *open)
{
    int64_t open_step = NO_STEP;
    for (struct event event; cursor->next(cursor, &event);) {
        left_open_take(open, process, pass->selection, &event);
        /* A step whose end was skipped or damaged is not whole. */
        if (is_from_device(&event) ? event.step > open_step : event.step != open_step) {
            settle_pending(pass, false);
            open_step = event.step;
            pass->last_ended_step = MAX(pass->last_ended_step, open_step - 1);
        }
        if (event.kind == EVENT_STEP)
            end_step(pass, &event);
        else if (event.kind == EVENT_SPAN_BEGIN && is_call(&event.span))
            begin_call(pass, &event);
        else if (event.kind == EVENT_SPAN_END && is_call(&event.span))
            end_call(pass, &event);
        else if (event.kind == EVENT_DEVICE_TASK)
            take_task(pass, &event);
    }
}

static int by_self_time(const void *left, const void *right, void *names)
{
    const struct operator_row *a = left, *b = right;
    if (a->side != b->side)
        return a->side < b->side ? -1 : 1;
    if (a->totals.self_ns != b->totals.self_ns)
        return a->totals.self_ns > b->totals.self_ns ? -1 : 1;
    return text_compare(table_text(names, a->name), table_text(names, b->name));
}

static void finish_rank(struct rank_pass *pass, int64_t rank)
{
    struct operator_table *table = pass->table;
    size_t first = table->row_count;
    for (uint32_t i = 0; i < pass->tally_capacity; i++) {
        struct tally *tally = &pass->tallies[i];
        if ((!pass->steps.count || pass->is_imported) && !pass->selection->steps.count) {
            add_totals(&tally->counted, tally->stepless);
            *pass->stepless_calls += pass->steps.count ? tally->stepless.count : 0;
        }
        ARRAY_RESERVE(table->rows, table->row_capacity, table->row_count + 1);
        if (tally->counted.count)
            table->rows[table->row_count++] =
                (struct operator_row){rank, i / OPERATOR_SIDE_COUNT, i % OPERATOR_SIDE_COUNT,
                                      tally->kind, tally->counted};
    }
    if (table->row_count > first)
        qsort_r(table->rows + first, table->row_count - first, sizeof *table->rows, by_self_time,
                &table->names);
    free(pass->tallies);
    free(pass->pending);
    free(pass->calls);
    nesting_free(&pass->operators);
    nesting_free(&pass->runtime_calls);
    number_set_free(&pass->steps);
}

static void note_steps(struct source *source, struct number_set *steps, const char *verb,
                       const char *remark)
{
    if (steps->count) {
        struct buffer list = {0};
        number_set_describe(steps, "step", &list);
        notes_add(&source->notes, "The counts %s %s, %s.", verb, buffer_string(&list), remark);
        buffer_free(&list);
    }
    number_set_free(steps);
}

void operator_table_make(struct operator_table *table, struct source *source,
                         const struct selection *selection)
{
    *table = (struct operator_table){0};
    struct number_set lossy = {0}, unfinished = {0}, parts_counted = {0}, parts_left = {0};
    struct left_open open = {0};
    int64_t stepless_calls = 0;
    for (size_t i = 0; i < source->process_count; i++) {
        const struct process *process = &source->processes[i];
        if (process->role != ROLE_RANK || !selection_has_rank(selection, process->rank))
            continue;
        struct rank_pass pass = {table,
                                 selection,
                                 .lossy_steps = &lossy,
                                 .unfinished_steps = &unfinished,
                                 .parts_counted = &parts_counted,
                                 .parts_left = &parts_left,
                                 .last_ended_step = NO_STEP,
                                 .stepless_calls = &stepless_calls,
                                 .is_imported = source->imported_from};
        struct cursor *cursor = source->read(source, process, selection);
        read_rank(&pass, cursor, process, &open);
        cursor->close(cursor);
        finish_rank(&pass, process->rank);
    }
    note_steps(source, &lossy, "cover", "in which events were lost");
    note_steps(source, &unfinished, "cover", "which did not finish");
    note_steps(source, &parts_counted, "cover", "where operators were on for part of the time");
    note_steps(source, &parts_left, "leave out",
               "where operators were on for part of the time: --steps takes them in");
    if (stepless_calls)
        notes_add(&source->notes,
                  "Operators' counts take in %s call%s or task%s outside every step: --steps "
                  "leaves them out.",
                  count_label(stepless_calls).text, plural(stepless_calls), plural(stepless_calls));
    caveats_note(source, selection);
    left_open_note(&open, &source->notes);
}

void operator_table_free(struct operator_table *table)
{
    table_free(&table->names);
    free(table->rows);
    number_set_free(&table->steps);
}
