#include "export/sqlite/sqlite.h"

#include <inttypes.h>
#include <stdlib.h>

#include "analysis/caveats.h"
#include "analysis/memory_survey.h"
#include "analysis/ranks/aligned.h"
#include "export/sqlite/event_rows.h"
#include "export/sqlite/memory_rows.h"
#include "export/sqlite/total_rows.h"

#define FROM_OVERVIEW (SQL_BIT(SQL_RANKS) | SQL_BIT(SQL_FINDINGS) | SQL_BIT(SQL_FINDING_RANKS))
#define FROM_MEMORY_SURVEY (SQL_BIT(SQL_MEMORY_POOLS) | SQL_BIT(SQL_MEMORY_SITES))
#define WITHOUT_TIMES                                                                    \
    (FROM_OVERVIEW | FROM_MEMORY_SURVEY | SQL_BIT(SQL_OPERATORS) | SQL_BIT(SQL_STACKS) | \
     SQL_BIT(SQL_THREADS))

static void describe_list(const char *option, const struct number_list *list, struct buffer *out)
{
    for (size_t i = 0; i < list->count; i++) {
        struct number_range range = list->ranges[i];
        buffer_printf(out, "%s%" PRId64, i ? "," : option, range.first);
        if (range.last > range.first)
            buffer_add_string(out, "-");
        if (range.last > range.first && range.last < NUMBER_MAX)
            buffer_add_decimal(out, range.last);
    }
}

static double seconds_in(const struct filling *filling, int64_t ns)
{
    return (double)(ns - source_attempt(filling->source)->begin_ns) / (double)NS_PER_SECOND;
}

static void cell_selection(struct filling *filling)
{
    const struct selection *selection = filling->selection;
    struct buffer words = {0};
    describe_list(" --rank ", &selection->ranks, &words);
    describe_list(" --steps ", &selection->steps, &words);
    if (selection->from_ns != INT64_MIN)
        buffer_printf(&words, " --from %.12g", seconds_in(filling, selection->from_ns));
    if (selection->to_ns != INT64_MAX)
        buffer_printf(&words, " --to %.12g", seconds_in(filling, selection->to_ns));
    cell_string(filling, words.size ? buffer_string(&words) + 1 : NULL);
    buffer_free(&words);
}

static void write_run(struct filling *filling, const struct run_part *run)
{
    const struct source *source = run->source;
    const struct attempt *attempt = source_attempt(source);
    if (!row_begin(filling, SQL_RUN))
        return;
    cell_integer(filling, SCHEMA_VERSION);
    cell_string(filling, STEPTRACE_VERSION);
    cell_string(filling, run->name);
    cell_string(filling, source->imported_from);
    cell_integer(filling, (int64_t)source->attempt + 1);
    cell_integer(filling, (int64_t)source->attempt_count);
    cell_optional(filling, source_has_clock(source) ? attempt->begin_ns : -1);
    cell_optional(filling, source_has_clock(source) ? attempt->end_ns - attempt->begin_ns : -1);
    cell_integer(filling, attempt->ended);
    cell_optional(filling, attempt->exit_code);
    cell_optional(filling, attempt->exit_signal);
    cell_integer(filling, run->is_redacted);
    cell_selection(filling);
    row_end(filling);
}

static void write_process(struct filling *filling)
{
    const struct process *process = filling->process;
    if (!row_begin_owned(filling, SQL_PROCESSES))
        return;
    bool is_machine = process->role == ROLE_MACHINE;
    cell_string(filling, role_name(process->role));
    cell_optional(filling, process->facts.worker);
    cell_string(filling, process->host);
    cell_optional(filling, is_machine || !process->id.pid ? -1 : process->id.pid);
    cell_string(filling, process->title);
    cell_string(filling, process->command);
    cell_string(filling, process->facts.job);
    cell_string(filling, process->device);
    cell_string(filling, process->facts.framework);
    cell_string(filling, is_machine ? NULL : level_name(process->facts.level));
    cells_interval(filling, process->begin_ns, process->end_ns);
    cell_integer(filling, process->ended != 0);
    cell_optional(filling, process->exit_code);
    cell_optional(filling, process->exit_signal);
    cell_string(filling, process->ending.exception);
    cell_integer(filling, process->lost_events);
    cell_optional(filling, process->aged.detail_ns ? process->aged.detail_step : -1);
    cell_optional(filling, process->aged.summed_ns ? process->aged.summed_step : -1);
    row_end(filling);
}

/* One that serves a rank counts no steps, and goes by the times of its rank's. */
static void find_steps_of_rank(struct filling *filling, const struct process *rank)
{
    struct cursor *cursor = filling->source->read(filling->source, rank, filling->selection);
    for (struct event event; cursor->next(cursor, &event);)
        if (event.kind == EVENT_STEP)
            step_windows_add(&filling->rank_steps, &filling->selection->steps, &event);
    cursor->close(cursor);
}

static void write_processes(struct filling *filling)
{
    const struct source *source = filling->source;
    const struct process *rank = NULL; /* until its steps have been found */
    for (size_t i = 0; i < source->process_count; i++) {
        const struct process *process = filling->process = &source->processes[i];
        if (!selection_has_rank(filling->selection, process->rank))
            continue;
        if (process->role == ROLE_RANK || process->rank < 0) {
            filling->rank_steps = (struct step_windows){0};
            rank = process->role == ROLE_RANK ? process : NULL;
        } else if (rank && filling->selection->steps.count) {
            find_steps_of_rank(filling, rank);
            rank = NULL;
        }
        write_process(filling);
        event_rows_write(filling);
        event_rows_write_host_counters(filling);
    }
    for (size_t i = 0; i < source->machine_count; i++) {
        filling->process = &source->machines[i];
        if (!source_is_chosen(source, filling->selection, filling->process))
            continue;
        write_process(filling);
        event_rows_write_host_counters(filling);
    }
}

static void write_notes(struct filling *filling)
{
    const struct notes *notes = &filling->source->notes;
    caveats_note(filling->source, filling->selection);
    for (size_t i = 0; i < notes_count(notes) && row_begin(filling, SQL_NOTES); i++) {
        cell_text(filling, notes_line(notes, i));
        row_end(filling);
    }
}

void sqlite_fill(struct database *database, const struct run_part *run, uint32_t wanted)
{
    struct filling filling = {database, run->source, run->selection, wanted};
    char *header = xasprintf("PRAGMA application_id=%d; PRAGMA user_version=%d",
                             SCHEMA_APPLICATION_ID, SCHEMA_VERSION);
    database_execute(database, header);
    free(header);
    for (size_t i = 0; i < SQL_TABLE_COUNT; i++) {
        struct database_table *table =
            database_add_table(database, sql_schema[i].name, sql_schema[i].columns);
        filling.tables[i] = wanted & SQL_BIT(i) ? table : NULL;
    }
    /* These go first, as `ops`, `memory` and `report` also start before the clocks are aligned. */
    if (wanted & (SQL_BIT(SQL_OPERATORS) | SQL_BIT(SQL_NOTES)))
        total_rows_write_operators(&filling);
    if (wanted & FROM_MEMORY_SURVEY) {
        struct findings findings = {0};
        memory_survey(run->source, run->selection, &findings, memory_rows_of_totals, &filling);
        findings_free(&findings);
    }
    if (wanted & (FROM_OVERVIEW | SQL_BIT(SQL_NOTES)))
        total_rows_write_overview(&filling);
    if (wanted & ~WITHOUT_TIMES)
        source_align(run->source);
    write_run(&filling, run);
    write_processes(&filling);
    write_notes(&filling);
    buffer_free(&filling.scratch);
}

int sqlite_write(const struct export_request *request, const char *path, struct error *err)
{
    struct database *database = database_open(path, err);
    if (!database)
        return -1;
    sqlite_fill(database, &request->run, SQL_EVERY_TABLE);
    int result = database_commit(database, err);
    database_close(database);
    return result;
}
