#include "analysis/operator_pieces.h"

#include <stdlib.h>

#include "analysis/packed_operators.h"

/* More than one, as pieces and cores are not all equally quick. */
#define PIECES_PER_WORKER 4
#define CHUNK_SIZE (64 << 10)

struct operator_task {
    const struct process *process;
    struct cut after,
        last; /* a rank's first piece is after NO_STEP, and its last up to INT64_MAX */
    bool is_only_collectives;
};

/* A task leaves chunks of its collectives' events if it is not a whole rank, and then these. */
enum result_part { PART_NOTES, PART_COLLECTIVE_ROWS, PART_OPERATORS, PART_COUNT };

struct piece_reading {
    const struct operator_task *task;
    struct crew *crew;
    struct tape *tape;
    struct buffer chunk;
    struct collective_pass collectives;
};

static bool is_whole_rank(const struct operator_task *task)
{
    return task->after.step == NO_STEP && task->last.step == INT64_MAX;
}

static void tell(void *context, int64_t time_ns)
{
    const struct piece_reading *reading = context;
    int64_t begin_ns = reading->task->after.time_ns, end_ns = reading->task->last.time_ns;
    crew_tell(reading->crew, (double)(time_ns - begin_ns) / (double)MAX(end_ns - begin_ns, 1));
}

static void write_chunk(struct piece_reading *reading)
{
    size_t size = reading->chunk.size;
    tape_add(reading->tape, (struct text){(const char *)&size, sizeof size});
    tape_add(reading->tape, buffer_text(&reading->chunk));
    reading->chunk.size = 0;
}

/* Calls overlap the ends of steps freely, so a cut rank's are summed up when it is joined. */
static void take_collective(void *context, const struct event *event)
{
    struct piece_reading *reading = context;
    if (is_whole_rank(reading->task))
        return collective_pass_take(&reading->collectives, event);
    collective_event_pack(event, &reading->chunk);
    if (reading->chunk.size >= CHUNK_SIZE)
        write_chunk(reading);
}

static void read_operators(const struct operator_pieces *pieces, struct piece_reading *reading,
                           struct buffer *out)
{
    const struct operator_task *task = reading->task;
    struct table names = {0};
    struct operator_remarks remarks = {0};
    struct operator_pass pass;
    operator_pass_init(&pass, &names, &remarks, pieces->source, task->process, pieces->selection);
    pass.tell = tell;
    pass.context = reading;
    struct selection wanted = *pieces->selection;
    wanted.skips_blocks = true;
    wanted.skips_before_step = task->after.step;
    struct cursor *cursor = pieces->source->read(pieces->source, task->process, &wanted);

    struct piece_seams seams = {.has_begun = task->after.step == NO_STEP};
    if (!seams.has_begun && operator_pass_read(&pass, cursor, task->after.step)) {
        seams = (struct piece_seams){true, .begin = operator_pass_fingerprint(&pass)};
        operator_pass_begin_piece(&pass);
    }
    pass.take_collective = pieces->collectives == COLLECTIVES_ALONG ? take_collective : NULL;
    seams.has_sequel = seams.has_begun && (pass.open_step >= task->last.step ||
                                           operator_pass_read(&pass, cursor, task->last.step));
    seams.end = operator_pass_fingerprint(&pass);
    cursor->close(cursor);
    operator_pass_end_piece(&pass);
    operators_pack(&pass, seams, out);
    operator_pass_free(&pass);
    operator_remarks_free(&remarks);
    table_free(&names);
}

static int64_t do_task(void *context, size_t index, struct tape *tape, struct crew *crew)
{
    const struct operator_pieces *pieces = context;
    const struct operator_task *task = &pieces->tasks[index];
    struct source *source = pieces->source;
    struct notes earlier = source->notes;
    source->notes = (struct notes){0};
    struct buffer parts[PART_COUNT] = {0};
    struct collective_totals totals = NO_COLLECTIVES;
    struct piece_reading reading = {task, crew, tape};
    reading.collectives = collective_pass_begin(&totals, pieces->selection, task->process);
    if (task->is_only_collectives)
        collective_pass_read(&reading.collectives, source);
    else
        read_operators(pieces, &reading, &parts[PART_OPERATORS]);
    collective_pass_end(&reading.collectives);
    collective_totals_pack(&totals, &parts[PART_COLLECTIVE_ROWS]);
    collective_totals_free(&totals);
    buffer_add(&parts[PART_NOTES], source->notes.lines.bytes.data, source->notes.lines.bytes.size);
    notes_free(&source->notes);
    source->notes = earlier;

    if (reading.chunk.size)
        write_chunk(&reading);
    int64_t chunks_end = tape_size(tape);
    for (size_t i = 0; i < PART_COUNT; i++) {
        buffer_add_text(&reading.chunk, buffer_text(&parts[i]));
        buffer_free(&parts[i]);
    }
    tape_add(tape, buffer_text(&reading.chunk));
    buffer_free(&reading.chunk);
    return chunks_end;
}

/* Whether it was cut. */
static bool add_tasks(struct operator_pieces *pieces, const struct process *process, size_t most,
                      int64_t least_events, bool is_only_collectives)
{
    struct source *source = pieces->source;
    struct cut cuts[PIECES_PER_WORKER * MAX_CREW + 1] = {{NO_STEP, process->begin_ns}};
    size_t count = 1;
    if (most > 1 && source->cut)
        count += source->cut(source, process, pieces->selection, least_events, cuts + 1, most - 1);
    cuts[count] = (struct cut){INT64_MAX, process->end_ns};
    ARRAY_RESERVE(pieces->tasks, pieces->task_capacity, pieces->task_count + count);
    for (size_t i = 0; i < count; i++)
        pieces->tasks[pieces->task_count++] =
            (struct operator_task){process, cuts[i], cuts[i + 1], is_only_collectives};
    return count > 1;
}

void operator_pieces_read(struct operator_pieces *pieces, struct work_sharing sharing)
{
    const struct process *first = pieces->source->processes;
    const struct process *end = first + pieces->source->process_count;
    size_t workers = MIN(sharing.workers, MAX_CREW), ranks = 0;
    if (workers <= 1)
        return;
    for (const struct process *process = first; process < end; process++) {
        ranks += is_chosen_rank(pieces->selection, process);
        if (is_chosen_rank(pieces->selection, process) && pieces->collectives == COLLECTIVES_APART)
            add_tasks(pieces, process, 1, 0, true);
    }
    size_t most = ranks ? (PIECES_PER_WORKER * workers + ranks - 1) / ranks : 1;
    bool is_long = false;
    for (const struct process *process = first; process < end; process++)
        if (is_chosen_rank(pieces->selection, process))
            is_long |= add_tasks(pieces, process, most, sharing.least_events, false);
    if (ranks == 1 && !is_long)
        pieces->task_count = 0;
    else
        pieces->results = crew_run(&(struct crew_job){
            "Reading", pieces->task_count, workers,
            is_long ? sharing.patience_ns : CREW_PATIENCE_NS, pieces->tapes, do_task, pieces});
}

/* The parts are borrowed from `bytes`. */
static void load_result(const struct operator_pieces *pieces, size_t task, struct buffer *bytes,
                        struct text parts[PART_COUNT])
{
    const struct crew_result *result = &pieces->results[task];
    bytes->size = 0;
    tape_read(&pieces->tapes[result->tape], result->mark, (size_t)(result->end - result->mark),
              bytes);
    struct scanner in = scanner_over(buffer_text(bytes));
    for (size_t i = 0; i < PART_COUNT; i++)
        parts[i] = scan_text(&in);
}

static void add_notes(struct notes *notes, struct text packed)
{
    for (struct scanner in = scanner_over(packed); !scanner_done(&in);) {
        struct text line = scan_text(&in);
        notes_add(notes, "%.*s", (int)line.size, line.data);
    }
}

bool operator_pieces_join_collectives(struct operator_pieces *pieces,
                                      struct collective_totals *collectives)
{
    if (!pieces->task_count)
        return false;
    struct buffer bytes = {0};
    while (pieces->tasks[pieces->next_task].is_only_collectives) {
        struct text parts[PART_COUNT];
        load_result(pieces, pieces->next_task++, &bytes, parts);
        add_notes(&pieces->source->notes, parts[PART_NOTES]);
        collective_totals_add_packed(collectives, parts[PART_COLLECTIVE_ROWS]);
    }
    buffer_free(&bytes);
    return true;
}

static void replay_collectives(const struct operator_pieces *pieces, size_t task,
                               struct collective_pass *collectives)
{
    const struct crew_result *result = &pieces->results[task];
    const struct tape *tape = &pieces->tapes[result->tape];
    struct buffer chunk = {0};
    for (int64_t at = result->begin; at < result->mark;) {
        size_t size;
        chunk.size = 0;
        tape_read(tape, at, sizeof size, &chunk);
        memcpy(&size, chunk.data, sizeof size);
        chunk.size = 0;
        tape_read(tape, at + (int64_t)sizeof size, size, &chunk);
        at += (int64_t)(sizeof size + size);
        for (struct scanner in = scanner_over(buffer_text(&chunk)); !scanner_done(&in);) {
            struct event event;
            collective_event_scan(&event, &in);
            collective_pass_take(collectives, &event);
        }
    }
    buffer_free(&chunk);
}

/* How many of the tasks from `first` on make up the rank; 0 if they do not fit together. */
static size_t count_fitting(const struct operator_pieces *pieces, size_t first,
                            const struct table *names)
{
    struct piece_chain chain = {names, .last.has_sequel = true};
    struct buffer bytes = {0};
    size_t count = 0;
    for (bool fits = true; fits && chain.last.has_sequel;) {
        struct text parts[PART_COUNT];
        load_result(pieces, first + count, &bytes, parts);
        fits = piece_chain_add(&chain, parts[PART_OPERATORS]);
        count = fits ? count + 1 : 0;
    }
    table_free(&chain.new_names);
    buffer_free(&bytes);
    return count;
}

bool operator_pieces_join(struct operator_pieces *pieces, struct operator_pass *pass,
                          struct collective_pass *collectives)
{
    size_t first = pieces->next_task;
    if (first == pieces->task_count)
        return false;
    while (pieces->tasks[pieces->next_task++].last.step != INT64_MAX)
        continue;
    size_t count = count_fitting(pieces, first, pass->names);
    struct buffer bytes = {0};
    for (size_t task = first; task < first + count; task++) {
        struct text parts[PART_COUNT];
        load_result(pieces, task, &bytes, parts);
        add_notes(&pieces->source->notes, parts[PART_NOTES]);
        operators_add_packed(pass, parts[PART_OPERATORS]);
        if (pieces->collectives != COLLECTIVES_ALONG)
            continue;
        collective_totals_add_packed(collectives->totals, parts[PART_COLLECTIVE_ROWS]);
        replay_collectives(pieces, task, collectives);
    }
    buffer_free(&bytes);
    return count > 0;
}

void operator_pieces_free(struct operator_pieces *pieces)
{
    for (size_t i = 0; i < MAX_CREW; i++)
        tape_free(&pieces->tapes[i]);
    free(pieces->tasks);
    free(pieces->results);
}
