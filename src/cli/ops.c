#include <inttypes.h>
#include <math.h>

#include "analysis/collective_totals.h"
#include "analysis/operators.h"
#include "base/grid.h"
#include "base/units.h"
#include "cli/reading.h"

#define DEFAULT_ROWS 20

static void write_spread_json(const struct operator_totals *totals, struct json *json)
{
    json_integer(json, "min_ns", totals->min_ns);
    json_integer(json, "max_ns", totals->max_ns);
    json_integer(json, "deviation_ns",
                 llround(sqrt(totals->squared_deviations / (double)totals->count)));
}

/* `wanted` has a bit for each side. */
static void write_rows_json(const struct operator_table *table, unsigned wanted, struct json *json)
{
    static const char *const sides[OPERATOR_SIDE_COUNT] = {"host", "device", "device", "api",
                                                           "device"};
    for (size_t i = 0; i < table->row_count; i++) {
        const struct operator_row *row = &table->rows[i];
        if (!(wanted & 1U << row->side))
            continue;
        json_begin_object(json, NULL);
        json_integer(json, "rank", row->rank);
        json_string(json, "side", sides[row->side]);
        json_string(json, "kind", row->kind);
        json_text(json, "name", table_text(&table->names, row->name));
        json_integer(json, "count", row->totals.count);
        json_integer(json, "total_ns", row->totals.total_ns);
        json_integer(json, "self_ns", row->totals.self_ns);
        if (row->side != SIDE_HOST)
            write_spread_json(&row->totals, json);
        json_end_object(json);
    }
}

/* Leaves out the device's calls on the ranks in `skipped`. */
static void write_calls_json(const struct collective_totals *totals,
                             const struct number_set *skipped, struct json *json)
{
    for (size_t i = 0; i < totals->row_count; i++) {
        const struct collective_row *row = &totals->rows[i];
        if (row->on_device && number_set_has(skipped, row->rank))
            continue;
        json_begin_object(json, NULL);
        json_integer(json, "rank", row->rank);
        json_string(json, "side", row->on_device ? "device" : "host");
        json_string(json, "kind", "call");
        json_text(json, "name", table_text(&totals->texts, row->operation));
        json_text(json, "group", table_text(&totals->texts, row->group));
        json_text(json, "members", table_text(&totals->texts, row->members));
        json_integer(json, "count", row->count);
        json_integer(json, "failed", row->failed);
        json_integer(json, "unfinished", MAX(row->count - row->finished, 0));
        json_optional(json, "bytes", row->bytes);
        json_integer(json, "total_ns", row->total_ns);
        json_integer(json, "self_ns", row->total_ns);
        json_end_object(json);
    }
}

/* A call and its kernel are one collective, so a rank has rows of only one of them. */
static void write_collectives_json(const struct operator_table *table,
                                   const struct collective_totals *calls, struct json *json)
{
    struct number_set with_kernels = {0};
    for (size_t i = 0; i < table->row_count; i++)
        if (table->rows[i].side == SIDE_DEVICE_COMMUNICATION)
            number_set_add(&with_kernels, table->rows[i].rank);
    json_begin_array(json, "collectives");
    write_calls_json(calls, &with_kernels, json);
    write_rows_json(table, 1U << SIDE_DEVICE_COMMUNICATION, json);
    json_end_array(json);
    number_set_free(&with_kernels);
    json_begin_array(json, "collective_calls");
    write_calls_json(calls, &(struct number_set){0}, json);
    json_end_array(json);
}

static void write_json(const struct operator_table *table,
                       const struct collective_totals *collectives, const struct source *source,
                       struct buffer *out)
{
    struct json json = reading_begin_json(out);
    json_number_set(&json, "detailed_steps", &table->steps);
    json_begin_array(&json, "ops");
    write_rows_json(table, 1U << SIDE_HOST | 1U << SIDE_DEVICE | 1U << SIDE_API, &json);
    json_end_array(&json);
    json_begin_array(&json, "copies");
    write_rows_json(table, 1U << SIDE_DEVICE_COPY, &json);
    json_end_array(&json);
    write_collectives_json(table, collectives, &json);
    json_optional(&json, "collectives_first_step", collectives->first_step);
    json_optional(&json, "collectives_last_step", collectives->last_step);
    reading_end_json(source, &json);
}

static void write_rank(const struct operator_table *table, const struct operator_row *rows,
                       size_t count, size_t shown, struct buffer *out)
{
    static const char *const headings[] = {"self", "share", "total", "calls", "mean"};
    static const char *const titles[OPERATOR_SIDE_COUNT] = {
        "", ", on the device", ", copies and fills on the device", ", runtime calls",
        ", communication on the device"};
    bool has_spread = rows->side != SIDE_HOST;
    struct grid grid = {has_spread ? "rrrrrrrl" : "rrrrrl"};
    for (size_t i = 0; i < COUNT_OF(headings); i++)
        grid_add(&grid, "%s", headings[i]);
    if (has_spread) {
        grid_add(&grid, "min");
        grid_add(&grid, "max");
    }
    grid_add(&grid, "name");
    int64_t all_ns = 0;
    for (size_t i = 0; i < count; i++)
        all_ns = saturating_add(all_ns, rows[i].totals.self_ns);
    for (size_t i = 0; i < MIN(count, shown); i++) {
        const struct operator_totals *totals = &rows[i].totals;
        grid_add(&grid, "%s", duration_label(totals->self_ns).text);
        grid_add(&grid, "%s", share_label(totals->self_ns, all_ns).text);
        grid_add(&grid, "%s", duration_label(totals->total_ns).text);
        grid_add(&grid, "%s", count_label(totals->count).text);
        grid_add(&grid, "%s", duration_label(totals->total_ns / totals->count).text);
        if (has_spread) {
            grid_add(&grid, "%s", duration_label(totals->min_ns).text);
            grid_add(&grid, "%s", duration_label(totals->max_ns).text);
        }
        grid_add_text(&grid, table_text(&table->names, rows[i].name));
    }
    buffer_printf(out, "\nRank %" PRId64 "%s\n", rows->rank, titles[rows->side]);
    grid_finish(&grid, out);
    if (count > shown)
        buffer_printf(out, "... and %zu more: see --top or --json.\n", count - shown);
}

static void add_collective(const struct collective_totals *totals, const struct collective_row *row,
                           struct grid *grid)
{
    grid_add(grid, "%" PRId64, row->rank);
    grid_add(grid, "%s", duration_label(row->on_device && !row->timed ? -1 : row->total_ns).text);
    grid_add(grid, "%s", count_label(row->count).text);
    grid_add(grid, "%s", duration_label(row->timed ? row->total_ns / row->timed : -1).text);
    grid_add(grid, "%s", row->bytes < 0 ? "-" : bytes_label(row->bytes).text);
    grid_add_text(grid, table_text(&totals->texts, row->operation));
    grid_add_text(grid, table_text(&totals->texts, row->group));
    grid_add_text(grid, table_text(&totals->texts, row->members));
}

static void write_collectives(const struct collective_totals *totals, size_t shown,
                              struct buffer *out)
{
    static const char *const headings[] = {"rank",  "total", "calls", "mean",
                                           "bytes", "name",  "group", "members"};
    struct grid grid = {"rrrrrlll"};
    for (size_t i = 0; i < COUNT_OF(headings); i++)
        grid_add(&grid, "%s", headings[i]);
    size_t left_out = 0;
    int64_t failed = 0, unfinished = 0;
    for (size_t i = 0, place = 0; i < totals->row_count; i++, place++) {
        const struct collective_row *row = &totals->rows[i];
        if (i && row->rank != row[-1].rank)
            place = 0;
        if (place < shown)
            add_collective(totals, row, &grid);
        left_out += place >= shown;
        failed += row->failed;
        unfinished += MAX(row->count - row->finished, 0);
    }
    buffer_add_string(out, "\nCollectives, sends and receives");
    if (totals->first_step != totals->last_step)
        buffer_printf(out, " of steps %" PRId64 " to %" PRId64, totals->first_step,
                      totals->last_step);
    else if (totals->first_step != NO_STEP)
        buffer_printf(out, " of step %" PRId64, totals->first_step);
    buffer_add_string(out, ". Times include waiting for other ranks.\n");
    grid_finish(&grid, out);
    if (left_out)
        buffer_printf(out, "... and %zu more: see --top or --json.\n", left_out);
    if (failed || unfinished)
        buffer_printf(out, "Of these calls %s failed, and %s had no recorded end.\n",
                      count_label(failed).text, count_label(unfinished).text);
}

static void write_text(const struct operator_table *table,
                       const struct collective_totals *collectives, const struct source *source,
                       size_t shown, struct buffer *out)
{
    bool has_device = false;
    for (size_t i = 0; i < table->row_count; i++)
        has_device |= table->rows[i].side != SIDE_HOST;
    if (table->steps.count) {
        buffer_printf(out, "Host time of operators and ranges, %ssummed over ",
                      has_device ? "and the device work that they issued, " : "");
        number_set_describe(&table->steps, "step", out);
        buffer_add_string(out, ".\n");
    } else if (source->imported_from && table->row_count) {
        buffer_add_string(out, "Calls and tasks outside any step, summed.\n");
    } else {
        buffer_add_string(out, has_device ? "Device work outside any step.\n"
                                          : "No operators to show.\n");
    }
    for (size_t first = 0, end; first < table->row_count; first = end) {
        for (end = first; end < table->row_count &&
                          table->rows[end].rank == table->rows[first].rank &&
                          table->rows[end].side == table->rows[first].side;)
            end++;
        write_rank(table, table->rows + first, end - first, shown, out);
    }
    if (collectives->row_count)
        write_collectives(collectives, shown, out);
    reading_notes_as_text(source, out);
}

static int ops(const struct command *command, char **words)
{
    const char *as_json = NULL, *top = NULL;
    const struct option options[] = {
        {"json", 0, NULL, "print one JSON object, with every row", &as_json},
        {"top", 0, "N", "rows for each rank (default 20; 0 for all)", &top},
        {0},
    };
    struct reading reading;
    struct error err;
    reading_parse(&reading, command, words, options);
    size_t shown = reading_parse_top(command, top, DEFAULT_ROWS);
    if (reading_open(&reading, &err) < 0)
        return command_fail(&err);

    struct operator_table table;
    struct collective_totals collectives;
    struct buffer out = {0};
    operator_table_make_with(&table, &collectives, reading.source, &reading.selection,
                             work_sharing_of(reading.source));
    if (!table.steps.count && !table.row_count && !reading.source->imported_from)
        notes_add(&reading.source->notes,
                  "None of these steps was recorded with operators. 'steptrace run --level op' "
                  "records them on every step, and --steps on chosen ones.");
    if (as_json)
        write_json(&table, &collectives, reading.source, &out);
    else
        write_text(&table, &collectives, reading.source, shown, &out);
    operator_table_free(&table);
    collective_totals_free(&collectives);
    source_close(reading.source);
    return command_print(&out);
}

const struct command ops_command = {
    "ops",
    "RUN [OPTION...]",
    "Show the count and time of operators, kernels and collectives",
    "steptrace ops out\n"
    "steptrace ops out --rank 0 --steps 3 --top 0",
    ops,
    .details = "Operators are recorded on a few steps by default; 'steptrace run --steps' chooses "
               "them. RUN is a directory that 'steptrace run' wrote or is still writing, or "
               "another profiler's files.",
};
