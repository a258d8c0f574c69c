#include "analysis/operators.h"

#include <stdlib.h>

#include "analysis/caveats.h"
#include "analysis/operator_pieces.h"
#include "analysis/summary/summaries.h"

/* Some 25 ms of work, of which a piece reads a tenth twice. */
#define LEAST_EVENTS 500000

static int by_self_time(const void *left, const void *right, void *names)
{
    const struct operator_row *a = left, *b = right;
    if (a->side != b->side)
        return a->side < b->side ? -1 : 1;
    if (a->totals.self_ns != b->totals.self_ns)
        return a->totals.self_ns > b->totals.self_ns ? -1 : 1;
    return text_compare(table_text(names, a->name), table_text(names, b->name));
}

/* Gives how many calls outside every step it adds to those of steps. */
static int64_t add_rows(struct operator_table *table, struct operator_pass *pass)
{
    int64_t rank = pass->process->rank, stepless_calls = 0;
    size_t first = table->row_count;
    for (uint32_t i = 0; i < pass->tally_capacity; i++) {
        struct tally *tally = &pass->tallies[i];
        if ((!pass->steps.count || pass->is_imported) && !pass->selection->steps.count) {
            operator_totals_add(&tally->counted, tally->stepless);
            stepless_calls += pass->steps.count ? tally->stepless.count : 0;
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
    number_set_add_all(&table->steps, &pass->steps);
    return stepless_calls;
}

static void take_collective(void *pass, const struct event *event)
{
    collective_pass_take(pass, event);
}

static void read_whole(struct operator_pass *pass, struct collective_pass *collectives,
                       struct source *source)
{
    struct selection wanted = *pass->selection;
    wanted.skips_blocks = true;
    pass->take_collective = collectives ? take_collective : NULL;
    pass->context = collectives;
    struct cursor *cursor = source->read(source, pass->process, &wanted);
    operator_pass_read(pass, cursor, INT64_MAX);
    cursor->close(cursor);
}

static int64_t add_rank(struct operator_table *table, struct collective_totals *collectives,
                        struct operator_remarks *remarks, struct operator_pieces *pieces,
                        const struct process *process)
{
    struct operator_pass pass;
    operator_pass_init(&pass, &table->names, remarks, pieces->source, process, pieces->selection);
    struct collective_pass calls, *along = NULL;
    if (pieces->collectives == COLLECTIVES_ALONG) {
        calls = collective_pass_begin(collectives, pieces->selection, process);
        along = &calls;
    }
    if (!operator_pieces_join(pieces, &pass, along))
        read_whole(&pass, along, pieces->source);
    if (along)
        collective_pass_end(along);
    int64_t stepless_calls = add_rows(table, &pass);
    operator_pass_free(&pass);
    return stepless_calls;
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

struct work_sharing work_sharing_of(const struct source *source)
{
    return (struct work_sharing){source_workers(source), LEAST_EVENTS, 0};
}

void operator_table_make(struct operator_table *table, struct source *source,
                         const struct selection *selection)
{
    operator_table_make_with(table, NULL, source, selection, work_sharing_of(source));
}

void operator_table_make_with(struct operator_table *table, struct collective_totals *collectives,
                              struct source *source, const struct selection *selection,
                              struct work_sharing sharing)
{
    *table = (struct operator_table){0};
    struct operator_pieces pieces = {source, selection};
    if (collectives) {
        *collectives = NO_COLLECTIVES;
        pieces.collectives =
            selection_is_all_time(selection) ? COLLECTIVES_ALONG : COLLECTIVES_APART;
    }
    operator_pieces_read(&pieces, sharing);
    if (pieces.collectives == COLLECTIVES_APART &&
        !operator_pieces_join_collectives(&pieces, collectives))
        collective_totals_make(collectives, source, selection);
    struct operator_remarks remarks = {0};
    int64_t stepless_calls = 0;
    for (size_t i = 0; i < source->process_count; i++)
        if (is_chosen_rank(selection, &source->processes[i]))
            stepless_calls +=
                add_rank(table, collectives, &remarks, &pieces, &source->processes[i]);
    operator_pieces_free(&pieces);
    note_steps(source, &remarks.steps[REMARK_LOSSY], "cover", "in which events were lost");
    note_steps(source, &remarks.steps[REMARK_UNFINISHED], "cover", "which did not finish");
    note_steps(source, &remarks.steps[REMARK_PART], "cover",
               "where operators were on for part of the time");
    note_steps(source, &remarks.steps[REMARK_LEFT_OUT], "leave out",
               "where operators were on for part of the time: --steps takes them in");
    if (stepless_calls)
        notes_add(&source->notes,
                  "Operators' counts take in %s call%s or task%s outside every step: --steps "
                  "leaves them out.",
                  count_label(stepless_calls).text, plural(stepless_calls), plural(stepless_calls));
    caveats_note(source, selection);
    left_open_note(&remarks.open, &source->notes);
}

void operator_table_free(struct operator_table *table)
{
    table_free(&table->names);
    free(table->rows);
    number_set_free(&table->steps);
}
