#include "export/sqlite/filling.h"

/* A stack's number is its process's times this, plus its own. */
#define STACKS_PER_PROCESS 1000000
_Static_assert(MAX_STACKS <= STACKS_PER_PROCESS, "stacks of two processes would share a number");

/* From 1. Machines follow the processes. */
static int64_t process_number(const struct filling *filling)
{
    const struct source *source = filling->source;
    if (filling->process->role == ROLE_MACHINE)
        return (int64_t)source->process_count + (filling->process - source->machines) + 1;
    return filling->process - source->processes + 1;
}

bool row_begin(struct filling *filling, enum sql_table table)
{
    filling->row = filling->tables[table];
    return filling->row != NULL;
}

bool row_begin_owned(struct filling *filling, enum sql_table table)
{
    if (!row_begin(filling, table))
        return false;
    cells_owner(filling);
    return true;
}

void cells_owner(struct filling *filling)
{
    cell_integer(filling, process_number(filling));
    cell_optional(filling, filling->process->rank);
}

void row_end(struct filling *filling)
{
    database_end_row(filling->row);
}

void cell_integer(struct filling *filling, int64_t value)
{
    database_put_integer(filling->row, value);
}

void cell_optional(struct filling *filling, int64_t value)
{
    if (value < 0)
        database_put_null(filling->row);
    else
        database_put_integer(filling->row, value);
}

void cell_real(struct filling *filling, double value)
{
    if (value < 0)
        database_put_null(filling->row);
    else
        database_put_real(filling->row, value);
}

void cell_text(struct filling *filling, struct text text)
{
    if (text.size)
        database_put_text(filling->row, text);
    else
        database_put_null(filling->row);
}

void cell_string(struct filling *filling, const char *string)
{
    cell_text(filling, text_of(string ?: ""));
}

void cell_duration(struct filling *filling, int64_t ns)
{
    cell_optional(filling, filling->process->has_no_clock ? -1 : ns);
}

void cell_time(struct filling *filling, int64_t ns)
{
    if (!time_is_plausible(ns) || filling->process->has_no_clock)
        database_put_null(filling->row);
    else
        cell_integer(filling, ns - source_attempt(filling->source)->begin_ns);
}

void cells_interval(struct filling *filling, int64_t begin_ns, int64_t end_ns)
{
    bool is_whole = time_is_plausible(begin_ns) && time_is_plausible(end_ns);
    cell_time(filling, begin_ns);
    cell_time(filling, end_ns);
    cell_duration(filling, is_whole ? MAX(end_ns - begin_ns, 0) : -1);
}

void cell_stack(struct filling *filling, uint32_t stack)
{
    bool is_one = stack != NO_STACK && stack < MAX_STACKS;
    cell_optional(filling, is_one ? process_number(filling) * STACKS_PER_PROCESS + stack : -1);
}

void cell_place(struct filling *filling, const struct stacks *stacks, uint32_t stack)
{
    filling->scratch.size = 0;
    stacks_where(stacks, stack, &filling->scratch);
    cell_text(filling, buffer_text(&filling->scratch));
}

void cell_link(struct filling *filling, uint64_t link)
{
    if (link)
        cell_integer(filling, (int64_t)link);
    else
        database_put_null(filling->row);
}

void cells_pool(struct filling *filling, struct pool_id pool)
{
    cell_string(filling, device_label(pool.device).text);
    cell_string(filling, pool_name(pool.kind));
}

bool filling_takes(const struct filling *filling, int64_t step, int64_t begin_ns, int64_t end_ns)
{
    if (!selection_overlaps(filling->selection, begin_ns, end_ns))
        return false;
    if (filling->process->role == ROLE_RANK || !filling->selection->steps.count)
        return selection_has_step(filling->selection, step);
    return step_windows_overlap(&filling->rank_steps, begin_ns, end_ns);
}
