/*
 * Prints the page of a run that is too large to record in a test.
 * Usage: made_up_page steps RANKS STEPS | crowded | crowded-pair
 */
#include <stdio.h>
#include <stdlib.h>

#include "../c/support/cluster.h"
#include "export/page/pages.h"

#define WORK_NS (100 * NS_PER_MS)
#define LATE_NS (30 * NS_PER_MS)
#define SLOW_NS (70 * NS_PER_MS)
#define TRANSFER_NS (2 * NS_PER_MS)
#define CROWD 600
#define NAME_SIZE 400
#define SENTENCE_SIZE 1800
#define MARKUP "</script><img id=injected src=none>{{data}}$&<!--"

/* One rank is late throughout, and another in one step, a tenth of the way in. */
static struct {
    int64_t steps, late_rank, slow_rank, slow_step;
    char members[32];
} plan;

struct step_cursor {
    struct cursor cursor;
    int64_t rank, events;
};

static int64_t end_of(int64_t step)
{
    return CLUSTER_START_NS + step * (WORK_NS + LATE_NS + TRANSFER_NS) +
           (step >= plan.slow_step ? SLOW_NS - LATE_NS : 0);
}

/* In each step a rank issues a call and waits for it. */
static bool next_event(struct cursor *cursor, struct event *event)
{
    static const enum event_kind kinds[] = {EVENT_COLLECTIVE, EVENT_SPAN_BEGIN, EVENT_COLLECTIVE,
                                            EVENT_SPAN_END, EVENT_STEP};
    struct step_cursor *self = (struct step_cursor *)cursor;
    int64_t step = self->events / 5 + 1, place = self->events++ % 5;
    int64_t own_ns = WORK_NS + (self->rank == plan.late_rank ? LATE_NS : 0) +
                     (self->rank == plan.slow_rank && step == plan.slow_step ? SLOW_NS : 0);
    int64_t begin_ns = end_of(step - 1), ns = end_of(step) - begin_ns;
    *event = (struct event){kinds[place], 1, .time_ns = begin_ns + (place < 2 ? own_ns : ns),
                            .step = step};
    if (event->kind == EVENT_COLLECTIVE)
        event->collective = (struct collective){
            text_of("world"),       text_of(plan.members),
            text_of("all_reduce"),  .stage = place ? COLLECTIVE_FINISHED : COLLECTIVE_ISSUED,
            .call = (uint64_t)step, .sequence = step,
            .bytes = 1 << 20};
    else if (event->kind == EVENT_STEP)
        event->summary =
            (struct step){1,
                          begin_ns,
                          step + 1,
                          STEPS_BY_OPTIMIZER,
                          .phase_ns = {ns},
                          .thread = 1,
                          .activity_ns = {own_ns, [ACTIVITY_COLLECTIVE_WAIT] = ns - own_ns}};
    else
        event->span = (struct span){.kind = SPAN_WAIT,
                                    .begin_ns = begin_ns + own_ns,
                                    .begin_step = step,
                                    .activity = ACTIVITY_COLLECTIVE_WAIT};
    return step <= plan.steps;
}

static void close_cursor(struct cursor *cursor)
{
    free(cursor);
}

static struct cursor *read_steps(struct source *source, const struct process *process,
                                 const struct selection *wanted)
{
    (void)source;
    (void)wanted;
    struct step_cursor *self = xcalloc(1, sizeof *self);
    *self = (struct step_cursor){{next_event, close_cursor}, process->rank};
    return &self->cursor;
}

static struct memory_source *make_steps(int64_t ranks, int64_t steps)
{
    plan = (typeof(plan)){steps, ranks * 2 / 3, 0, steps / 10};
    snprintf(plan.members, sizeof plan.members, "0-%d", (int)ranks - 1);
    struct memory_source *memory = memory_source_new();
    memory->attempt = (struct attempt){end_of(0), end_of(steps), .ended = true};
    for (int64_t rank = 0; rank < ranks; rank++) {
        struct process *process = memory_source_process(memory, ROLE_RANK, rank, 100 + rank);
        process->step_source = STEPS_BY_OPTIMIZER;
        process->begin_ns = end_of(0);
        process->end_ns = end_of(steps);
        process->ended = true;
        STRING_COPY(process->device, "cpu");
    }
    memory->source.read = read_steps;
    return memory;
}

/* Most of its bytes take six in a page. It lasts as long as the program. */
static struct text odd_text(int number, size_t size)
{
    static char texts[2 * CROWD][SENTENCE_SIZE];
    char *text = texts[number];
    if (!*text) {
        memset(text, number % 2 ? '<' : '\1', sizeof *texts);
        text[snprintf(text, sizeof *texts, MARKUP "%d", number)] = '<';
    }
    return (struct text){text, size};
}

static struct text odd_name(int number)
{
    return odd_text(number, NAME_SIZE);
}

static void add_odd_note(struct notes *notes, int number)
{
    notes_add(notes, "%.*s", SENTENCE_SIZE, odd_text(number, SENTENCE_SIZE).data);
}

static struct frame odd_frame(int number)
{
    return (struct frame){(uint32_t)number + 1, number % 60 ? (uint32_t)number : NO_STACK, 1,
                          .function = odd_name(number), .file = odd_name(number)};
}

static void add_odd_work(struct memory_source *memory, int64_t ns, int number, int64_t step)
{
    for (int kind = 0; kind < 2; kind++)
        memory_source_span(memory, ns + kind, ns + kind + 1,
                           (struct span){.kind = kind ? SPAN_DEVICE_API : SPAN_OPERATOR,
                                         .name = odd_name(number)});
    struct site_id site = {.stack = (uint32_t)number % CROWD + 1};
    int64_t bytes = step * 4096;
    memory_source_add(memory, EVENT_SITE, ns + 2)->site =
        (struct site){site, 4096, 1, bytes, step, bytes};
}

/* Of the names from `first` on. Every stack leaks. */
static void add_crowded_rank(struct memory_source *memory, int64_t rank, int first)
{
    struct process *process = memory_source_process(memory, ROLE_RANK, rank, 99);
    process->step_source = STEPS_BY_OPTIMIZER;
    process->facts.host.sample_hz = 99;
    int64_t ns = CLUSTER_START_NS;
    for (int i = 0; i < CROWD; i++) {
        struct frame frame = odd_frame(i);
        frame.function = odd_name(first + i);
        memory_source_add(memory, EVENT_FRAME, ns)->frame = frame;
        memory_source_add(memory, EVENT_SAMPLE, ns)->sample =
            (struct sample){frame.stack, SAMPLE_CPU, .weight_ns = NS_PER_MS};
    }
    for (int64_t step = 1; step <= 12; step++, ns += WORK_NS) {
        for (int i = 0; i < CROWD; i++)
            add_odd_work(memory, ns + 3LL * i, first + i, step);
        int64_t bytes = step * 4096 * CROWD;
        memory_source_add(memory, EVENT_POOL, ns + WORK_NS)->pool =
            (struct pool_totals){{{0}}, 4096LL * CROWD, bytes, step * CROWD, bytes, -1};
        memory_source_step(memory, ns, ns + WORK_NS)->summary.flags = STEP_DETAILED;
    }
    for (int i = 0; i < CROWD; i++)
        add_odd_note(&memory->source.notes, first + i);
}

static void add_hangs(struct findings *findings, const struct process *process)
{
    for (int i = 0; i < 40; i++) {
        struct finding *finding =
            findings_add(findings, FINDING_HANG, count_label(i).text, process, 1);
        buffer_add(&finding->claim, odd_text(i, SENTENCE_SIZE).data, SENTENCE_SIZE);
        for (int line = 0; line < 4; line++)
            add_odd_note(&finding->evidence, line);
        for (int frame = 0; frame < 60; frame++)
            stacks_add(&finding->stacks, (struct frame[]){odd_frame(frame)});
        finding->group_count = 3;
        finding->groups = xcalloc(finding->group_count, sizeof *finding->groups);
        for (size_t group = 0; group < finding->group_count; group++)
            finding->groups[group] =
                (struct stack_group){.leads = true, .matters = true, .stack = 60};
    }
}

static void write_report(struct memory_source *memory, bool hangs, struct output *out)
{
    const struct selection everything = SELECT_EVERYTHING;
    struct overview overview;
    overview_make(&overview, &memory->source, &everything);
    if (hangs)
        add_hangs(&overview.findings, memory->source.processes);
    report_page_write(&(struct run_part){"made-up", &memory->source, &everything}, &overview, out);
    overview_free(&overview);
    source_close(&memory->source);
}

static int write_crowded_pair(struct output *out, struct error *err)
{
    const struct selection everything = SELECT_EVERYTHING;
    struct compare_request request = {0};
    for (int side = 0; side < SIDE_COUNT; side++) {
        struct memory_source *memory = memory_source_new();
        add_crowded_rank(memory, 0, side * CROWD / 2);
        request.runs[side] = (struct compared_run){&memory->source, &everything, ANY_STEP};
    }
    struct comparison comparison;
    int result = comparison_make(&comparison, &request, err);
    if (result == 0)
        comparison_page_write(&comparison, &request, (const char *[]){"a", "b"}, out);
    comparison_free(&comparison);
    for (int side = 0; side < SIDE_COUNT; side++)
        source_close(request.runs[side].source);
    return result;
}

static int write_page(int count, char **words, struct output *out, struct error *err)
{
    if (count == 4 && strcmp(words[1], "steps") == 0) {
        write_report(make_steps(number_parse(words[2]), number_parse(words[3])), false, out);
    } else if (count == 2 && strcmp(words[1], "crowded") == 0) {
        struct memory_source *memory = memory_source_new();
        add_crowded_rank(memory, 0, 0);
        write_report(memory, true, out);
    } else if (count == 2 && strcmp(words[1], "crowded-pair") == 0) {
        return write_crowded_pair(out, err);
    } else {
        return error_set(err, "unknown arguments");
    }
    return 0;
}

int main(int count, char **words)
{
    struct output out;
    struct error err;
    bool failed = output_open(&out, "-", &err) < 0 || write_page(count, words, &out, &err) < 0 ||
                  output_commit(&out, &err) < 0;
    if (failed)
        fprintf(stderr, "%s\n", err.message);
    output_close(&out);
    return failed;
}
