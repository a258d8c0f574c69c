#include "analysis/host_tables.h"

#include <stdlib.h>

#include "analysis/caveats.h"
#include "analysis/step_windows.h"
#include "model/host_counter.h"

struct pass {
    struct source *source;
    const struct selection *selection;
    const struct process *process;
    struct host_group *group;
    struct step_windows windows; /* of the rank that the process is or serves */
    struct stacks stacks;
    int64_t unended_spans;
};

/* Only ranks have steps of their own. Other processes go by when their rank ran the steps. */
static bool is_chosen(const struct pass *pass, int64_t step, int64_t begin_ns, int64_t end_ns)
{
    const struct selection *selection = pass->selection;
    if (begin_ns < selection->from_ns || end_ns > selection->to_ns)
        return false;
    if (pass->process->role == ROLE_RANK || !selection->steps.count)
        return selection_has_step(selection, step);
    return step_windows_overlap(&pass->windows, begin_ns, end_ns);
}

static void take_span(struct pass *pass, const struct event *end)
{
    const struct span *span = &end->span;
    if ((span->kind != SPAN_FUNCTION && span->kind != SPAN_GC) ||
        !is_chosen(pass, span->begin_step, span->begin_ns, end->time_ns))
        return;
    int64_t ns = MAX(end->time_ns - span->begin_ns, 0);
    pass->unended_spans += (span->flags & (SPAN_STILL_OPEN | SPAN_END_LOST)) != 0;
    if (span->kind == SPAN_GC)
        gc_table_add(&pass->group->gc, span, ns);
    else
        call_table_add(&pass->group->functions,
                       (struct timed_call){span->name, .stack = span->stack, .ns = ns, .bytes = -1,
                                           .weight = 1});
}

static void take_system_call(struct pass *pass, const struct event *event)
{
    const struct system_call *call = &event->system_call;
    if (!is_chosen(pass, event->step, call->begin_ns, event->time_ns))
        return;
    int64_t ns = MAX(event->time_ns - call->begin_ns, 0);
    call_table_add(&pass->group->system_calls,
                   (struct timed_call){call->name, call->file, call->stack,
                                       call->activity == ACTIVITY_IO, ns, call->bytes, ns});
}

static void take_step(struct pass *pass, const struct event *event)
{
    const struct step *step = &event->summary;
    struct host_group *group = pass->group;
    if (pass->process->role != ROLE_RANK)
        return;
    step_windows_add(&pass->windows, &pass->selection->steps, event);
    if (selection_holds_step(pass->selection, event) &&
        (step->flags & STEP_SCHEDULER_KNOWN || step->throttled_ns > 0))
        group->throttled_ns =
            saturating_add(MAX(group->throttled_ns, 0), MAX(step->throttled_ns, 0));
}

static void take_event(struct pass *pass, const struct event *event)
{
    struct host_group *group = pass->group;
    int64_t now_ns = event->time_ns;
    switch (event->kind) {
    case EVENT_FRAME:
        return stacks_add(&pass->stacks, &event->frame);
    case EVENT_STEP:
        return take_step(pass, event);
    case EVENT_SPAN_END:
        return take_span(pass, event);
    case EVENT_SYSTEM_CALL:
        return take_system_call(pass, event);
    case EVENT_SAMPLE:
        if (event->sample.kind == SAMPLE_CPU && is_chosen(pass, event->step, now_ns, now_ns))
            hot_functions_add(&group->hot, &event->sample);
        return;
    case EVENT_THREAD_TIME:
        if (is_chosen(pass, event->step, now_ns - MAX(event->thread_time.elapsed_ns, 0), now_ns))
            thread_table_add(&group->threads, pass->process->id.pid, event,
                             group->role == ROLE_RANK && pass->selection->steps.count);
        return;
    case EVENT_RIVAL:
        if (is_chosen(pass, event->step, event->rival.begin_ns, now_ns))
            thread_table_add_rival(&group->threads, &event->rival);
        return;
    default:
        return;
    }
}

static void read_process(struct pass *pass)
{
    struct selection wanted = *pass->selection;
    if (pass->process->role != ROLE_RANK && wanted.steps.count &&
        !step_windows_narrow(&pass->windows, &wanted))
        return;
    struct cursor *cursor = pass->source->read(pass->source, pass->process, &wanted);
    for (struct event event; cursor->next(cursor, &event);)
        take_event(pass, &event);
    cursor->close(cursor);
    call_table_end_process(&pass->group->functions, &pass->stacks);
    call_table_end_process(&pass->group->system_calls, &pass->stacks);
    hot_functions_end_process(&pass->group->hot, &pass->stacks);
    stacks_free(&pass->stacks);
}

static void join_group(struct host_tables *tables, struct pass *pass)
{
    const struct process *process = pass->process;
    bool same_rank = pass->group && pass->group->rank == process->rank;
    if (!same_rank)
        pass->windows = (struct step_windows){0};
    if (!same_rank || pass->group->role != process->role) {
        ARRAY_RESERVE(tables->groups, tables->capacity, tables->count + 1);
        pass->group = &tables->groups[tables->count++];
        *pass->group = (struct host_group){process->rank, process->role, .throttled_ns = -1};
    }
    pass->group->process_count++;
}

static void note_options(struct host_tables *tables, const struct host_options *options)
{
    tables->samples_asked |= options->sample_hz != 0;
    tables->counters_asked |= options->sources & HOST_COUNTER_SOURCES || options->device_sources;
    if (options->sources & 1U << HOST_OSRT) {
        tables->system_calls_asked = true;
        tables->call_threshold_ns = MAX(tables->call_threshold_ns, options->call_threshold_ns);
    }
}

void host_tables_make(struct host_tables *tables, struct source *source,
                      const struct selection *selection)
{
    *tables = (struct host_tables){0};
    struct pass pass = {source, selection};
    for (size_t i = 0; i < source->process_count; i++) {
        pass.process = &source->processes[i];
        if (!selection_has_rank(selection, pass.process->rank))
            continue;
        note_options(tables, &pass.process->facts.host);
        if (pass.process->role != ROLE_LAUNCHER) {
            join_group(tables, &pass);
            read_process(&pass);
        }
    }
    for (size_t i = 0; i < tables->count; i++) {
        struct host_group *group = &tables->groups[i];
        call_table_finish(&group->functions);
        call_table_finish(&group->system_calls);
        thread_table_finish(&group->threads);
        hot_functions_finish(&group->hot);
    }
    if (pass.unended_spans)
        notes_add(&source->notes,
                  "No end was recorded for %s of the calls and collections, so their times may be "
                  "too low.",
                  count_label(pass.unended_spans).text);
    caveats_note(source, selection);
}

void host_tables_free(struct host_tables *tables)
{
    for (size_t i = 0; i < tables->count; i++) {
        struct host_group *group = &tables->groups[i];
        call_table_free(&group->functions);
        call_table_free(&group->system_calls);
        thread_table_free(&group->threads);
        hot_functions_free(&group->hot);
    }
    free(tables->groups);
}
