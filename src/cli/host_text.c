#include <inttypes.h>

#include "base/grid.h"
#include "cli/host_output.h"

struct page {
    struct buffer *out;
    const struct host_group *group;
    size_t shown;
};

static void name_group(const struct host_group *group, struct buffer *out)
{
    if (group->role != ROLE_RANK)
        buffer_printf(out, "%zu %s%s %s", group->process_count,
                      group->role == ROLE_LOADER_WORKER ? "loader worker" : "helper",
                      plural((int64_t)group->process_count),
                      group->rank < 0 ? "of no rank" : "of ");
    if (group->rank >= 0)
        buffer_printf(out, "rank %" PRId64, group->rank);
}

/* `headings` ends with NULL. */
static struct grid begin_table(const struct page *page, const char *title, const char *alignments,
                               const char *const *headings)
{
    buffer_printf(page->out, "%s, ", title);
    name_group(page->group, page->out);
    buffer_add_string(page->out, ":\n");
    struct grid grid = {alignments};
    for (; *headings; headings++)
        grid_add(&grid, "%s", *headings);
    return grid;
}

static void end_table(const struct page *page, struct grid *grid, size_t count)
{
    grid_finish(grid, page->out);
    if (count > page->shown)
        buffer_printf(page->out, "... and %s more: see --top or --json.\n",
                      count_label((int64_t)(count - page->shown)).text);
    buffer_add_string(page->out, "\n");
}

static void add_duration(struct grid *grid, int64_t ns)
{
    grid_add(grid, "%s", duration_label(ns).text);
}

static void add_count(struct grid *grid, int64_t count)
{
    grid_add(grid, "%s", count < 0 ? "-" : count_label(count).text);
}

static void add_id(struct grid *grid, int64_t id)
{
    if (id < 0)
        grid_add(grid, "-");
    else
        grid_add(grid, "%" PRId64, id);
}

static void add_call_times(struct grid *grid, const struct call_row *row)
{
    add_duration(grid, row->total_ns);
    add_count(grid, row->count);
    add_duration(grid, row->total_ns / row->count);
    add_duration(grid, row->max_ns);
}

static void write_functions(const struct page *page)
{
    static const char *const headings[] = {
        "total", "calls", "mean", "max", "function", "mostly called from", NULL};
    const struct call_table *table = &page->group->functions;
    if (!table->count)
        return;
    struct grid grid = begin_table(page, "Python functions", "rrrrll", headings);
    for (size_t i = 0; i < MIN(table->count, page->shown); i++) {
        add_call_times(&grid, &table->rows[i]);
        grid_add_text(&grid, table->rows[i].name);
        grid_add_text(&grid, table->rows[i].where);
    }
    end_table(page, &grid, table->count);
}

static void write_gc(const struct page *page)
{
    static const char *const headings[] = {"generation", "total",         "pauses", "max",
                                           "collected",  "uncollectable", NULL};
    if (!page->group->gc.count)
        return;
    struct grid grid = begin_table(page, "Garbage collection", "rrrrrr", headings);
    for (int generation = 0; generation <= GC_GENERATIONS; generation++) {
        const struct gc_row *row = &page->group->gc.rows[generation];
        if (!row->count)
            continue;
        add_id(&grid, generation < GC_GENERATIONS ? generation : -1);
        add_duration(&grid, row->total_ns);
        add_count(&grid, row->count);
        add_duration(&grid, row->max_ns);
        add_count(&grid, row->collected);
        add_count(&grid, row->uncollectable);
    }
    end_table(page, &grid, 0);
}

static void write_thread_times(const struct page *page)
{
    static const char *const headings[] = {
        "on CPU", "waiting for a CPU", "blocked", "minor faults", "major faults", "thread", "name",
        NULL};
    const struct thread_table *table = &page->group->threads;
    struct grid grid = begin_table(page, "Threads", "rrrrrrl", headings);
    for (size_t i = 0; i < MIN(table->count, page->shown); i++) {
        const struct thread_row *row = &table->rows[i];
        add_duration(&grid, row->time.on_cpu_ns);
        add_duration(&grid, row->time.waiting_ns);
        add_duration(&grid, thread_blocked_ns(&row->time));
        add_count(&grid, row->time.minor_faults);
        add_count(&grid, row->time.major_faults);
        add_id(&grid, row->thread);
        grid_add(&grid, "%s", row->name);
    }
    end_table(page, &grid, table->count);
}

static void write_rivals(const struct page *page)
{
    static const char *const headings[] = {"CPU time", "pid", "name", NULL};
    const struct thread_table *table = &page->group->threads;
    struct grid grid = begin_table(page, "Who had the CPUs while it waited", "rrl", headings);
    for (size_t i = 0; i < MIN(table->rival_count, page->shown); i++) {
        add_duration(&grid, table->rivals[i].cpu_ns);
        add_id(&grid, table->rivals[i].pid);
        grid_add(&grid, "%s", table->rivals[i].name);
    }
    end_table(page, &grid, table->rival_count);
}

static void write_threads(const struct page *page)
{
    const struct host_group *group = page->group;
    if (group->threads.count)
        write_thread_times(page);
    if (group->throttled_ns > 0)
        buffer_printf(page->out, "The cgroup of rank %" PRId64 " was out of CPU quota for %s.\n\n",
                      group->rank, duration_label(group->throttled_ns).text);
    if (group->threads.rival_count)
        write_rivals(page);
}

static void write_hot_functions(const struct page *page)
{
    static const char *const headings[] = {"self", "share", "total", "function", "file", NULL};
    const struct hot_functions *hot = &page->group->hot;
    if (!hot->count)
        return;
    buffer_printf(page->out, "Hottest functions in %s CPU ", count_label(hot->samples).text);
    struct grid grid =
        begin_table(page, hot->samples == 1 ? "sample" : "samples", "rrrll", headings);
    for (size_t i = 0; i < MIN(hot->count, page->shown); i++) {
        const struct hot_function *row = &hot->rows[i];
        add_duration(&grid, row->self_ns);
        grid_add(&grid, "%s", share_label(row->self_ns, hot->sampled_ns).text);
        add_duration(&grid, row->total_ns);
        grid_add_text(&grid, row->name);
        grid_add_text(&grid, row->file);
    }
    end_table(page, &grid, hot->count);
}

static void write_calls(const struct page *page, const char *title, bool is_io)
{
    static const char *const headings[] = {"total", "calls", "mean", "max",         "min",
                                           "bytes", "call",  "file", "mostly from", NULL};
    const struct call_table *table = &page->group->system_calls;
    struct grid grid;
    size_t count = 0;
    for (size_t i = 0; i < table->count; i++) {
        const struct call_row *row = &table->rows[i];
        if (row->is_io != is_io || count++ >= page->shown)
            continue;
        if (count == 1)
            grid = begin_table(page, title, "rrrrrrlll", headings);
        add_call_times(&grid, row);
        add_duration(&grid, row->min_ns);
        grid_add(&grid, "%s", row->bytes < 0 ? "-" : bytes_label(row->bytes).text);
        grid_add_text(&grid, row->name);
        grid_add_text(&grid, row->file);
        grid_add_text(&grid, row->where);
    }
    if (count)
        end_table(page, &grid, count);
}

/* Apart, or the waits of idle threads would crowd out the files. */
static void write_system_calls(const struct page *page)
{
    write_calls(page, "Slow file I/O", true);
    write_calls(page, "Other blocking calls", false);
}

/* False if no group had anything. */
static bool write_section(const struct host_tables *tables, struct page page,
                          void (*write)(const struct page *page))
{
    size_t before = page.out->size;
    for (size_t i = 0; i < tables->count; i++) {
        page.group = &tables->groups[i];
        write(&page);
    }
    return page.out->size > before;
}

static void explain_system_calls(const struct host_tables *tables, bool has_calls,
                                 struct buffer *out)
{
    struct label threshold = duration_label(tables->call_threshold_ns);
    if (tables->system_calls_asked && has_calls)
        buffer_printf(out,
                      "Only libc calls that took %s or more are counted. Their time includes any "
                      "wait for a CPU.\n\n",
                      threshold.text);
    else if (tables->system_calls_asked)
        buffer_printf(out,
                      "Blocking calls: none recorded of %s or more. 'steptrace run "
                      "--osrt-threshold MS' sets that limit.\n\n",
                      threshold.text);
    else if (!has_calls)
        buffer_add_string(
            out,
            "Blocking calls: none recorded. 'steptrace run --host-sys osrt' records them.\n\n");
}

void host_tables_as_text(const struct host_tables *tables, size_t shown, struct buffer *out)
{
    struct page page = {out, .shown = shown};
    if (!write_section(tables, page, write_functions))
        buffer_add_string(out, "Python functions: no calls recorded. 'steptrace run "
                               "--python-function module:Class.method' times one.\n\n");
    if (!write_section(tables, page, write_gc))
        buffer_add_string(out, "Garbage collection: no pauses recorded. 'steptrace run' records "
                               "those of a Python job.\n\n");
    if (!write_section(tables, page, write_threads))
        buffer_add_string(out, "Threads: no times recorded. 'steptrace run' records them where "
                               "/proc gives them.\n\n");
    if (!write_section(tables, page, write_hot_functions))
        buffer_add_string(out,
                          tables->samples_asked
                              ? "CPU samples: none were taken in this part of the run.\n\n"
                              : "CPU samples: none. 'steptrace run --sample-hz' takes them.\n\n");
    explain_system_calls(tables, write_section(tables, page, write_system_calls), out);
}
