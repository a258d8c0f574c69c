#include "cli/host_counters_table.h"

#include <inttypes.h>
#include <stdlib.h>

#include "analysis/counters.h"
#include "base/escape.h"
#include "base/grid.h"

#define TABLES_SHOWN 8

/* The chosen processes and then machines, from `*position` 0 on. NULL after the last. */
static const struct process *next_owner(const struct source *source,
                                        const struct selection *selection, size_t *position)
{
    while (*position < source->process_count + source->machine_count) {
        size_t at = (*position)++;
        const struct process *owner = at < source->process_count
                                          ? &source->processes[at]
                                          : &source->machines[at - source->process_count];
        if (process_has_counters(owner) && source_is_chosen(source, selection, owner))
            return owner;
    }
    return NULL;
}

static void add_total(struct grid *grid, enum measure measure, int64_t total)
{
    if (total < 0)
        grid_add(grid, "-");
    else if (measure == TOTAL_BYTES)
        grid_add(grid, "%s", bytes_label(total).text);
    else
        grid_add(grid, "%s",
                 measure == TOTAL_COUNT ? count_label(total).text : duration_label(total).text);
}

static void add_figure(struct grid *grid, enum measure measure, double value)
{
    int64_t whole = (int64_t)MIN(value + 0.5, 4e18);
    const char *per = measure == LEVEL_BYTES || measure == LEVEL_NUMBER ? "" : "/s";
    if (value < 0)
        grid_add(grid, "-");
    else if (measure == TOTAL_CPU_NS)
        grid_add(grid, "%.2f CPUs", value);
    else if (measure == TOTAL_NS || measure == LEVEL_PERCENT || measure == LEVEL_FLAG)
        grid_add(grid, "%.1f%%", value);
    else if (measure > LEVEL_SPEED)
        grid_add(grid, "%.*f%s%s", value < 100, value, measure == LEVEL_UNITLESS ? "" : " ",
                 measure_shown_unit(measure));
    else if (measure != TOTAL_COUNT && measure != LEVEL_NUMBER)
        grid_add(grid, "%s%s", bytes_label(whole).text, per);
    else if (value < 10)
        grid_add(grid, "%.2g%s", value, per);
    else
        grid_add(grid, "%s%s", count_label(whole).text, per);
}

static void add_heading(const struct process *owner, int64_t elapsed_ns, struct buffer *out)
{
    struct buffer line = {0};
    buffer_add_string(&line, "Counters of ");
    if (owner->role == ROLE_MACHINE) {
        buffer_printf(&line, "machine %s", owner->host);
    } else {
        if (owner->role == ROLE_RANK)
            buffer_printf(&line, "rank %" PRId64, owner->rank);
        else
            buffer_add_string(&line,
                              owner->role == ROLE_LOADER_WORKER ? "a loader worker" : owner->title);
        buffer_printf(&line, " (%s, pid %" PRId64 ")", owner->host, owner->id.pid);
    }
    buffer_printf(&line, " over %s", duration_label(elapsed_ns).text);
    escape_for_terminal(out, buffer_text(&line));
    buffer_add_string(out, ":\n");
    buffer_free(&line);
}

static void add_table(const struct process *owner, struct counter_summaries summaries,
                      struct buffer *out)
{
    static const char *const headings[] = {"counter", "total", "mean", "p98", "peak"};
    struct grid grid = {"lrrrr"};
    int64_t elapsed_ns = 0;
    for (size_t i = 0; i < COUNT_OF(headings); i++)
        grid_add(&grid, "%s", headings[i]);
    for (const struct counter_summary *row = summaries.items;
         row < summaries.items + summaries.count; row++) {
        enum measure measure = host_counter_measure(row->counter);
        elapsed_ns = MAX(elapsed_ns, row->elapsed_ns);
        if (row->total == 0 || (row->total < 0 && row->peak <= 0))
            continue;
        grid_add(&grid, "%s %s", host_counter_name(row->counter), row->device);
        add_total(&grid, measure, row->total);
        add_figure(&grid, measure, row->mean);
        add_figure(&grid, measure, row->p98);
        add_figure(&grid, measure, row->peak);
    }
    add_heading(owner, elapsed_ns, out);
    grid_finish(&grid, out);
}

void host_counters_as_text(struct source *source, const struct selection *selection,
                           struct buffer *out)
{
    size_t position = 0, shown = 0, left_out = 0, by_role[ROLE_COUNT] = {0};
    for (const struct process *owner; (owner = next_owner(source, selection, &position));) {
        /* Each epoch has new workers, which must not crowd out ranks and machines. */
        if (by_role[owner->role] == (owner->role == ROLE_LOADER_WORKER ? 2 : TABLES_SHOWN)) {
            left_out++;
            continue;
        }
        struct counter_summaries summaries = counters_summarise(source, selection, owner);
        if (summaries.count) {
            buffer_add_string(out, shown++ ? "\n" : "");
            by_role[owner->role]++;
            add_table(owner, summaries, out);
        }
        free(summaries.items);
    }
    if (left_out)
        buffer_printf(out, "... and %zu more processes or machines: see --rank or --json.\n",
                      left_out);
    if (shown)
        buffer_add_string(out, "Counters that stayed at 0 are left out.\n");
}

static void add_json_figure(struct json *json, const char *key, double value)
{
    if (value < 0)
        json_null(json, key);
    else
        json_thousandths(json, key, in_thousandths(value));
}

static void add_json_row(struct json *json, const struct process *owner,
                         const struct counter_summary *row)
{
    enum measure measure = host_counter_measure(row->counter);
    json_begin_object(json, NULL);
    json_string(json, "role", role_name(owner->role));
    json_optional(json, "rank", owner->rank);
    json_string(json, "host", owner->host);
    json_optional(json, "pid", owner->role == ROLE_MACHINE ? -1 : owner->id.pid);
    json_string(json, "name", host_counter_name(row->counter));
    json_string(json, "device", row->device);
    json_string(json, "unit", measure_unit(measure));
    json_optional(json, "total", row->total);
    json_integer(json, "last", row->last);
    json_integer(json, "readings", row->readings);
    json_integer(json, "elapsed_ns", row->elapsed_ns);
    json_string(json, "mean_unit", measure_shown_unit(measure));
    add_json_figure(json, "mean", row->mean);
    add_json_figure(json, "p98", row->p98);
    add_json_figure(json, "peak", row->peak);
    json_end_object(json);
}

void host_counters_as_json(struct source *source, const struct selection *selection,
                           struct json *json)
{
    json_begin_array(json, "counters");
    size_t position = 0;
    for (const struct process *owner; (owner = next_owner(source, selection, &position));) {
        struct counter_summaries summaries = counters_summarise(source, selection, owner);
        for (size_t i = 0; i < summaries.count; i++)
            add_json_row(json, owner, &summaries.items[i]);
        free(summaries.items);
    }
    json_end_array(json);
}
