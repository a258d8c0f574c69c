#include "analysis/speed/clues.h"

#include <stdlib.h>

#include "model/stacks.h"

/* A line is named only if it was seen this often, and accounts for this much of the excess. */
#define FEWEST_GLANCES 2
#define LEAST_SHARE 0.25
#define MAX_NAMES 65536
#define WORKERS_READ 16

/* Time by name. Zeroed is empty. */
struct scores {
    struct table names;
    struct score {
        double ns, usual_ns;
        int64_t count, id;
    } * items;
    size_t capacity;
};

struct hunt {
    const struct fault *fault;
    const struct pace *pace;
    struct clues *clues;
    struct stacks stacks;
    struct buffer name;
    struct scores spans, glances, rivals, files, functions;
    double steps, usual_steps, stopped_ns, watched_ns;
    int64_t begin_ns, end_ns, rival_end_ns;
};

static struct score *score_of(struct scores *scores, struct text name)
{
    static struct score ignored;
    if (!name.size ||
        (scores->names.count == MAX_NAMES && table_find(&scores->names, name) == TABLE_MISSING))
        return &ignored;
    uint32_t index = table_add(&scores->names, name);
    ARRAY_RESERVE(scores->items, scores->capacity, (size_t)index + 1);
    return &scores->items[index];
}

static struct score *add_score(struct scores *scores, struct text name, int64_t ns)
{
    struct score *score = score_of(scores, name);
    score->ns += (double)ns;
    score->count++;
    return score;
}

/* The one with the most time beyond its usual, which counts `usual_weight` times. */
static struct score take_highest(struct scores *scores, double usual_weight, struct buffer *name)
{
    struct score best = {0};
    for (uint32_t i = 0; i < scores->names.count; i++) {
        struct score score = scores->items[i];
        score.ns -= score.usual_ns * usual_weight;
        if (score.ns > best.ns) {
            struct text text = table_text(&scores->names, i);
            best = score;
            name->size = 0;
            buffer_add(name, text.data, text.size);
        }
    }
    table_free(&scores->names);
    free(scores->items);
    *scores = (struct scores){0};
    return best;
}

static struct text line_of(struct hunt *hunt, uint32_t stack)
{
    hunt->name.size = 0;
    stacks_where(&hunt->stacks, stack, &hunt->name);
    return buffer_text(&hunt->name);
}

/* 1 in the fault, 0 in a step without it, -1 in a step that says nothing. */
static int side_of(const struct hunt *hunt, int64_t step)
{
    const struct fault *fault = hunt->fault;
    if (fault->shape == FAULT_HOST_COST) {
        const struct part_total *total = &hunt->pace->members[fault->worst].parts[fault->part];
        return step >= total->first_step && step <= total->last_step ? 1 : -1;
    }
    size_t row = sheet_find(&hunt->pace->sheet, step);
    return row == SIZE_MAX ? -1 : fault->rows[row];
}

static bool shows_cause(enum cause cause, const struct sample *glance)
{
    switch (cause) {
    case CAUSE_DATALOADER:
        return glance->activity == ACTIVITY_LOADER;
    case CAUSE_IO:
        return glance->state == THREAD_IN_IO && glance->activity == ACTIVITY_NONE;
    case CAUSE_UNKNOWN:
        return true;
    default:
        return part_of_cause(cause) < 0 &&
               (glance->activity == ACTIVITY_NONE || glance->activity == ACTIVITY_DEVICE_WAIT);
    }
}

static void take_span(struct hunt *hunt, const struct event *event)
{
    const struct span *span = &event->span;
    int64_t ns = event->time_ns - span->begin_ns;
    bool is_loader = span->kind == SPAN_PHASE && span->phase == PHASE_LOADER;
    if ((is_loader ? ACTIVITY_LOADER : (int)span->activity) != part_of_cause(hunt->fault->cause))
        return;
    add_score(&hunt->spans, line_of(hunt, span->stack), ns);
    if (span->kind == SPAN_FUNCTION)
        add_score(&hunt->functions, span->name, ns);
    hunt->clues->collections += span->kind == SPAN_GC;
    hunt->clues->full_collections += span->kind == SPAN_GC && span->gc.generation == 2;
    hunt->clues->longest_ns = MAX(hunt->clues->longest_ns, ns);
}

static void take_rival(struct hunt *hunt, const struct event *event)
{
    const struct rival *rival = &event->rival;
    hunt->name.size = 0;
    buffer_printf(&hunt->name, "%lld (%.*s)", (long long)rival->pid, (int)rival->name.size,
                  rival->name.data);
    add_score(&hunt->rivals, buffer_text(&hunt->name), rival->cpu_ns)->id = rival->pid;
    if (rival->begin_ns != hunt->rival_end_ns)
        hunt->watched_ns += (double)(event->time_ns - rival->begin_ns);
    hunt->rival_end_ns = rival->begin_ns;
}

static void take_in_fault(struct hunt *hunt, const struct event *event)
{
    const struct system_call *call = &event->system_call;
    if (event->kind == EVENT_SPAN_END) {
        take_span(hunt, event);
    } else if (event->kind == EVENT_RIVAL) {
        take_rival(hunt, event);
    } else if (event->kind == EVENT_SYSTEM_CALL && call->activity == ACTIVITY_IO) {
        add_score(&hunt->files, call->file, event->time_ns - call->begin_ns);
        if (hunt->fault->cause == CAUSE_IO)
            add_score(&hunt->spans, line_of(hunt, call->stack), event->time_ns - call->begin_ns);
    } else if (event->kind == EVENT_SAMPLE && event->sample.kind == SAMPLE_GLANCE) {
        hunt->stopped_ns +=
            event->sample.state == THREAD_STOPPED ? (double)event->sample.weight_ns : 0;
        if (shows_cause(hunt->fault->cause, &event->sample))
            add_score(hunt->fault->cause == CAUSE_IO ? &hunt->spans : &hunt->glances,
                      line_of(hunt, event->sample.stack), event->sample.weight_ns);
    } else if (event->kind == EVENT_STEP) {
        hunt->steps++;
        hunt->begin_ns = hunt->begin_ns ? hunt->begin_ns : event->summary.begin_ns;
        hunt->end_ns = event->time_ns;
        hunt->clues->throttled_ns =
            saturating_add(hunt->clues->throttled_ns, event->summary.throttled_ns);
        hunt->clues->step_ns += event->time_ns - event->summary.begin_ns;
    }
}

static void take_as_usual(struct hunt *hunt, const struct event *event)
{
    hunt->usual_steps += event->kind == EVENT_STEP;
    if (event->kind == EVENT_SAMPLE && event->sample.kind == SAMPLE_GLANCE &&
        shows_cause(hunt->fault->cause, &event->sample))
        score_of(&hunt->glances, line_of(hunt, event->sample.stack))->usual_ns +=
            (double)event->sample.weight_ns;
}

static void take_of_culprit(struct hunt *hunt, const struct event *event)
{
    int side = side_of(hunt, event->step);
    if (side == 1)
        take_in_fault(hunt, event);
    else if (side == 0 && hunt->fault->witness == NO_MEMBER)
        take_as_usual(hunt, event);
}

static void take_of_witness(struct hunt *hunt, const struct event *event)
{
    if (side_of(hunt, event->step) == 1)
        take_as_usual(hunt, event);
}

static void take_of_worker(struct hunt *hunt, const struct event *event)
{
    bool tells = event->kind == EVENT_SAMPLE || event->kind == EVENT_SYSTEM_CALL;
    if (tells && event->time_ns >= hunt->begin_ns && event->time_ns <= hunt->end_ns)
        take_in_fault(hunt, event);
}

static void read_process(struct hunt *hunt, const struct process *process,
                         const struct selection *wanted,
                         void (*take)(struct hunt *, const struct event *))
{
    struct source *source = hunt->pace->team.source;
    struct cursor *cursor = source->read(source, process, wanted);
    for (struct event event; cursor->next(cursor, &event);) {
        if (event.kind == EVENT_FRAME)
            stacks_add(&hunt->stacks, &event.frame);
        else
            take(hunt, &event);
    }
    cursor->close(cursor);
    stacks_free(&hunt->stacks);
}

/* With workers, the rank itself only waits. */
static void read_workers(struct hunt *hunt, const struct process *rank)
{
    const struct source *source = hunt->pace->team.source;
    struct selection window = {.from_ns = hunt->begin_ns, .to_ns = hunt->end_ns};
    size_t count = 0;
    for (const struct process *at = rank + 1; at < source->processes + source->process_count &&
                                              at->rank == rank->rank && count < WORKERS_READ;
         at++) {
        if (at->role != ROLE_LOADER_WORKER ||
            !selection_overlaps(&window, at->begin_ns, at->end_ns))
            continue;
        if (!count++)
            take_highest(&hunt->glances, 0, &hunt->name);
        read_process(hunt, at, &window, take_of_worker);
    }
    hunt->clues->in_worker = count > 0;
}

static void choose_line(struct hunt *hunt)
{
    const struct fault *fault = hunt->fault;
    struct clues *clues = hunt->clues;
    double excess_ns = fault_excess(fault, MEASURE_OWN) * hunt->steps;
    struct score line = take_highest(
        &hunt->glances, hunt->usual_steps > 0 ? hunt->steps / hunt->usual_steps : 0, &clues->where);
    bool stands_out = fault->cause == CAUSE_DATALOADER || line.ns >= LEAST_SHARE * excess_ns;
    if (line.count < FEWEST_GLANCES || !stands_out) {
        clues->where.size = 0;
        clues->in_worker = false;
    }
    take_highest(&hunt->spans, 0, clues->where.size ? &hunt->name : &clues->where);
    clues->stopped = excess_ns > 0 && hunt->stopped_ns > excess_ns / 2;
}

void clues_find(struct clues *clues, const struct fault *fault, const struct pace *pace)
{
    *clues = (struct clues){.rival_pid = -1};
    /* Where a host waits for its slow device says nothing of the cause. */
    bool is_of_device = fault->cause == CAUSE_DEVICE_THROTTLE ||
                        (fault->is_on_devices && fault->shape != FAULT_STALL &&
                         (fault->cause == CAUSE_COMPUTE || fault->cause == CAUSE_PIPELINE_STAGE));
    if (fault->cause == CAUSE_NETWORK || fault->cause == CAUSE_UNEVEN_WORK || is_of_device)
        return;
    const struct team *team = &pace->team;
    struct hunt hunt = {fault, pace, clues};
    read_process(&hunt, team->ranks[fault->worst], &team->selection, take_of_culprit);
    if (fault->witness != NO_MEMBER)
        read_process(&hunt, team->ranks[fault->witness], &team->selection, take_of_witness);
    if (fault->cause == CAUSE_DATALOADER)
        read_workers(&hunt, team->ranks[fault->worst]);
    choose_line(&hunt);
    take_highest(&hunt.files, 0, &clues->file);
    take_highest(&hunt.functions, 0, &clues->function);
    struct score rival = take_highest(&hunt.rivals, 0, &clues->rival);
    if (rival.count && hunt.watched_ns > 0 && fault->cause == CAUSE_CPU_CONTENTION) {
        clues->rival_pid = rival.id;
        clues->rival_share = rival.ns / hunt.watched_ns;
    }
    buffer_free(&hunt.name);
}

void clues_free(struct clues *clues)
{
    buffer_free(&clues->where);
    buffer_free(&clues->rival);
    buffer_free(&clues->file);
    buffer_free(&clues->function);
}
