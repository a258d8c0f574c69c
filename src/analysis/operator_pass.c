#include "analysis/operator_pass.h"

#include <stdlib.h>

#include "model/tasks.h"

#define OTHER_NAMES "(other names)"
#define EVENTS_BETWEEN_TELLING 16384

static uint32_t name_index(struct table *names, struct text name)
{
    /* As torch.profiler does, or each step would have a row. */
    if (text_starts_with(name, "ProfilerStep#"))
        name = text_of("ProfilerStep*");
    uint32_t index = table_find(names, name);
    if (index != TABLE_MISSING)
        return index;
    return table_add(names, names->count < MAX_OPERATOR_NAMES ? name : text_of(OTHER_NAMES));
}

void operator_totals_add(struct operator_totals *to, struct operator_totals more)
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

struct tally *operator_pass_tally(struct operator_pass *pass, uint32_t index)
{
    ARRAY_RESERVE(pass->tallies, pass->tally_capacity, (size_t)index + 1);
    return &pass->tallies[index];
}

static ALWAYS_INLINE uint32_t find_tally(struct operator_pass *pass, enum operator_side side,
                                         struct text name, const char *kind)
{
    uint32_t *guess = table_memo_guess(&pass->memo, name);
    if (UNLIKELY(!table_has_at(pass->names, *guess, name)))
        *guess = name_index(pass->names, name);
    uint32_t index = *guess * OPERATOR_SIDE_COUNT + side;
    struct tally *tally = LIKELY(index < pass->tally_capacity) ? &pass->tallies[index]
                                                               : operator_pass_tally(pass, index);
    tally->kind = kind;
    return index;
}

static void count_in_step(struct operator_pass *pass, uint32_t index, int64_t step, int64_t time_ns,
                          struct operator_totals totals)
{
    struct tally *tally = &pass->tallies[index];
    bool of_device = index % OPERATOR_SIDE_COUNT != SIDE_HOST;
    /* The rounding of a device's deviations depends on the order of the sums. */
    pass->needs_earlier_sums |=
        pass->follows && (of_device || (step != NO_STEP && step <= pass->earlier_step));
    if (step <= pass->last_ended_step) {
        if (number_set_has(&pass->steps, step))
            operator_totals_add(&tally->counted, totals);
        else if ((of_device || pass->is_imported) && step == NO_STEP &&
                 selection_overlaps(pass->selection, time_ns, time_ns))
            operator_totals_add(&tally->stepless, totals);
        return;
    }
    pass->open_step_is_detailed |= of_device;
    pass->open_step_uses_device |= of_device;
    operator_totals_add(&tally->pending, totals);
    if (!tally->is_pending) {
        tally->is_pending = true;
        ARRAY_RESERVE(pass->pending, pass->pending_capacity, pass->pending_count + 1);
        pass->pending[pass->pending_count++] = index;
    }
}

static void take_task(struct operator_pass *pass, const struct event *event)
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

static ALWAYS_INLINE struct open_call *call_in(struct operator_pass *pass, uint32_t slot)
{
    ARRAY_RESERVE(pass->calls, pass->call_capacity, (size_t)slot + 1);
    return &pass->calls[slot];
}

static ALWAYS_INLINE struct nesting *nesting_of(struct operator_pass *pass, enum operator_side side)
{
    return side == SIDE_API ? &pass->runtime_calls : &pass->operators;
}

static ALWAYS_INLINE void begin_call(struct operator_pass *pass, const struct event *event,
                                     enum operator_side side, const char *kind)
{
    const struct span *span = &event->span;
    uint32_t tally = find_tally(pass, side, span->name, kind);
    *call_in(pass, span->slot) = (struct open_call){tally, true};
    pass->open_step_is_detailed |= span->kind == SPAN_OPERATOR;
    nesting_begin(nesting_of(pass, side), event->thread, span->slot);
}

static ALWAYS_INLINE struct operator_totals totals_of(const struct open_call *call, int64_t ns)
{
    int64_t self_ns = MAX(ns - call->children_ns, 0);
    /* One overload that only calls another is one call, as in torch.profiler's tables. */
    if (call->child_has_same_name && call->children == 1)
        return (struct operator_totals){0, self_ns, self_ns};
    return (struct operator_totals){1, ns, self_ns, ns, ns};
}

/* The host's have no spread. */
static ALWAYS_INLINE void add_to_pending(struct tally *tally, struct operator_totals totals)
{
    tally->pending.count += totals.count;
    tally->pending.total_ns = saturating_add(tally->pending.total_ns, totals.total_ns);
    tally->pending.self_ns = saturating_add(tally->pending.self_ns, totals.self_ns);
}

static void add_crossing(struct operator_pass *pass, struct crossing_call crossing)
{
    ARRAY_RESERVE(pass->crossing, pass->crossing_capacity, pass->crossing_count + 1);
    pass->crossing[pass->crossing_count++] = crossing;
}

static void count_call(struct operator_pass *pass, const struct span *span, int64_t ns)
{
    const struct open_call *call = &pass->calls[span->slot];
    if (!call->is_inherited)
        return count_in_step(pass, call->tally, span->begin_step, span->begin_ns,
                             totals_of(call, ns));
    pass->needs_earlier_sums |=
        span->begin_step > pass->earlier_step || span->kind == SPAN_DEVICE_API;
    add_crossing(pass, (struct crossing_call){span->slot, *call, span->begin_step, ns});
}

static ALWAYS_INLINE void end_call(struct operator_pass *pass, const struct event *event,
                                   enum operator_side side)
{
    const struct span *span = &event->span;
    struct open_call *call = &pass->calls[span->slot];
    int64_t ns = event->time_ns - span->begin_ns;
    struct nesting_link link = nesting_end(nesting_of(pass, side), event->thread, span->slot);
    if (link.outer != NO_SLOT) {
        struct open_call *parent = &pass->calls[link.outer];
        parent->children++;
        /* Time that it shares with a span that outlasts it will be charged by that span. */
        if (LIKELY(link.inner == NO_SLOT))
            parent->children_ns = saturating_add(parent->children_ns, ns);
        parent->child_has_same_name = parent->tally == call->tally && side != SIDE_API;
    }
    call->is_open = false;
    struct tally *tally = &pass->tallies[call->tally];
    if (UNLIKELY(side != SIDE_HOST || !tally->is_pending || call->is_inherited ||
                 span->begin_step <= pass->last_ended_step))
        return count_call(pass, span, ns);
    add_to_pending(tally, totals_of(call, ns));
}

/* Gives what begin_call() and end_call() would, in a detailed step that has not ended. */
static void take_whole(struct operator_pass *pass, const struct whole_operators *operators,
                       const char *const *kinds)
{
    uint32_t tallies[MAX_WHOLE_OPERATORS];
    for (size_t i = 0; i < operators->count; i++) {
        const struct whole_operator *item = &operators->items[i];
        tallies[i] = find_tally(pass, SIDE_HOST, *item->name, kinds[item->kind]);
    }
    uint32_t around = nesting_innermost(&pass->operators, operators->thread);
    struct open_call unused = {0}, *parent = around == NO_SLOT ? &unused : &pass->calls[around];
    for (size_t i = 0; i < operators->count; i++) {
        const struct whole_operator *item = &operators->items[i];
        struct open_call call = {.children = item->children, .children_ns = item->children_ns};
        call.child_has_same_name = i + 1 < operators->count && tallies[i + 1] == tallies[i];
        struct tally *tally = &pass->tallies[tallies[i]];
        if (LIKELY(tally->is_pending))
            add_to_pending(tally, totals_of(&call, item->ns));
        else
            count_in_step(pass, tallies[i], pass->open_step, 0, totals_of(&call, item->ns));
        if (item->is_outermost) {
            parent->children++;
            parent->children_ns = saturating_add(parent->children_ns, item->ns);
            parent->child_has_same_name = parent->tally == tallies[i];
        }
    }
}

/* Gives how many there were. */
static size_t take_shortcut(struct operator_pass *pass, struct cursor *cursor,
                            const char *const *kinds)
{
    struct whole_operators operators;
    size_t count = 0;
    for (; count < EVENTS_BETWEEN_TELLING && cursor->next_operators(cursor, &operators);
         count += operators.count)
        take_whole(pass, &operators, kinds);
    return count;
}

static void settle_pending(struct operator_pass *pass, bool counts)
{
    for (size_t i = 0; i < pass->pending_count; i++) {
        struct tally *tally = &pass->tallies[pass->pending[i]];
        if (counts)
            operator_totals_add(&tally->counted, tally->pending);
        tally->pending = (struct operator_totals){0};
        tally->is_pending = false;
    }
    pass->pending_count = 0;
    pass->open_step_is_detailed = pass->open_step_uses_device = false;
}

/* Part of a step would spoil counts per step, so it counts only if asked for, or if alone. */
static bool wants_unfinished(struct operator_pass *pass, int64_t step)
{
    if (!pass->open_step_is_detailed || !selection_has_step(pass->selection, step))
        return false;
    if (pass->selection->steps.count || pass->steps.count)
        return pass->selection->steps.count;
    pass->assumed_earlier_steps = pass->follows;
    return !pass->follows;
}

static void count_step(struct operator_pass *pass, int64_t step, uint32_t flags)
{
    pass->needs_earlier_sums |= pass->follows && step <= pass->earlier_step;
    number_set_add(&pass->steps, step);
    if (flags & STEP_LOST_EVENTS)
        number_set_add(&pass->remarks->steps[REMARK_LOSSY], step);
    if (flags & STEP_UNFINISHED)
        number_set_add(&pass->remarks->steps[REMARK_UNFINISHED], step);
}

static void end_step(struct operator_pass *pass, const struct event *event)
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
        number_set_add(&pass->remarks->steps[counts ? REMARK_PART : REMARK_LEFT_OUT], event->step);
    }
    if (counts)
        count_step(pass, event->step, flags);
    pass->last_ended_step = MAX(pass->last_ended_step, event->step);
    pass->last_ended_ns = event->time_ns;
    settle_pending(pass, counts);
}

/* Such an event may come after its step has ended. */
static bool is_from_device(const struct event *event)
{
    if (event->kind == EVENT_SPAN_BEGIN || event->kind == EVENT_SPAN_END)
        return event->span.kind == SPAN_DEVICE_API;
    return event->kind == EVENT_DEVICE_TASK ||
           (event->kind == EVENT_COLLECTIVE && collective_is_on_device(&event->collective));
}

/* A step whose end was skipped or damaged is not whole. */
static void meet_another_step(struct operator_pass *pass, const struct event *event)
{
    if (is_from_device(event) && event->step < pass->open_step)
        return;
    settle_pending(pass, false);
    pass->open_step = event->step;
    pass->last_ended_step = MAX(pass->last_ended_step, event->step - 1);
}

static void take_other(struct operator_pass *pass, const struct event *event)
{
    if (event->kind == EVENT_STEP)
        end_step(pass, event);
    else if (event->kind == EVENT_DEVICE_TASK)
        take_task(pass, event);
    else if (event->kind == EVENT_COLLECTIVE && pass->take_collective)
        pass->take_collective(pass->context, event);
}

/* Phases, waits, GC and Python functions are no calls of the framework's. */
static ALWAYS_INLINE void take_span(struct operator_pass *pass, const struct event *event,
                                    const char *const *kinds)
{
    uint32_t kind = event->span.kind;
    if (event->kind == EVENT_SPAN_BEGIN) {
        if (kind <= SPAN_RANGE)
            begin_call(pass, event, SIDE_HOST, kinds[kind]);
        else if (kind == SPAN_DEVICE_API)
            begin_call(pass, event, SIDE_API, kinds[kind]);
        return;
    }
    if (UNLIKELY(event->span.flags & SPAN_STILL_OPEN))
        left_open_take(&pass->remarks->open, pass->process, pass->selection, event);
    if (kind <= SPAN_RANGE)
        end_call(pass, event, SIDE_HOST);
    else if (kind == SPAN_DEVICE_API)
        end_call(pass, event, SIDE_API);
}

bool operator_pass_read(struct operator_pass *pass, struct cursor *cursor, int64_t last_step)
{
    const char *kinds[SPAN_KIND_COUNT];
    for (size_t i = 0; i < SPAN_KIND_COUNT; i++)
        kinds[i] = span_kind_name(i);
    size_t untold = 0;
    for (struct event event; cursor->next(cursor, &event);) {
        if (UNLIKELY(event.step != pass->open_step))
            meet_another_step(pass, &event);
        if (event.kind <= EVENT_SPAN_END)
            take_span(pass, &event, kinds);
        else
            take_other(pass, &event);
        if (event.kind == EVENT_STEP && event.step >= last_step)
            return true;
        if (cursor->next_operators && pass->open_step_is_detailed &&
            event.step == pass->open_step && event.step > pass->last_ended_step)
            untold += take_shortcut(pass, cursor, kinds);
        if (UNLIKELY(++untold >= EVENTS_BETWEEN_TELLING) && pass->tell) {
            untold = 0;
            pass->tell(pass->context, event.time_ns);
        }
    }
    return false;
}

uint64_t operator_pass_fingerprint(const struct operator_pass *pass)
{
    uint64_t hash = hash_mix(1, (uint64_t)pass->last_ended_ns);
    hash = hash_mix(hash_mix(hash, (uint64_t)pass->open_step), (uint64_t)pass->last_ended_step);
    for (size_t slot = 0; slot < pass->call_capacity; slot++) {
        const struct open_call *call = &pass->calls[slot];
        if (!call->is_open)
            continue;
        bool of_host = call->tally % OPERATOR_SIDE_COUNT == SIDE_HOST;
        uint32_t outer = nesting_outer(of_host ? &pass->operators : &pass->runtime_calls, slot);
        hash = hash_mix(hash, (uint64_t)outer << 32 | slot);
        hash =
            hash_mix(hash, text_hash(table_text(pass->names, call->tally / OPERATOR_SIDE_COUNT)));
    }
    return hash;
}

void operator_pass_begin_piece(struct operator_pass *pass)
{
    for (size_t i = 0; i < pass->tally_capacity; i++)
        pass->tallies[i] = (struct tally){0};
    for (struct open_call *call = pass->calls; call && call < pass->calls + pass->call_capacity;
         call++)
        *call = (struct open_call){call->tally, call->is_open, .is_inherited = true};
    number_set_free(&pass->steps);
    operator_remarks_free(pass->remarks);
    pass->follows = true;
    pass->earlier_step = pass->last_ended_step;
}

void operator_pass_end_piece(struct operator_pass *pass)
{
    for (uint32_t slot = 0; slot < pass->call_capacity; slot++)
        if (pass->calls[slot].is_open)
            add_crossing(pass, (struct crossing_call){slot, pass->calls[slot]});
}

void operator_pass_take_crossing(struct operator_pass *pass, struct crossing_call crossing)
{
    struct open_call *call = call_in(pass, crossing.slot), share = crossing.call;
    if (!share.is_inherited) {
        *call = share;
        return;
    }
    call->children += share.children;
    call->children_ns = saturating_add(call->children_ns, share.children_ns);
    if (share.children)
        call->child_has_same_name = share.child_has_same_name;
    if (!share.is_open && number_set_has(&pass->steps, crossing.begin_step))
        operator_totals_add(&operator_pass_tally(pass, call->tally)->counted,
                            totals_of(call, crossing.ns));
}

void operator_pass_init(struct operator_pass *pass, struct table *names,
                        struct operator_remarks *remarks, const struct source *source,
                        const struct process *process, const struct selection *selection)
{
    *pass = (struct operator_pass){names,
                                   remarks,
                                   process,
                                   selection,
                                   source->imported_from != NULL,
                                   .open_step = NO_STEP,
                                   .last_ended_step = NO_STEP};
}

void operator_pass_free(struct operator_pass *pass)
{
    free(pass->tallies);
    free(pass->pending);
    free(pass->calls);
    free(pass->crossing);
    nesting_free(&pass->operators);
    nesting_free(&pass->runtime_calls);
    number_set_free(&pass->steps);
}

void operator_remarks_free(struct operator_remarks *remarks)
{
    for (size_t i = 0; i < REMARK_COUNT; i++)
        number_set_free(&remarks->steps[i]);
    table_free(&remarks->open.names);
    number_set_free(&remarks->open.ranks);
}
