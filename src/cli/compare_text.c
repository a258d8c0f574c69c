#include <inttypes.h>
#include <stdlib.h>

#include "base/escape.h"
#include "base/grid.h"
#include "cli/compare_output.h"
#include "cli/reading.h"

/* A row's time is worth showing if it moved by this part of the whole. */
#define NOTABLE_TIME_PARTS 100

static void add_headings(struct grid *grid, const char *const *headings)
{
    for (size_t i = 0; i < strlen(grid->alignments); i++)
        grid_add(grid, "%s", headings[i]);
}

static void add_bytes_change(struct grid *grid, const struct comparison *comparison, int64_t bytes)
{
    if (comparison->has_memory[SIDE_A] && comparison->has_memory[SIDE_B])
        grid_add(grid, "%s%s", bytes > 0 ? "+" : "", bytes ? bytes_label(bytes).text : "0");
    else
        grid_add(grid, "-");
}

static void add_time_change(struct grid *grid, bool is_known, int64_t ns)
{
    if (is_known)
        grid_add(grid, "%s%s", ns < 0 ? "-" : "+", duration_label(llabs(ns)).text);
    else
        grid_add(grid, "-");
}

static void add_memory_changes(struct grid *grid, const struct comparison *comparison,
                               const struct amounts sides[SIDE_COUNT])
{
    struct amounts by = amounts_difference(sides);
    add_bytes_change(grid, comparison, by.allocated_bytes);
    add_bytes_change(grid, comparison, by.kept_bytes);
    add_bytes_change(grid, comparison, by.live_bytes);
    add_bytes_change(grid, comparison, by.peak_bytes);
}

static void write_rest(size_t count, size_t shown, struct buffer *out)
{
    if (count > shown)
        buffer_printf(out, "... and %zu more: see --top or --json.\n", count - shown);
}

static void write_sides(const struct compare_view *view, struct buffer *out)
{
    const struct comparison *comparison = view->comparison;
    struct grid grid = {"lrrrrrl"};
    add_headings(&grid, (const char *[]){"", "allocated", "kept", "live", "peak", "time", ""});
    for (int side = 0; side < SIDE_COUNT; side++) {
        const struct amounts *totals = &comparison->totals[side];
        grid_add(&grid, "%s", side_name(side));
        const int64_t bytes[] = {totals->allocated_bytes, totals->kept_bytes, totals->live_bytes,
                                 totals->peak_bytes};
        for (size_t i = 0; i < COUNT_OF(bytes); i++)
            grid_add(&grid, "%s", comparison->has_memory[side] ? bytes_label(bytes[i]).text : "-");
        int64_t ns = comparison->has_clock ? totals->ns / (int64_t)comparison->rank_count : -1;
        grid_add(&grid, "%s", duration_label(ns).text);
        grid_add_text(&grid, text_of(view->paths[side]));
    }
    grid_add(&grid, "B - A");
    add_memory_changes(&grid, comparison, comparison->totals);
    add_time_change(&grid, comparison->has_clock,
                    amounts_difference(comparison->totals).ns / (int64_t)comparison->rank_count);
    grid_add(&grid, "%s", comparison->rank_count > 1 ? "bytes of all ranks, and mean time" : "");
    grid_finish(&grid, out);
}

static void write_settings(const struct comparison *comparison, struct buffer *out)
{
    for (size_t i = 0; i < comparison->setting_count; i++) {
        const struct changed_setting *setting = &comparison->settings[i];
        buffer_add_string(out, i ? "Changed: " : "\nChanged: ");
        escape_for_terminal(out, table_text(&comparison->texts, setting->name));
        for (int side = 0; side < SIDE_COUNT; side++) {
            struct text value = table_text(&comparison->texts, setting->values[side]);
            buffer_add_string(out, side == SIDE_A ? ", from " : " to ");
            escape_for_terminal(out, value.size ? value : text_of("(none)"));
        }
        buffer_add_string(out, "\n");
    }
}

static void write_lines(const struct compare_view *view, struct buffer *out)
{
    const struct row_list *lines = &view->comparison->lines;
    if (!lines->count)
        return;
    struct grid grid = {"rrrrrl"};
    add_headings(&grid, (const char *[]){"rank", "allocated", "kept", "live", "peak", "where"});
    for (size_t i = 0; i < MIN(lines->count, view->shown); i++) {
        struct text where = table_text(&view->comparison->texts, lines->rows[i].where);
        grid_add(&grid, "%" PRId64, lines->rows[i].rank);
        add_memory_changes(&grid, view->comparison, lines->rows[i].sides);
        grid_add_text(&grid, where.size ? where : text_of("(no stack)"));
    }
    buffer_add_string(out, "\nSource lines whose memory differs\n");
    grid_finish(&grid, out);
    write_rest(lines->count, view->shown, out);
}

static void add_row(struct grid *grid, const struct comparison *comparison,
                    const struct compare_row *row)
{
    const struct table *texts = &comparison->texts;
    struct amounts by = amounts_difference(row->sides);
    grid_add(grid, "%" PRId64, row->rank);
    grid_add(grid, "%s", change_name(row->change));
    grid_add(grid, "%s", count_label(row->count).text);
    add_bytes_change(grid, comparison, by.allocated_bytes);
    add_bytes_change(grid, comparison, by.kept_bytes);
    add_time_change(grid, row->timed, by.ns);
    struct buffer name = {0};
    struct text own = table_text(texts, row->name), within = table_text(texts, row->within);
    buffer_add(&name, own.data, own.size);
    if (within.size)
        buffer_printf(&name, " in %.*s", (int)within.size, within.data);
    grid_add_text(grid, buffer_text(&name));
    buffer_free(&name);
    grid_add_text(grid, table_text(texts, row->where));
}

static void write_rows(const struct compare_view *view, const char *title,
                       const struct compare_row *const *rows, size_t count, struct buffer *out)
{
    if (!count)
        return;
    struct grid grid = {"rlrrrrll"};
    add_headings(&grid, (const char *[]){"rank", "change", "count", "allocated", "kept", "time",
                                         "name", "where"});
    for (size_t i = 0; i < MIN(count, view->shown); i++)
        add_row(&grid, view->comparison, rows[i]);
    buffer_printf(out, "\n%s\n", title);
    grid_finish(&grid, out);
    write_rest(count, view->shown, out);
}

static int64_t time_distance(const struct compare_row *row)
{
    return llabs(amounts_difference(row->sides).ns);
}

static int by_time_distance(const void *left, const void *right)
{
    int64_t a = time_distance(*(const struct compare_row *const *)left);
    int64_t b = time_distance(*(const struct compare_row *const *)right);
    return (a < b) - (a > b);
}

static void write_differences(const struct compare_view *view, struct buffer *out)
{
    const struct comparison *comparison = view->comparison;
    const struct row_list *all = &comparison->rows;
    const struct compare_row **rows = xcalloc(all->count, sizeof *rows);
    size_t count = 0;
    for (size_t i = 0; i < all->count; i++)
        if (all->rows[i].change != CHANGE_NONE)
            rows[count++] = &all->rows[i];
    if (!count)
        buffer_add_string(out, "\nNothing was inserted, removed or changed.\n");
    write_rows(view, view->in_sequence ? "Differences, in order" : "Largest differences", rows,
               count, out);
    write_lines(view, out);

    int64_t notable_ns = MAX(comparison->totals[SIDE_A].ns, comparison->totals[SIDE_B].ns) /
                         (int64_t)comparison->rank_count / NOTABLE_TIME_PARTS;
    count = 0;
    for (size_t i = 0; i < all->count; i++)
        if (time_distance(&all->rows[i]) > notable_ns)
            rows[count++] = &all->rows[i];
    qsort(rows, count, sizeof *rows, by_time_distance);
    write_rows(view, "Largest differences in time", rows, count, out);
    free(rows);
}

static void write_ranks(const struct comparison *comparison, struct buffer *out)
{
    struct grid grid = {"rrrlrrrrrrrrr"};
    add_headings(&grid,
                 (const char *[]){"rank", "A step", "B step", "by", "same", "inserted", "removed",
                                  "changed", "allocated", "kept", "live", "peak", "time"});
    for (size_t i = 0; i < comparison->rank_count; i++) {
        const struct compared_rank *rank = &comparison->ranks[i];
        grid_add(&grid, "%" PRId64, rank->rank);
        for (int side = 0; side < SIDE_COUNT; side++) {
            if (rank->steps[side] == WHOLE_RUN)
                grid_add(&grid, "all");
            else
                grid_add(&grid, "%" PRId64, rank->steps[side]);
        }
        grid_add(&grid, "%s", compare_by_name(rank->by));
        for (int change = 0; change < CHANGE_COUNT; change++)
            grid_add(&grid, "%s", count_label(rank->entries[change]).text);
        add_memory_changes(&grid, comparison, rank->totals);
        add_time_change(&grid, comparison->has_clock, amounts_difference(rank->totals).ns);
    }
    buffer_add_string(out, "\n");
    grid_finish(&grid, out);
}

void compare_write_text(const struct compare_view *view, struct buffer *out)
{
    write_sides(view, out);
    write_settings(view->comparison, out);
    write_differences(view, out);
    write_ranks(view->comparison, out);
    reading_notes_as_text(&(struct source){.notes = view->comparison->notes}, out);
}
