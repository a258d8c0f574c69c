/* What the parts that fill the tables share: where rows go, and how cells are written. */
#pragma once

#include "analysis/step_windows.h"
#include "export/database.h"
#include "export/exporter.h"
#include "export/sqlite/schema.h"
#include "model/stacks.h"

struct filling {
    struct database *database;
    struct source *source;
    const struct selection *selection;
    uint32_t wanted;
    struct database_table *tables[SQL_TABLE_COUNT]; /* NULL for one that is not wanted */
    int64_t span_count;
    struct buffer scratch;
    const struct process *process;  /* whose rows are being written */
    struct step_windows rank_steps; /* the chosen steps of the rank that it serves */
    struct database_table *row;     /* the table of the open row */
};

/* False, with nothing begun, if the table is not wanted. */
bool row_begin(struct filling *filling, enum sql_table table);
/* The same, and puts the process and its rank. */
bool row_begin_owned(struct filling *filling, enum sql_table table);
void row_end(struct filling *filling);

/* What is unknown is null: an empty text, a negative number or time, NO_STACK, a link of 0. */
void cell_integer(struct filling *filling, int64_t value);
void cell_optional(struct filling *filling, int64_t value);
void cell_real(struct filling *filling, double value);
void cell_text(struct filling *filling, struct text text);
void cell_string(struct filling *filling, const char *string);
void cell_duration(struct filling *filling, int64_t ns);
void cell_time(struct filling *filling, int64_t ns);
void cell_stack(struct filling *filling, uint32_t stack);
void cell_place(struct filling *filling, const struct stacks *stacks, uint32_t stack);
void cell_link(struct filling *filling, uint64_t link);
/* The process and its rank. */
void cells_owner(struct filling *filling);
/* The beginning, the end and the duration. */
void cells_interval(struct filling *filling, int64_t begin_ns, int64_t end_ns);
/* The device and the pool. */
void cells_pool(struct filling *filling, struct pool_id pool);

/* Whether the selection takes in what the process did in that step and time. */
bool filling_takes(const struct filling *filling, int64_t step, int64_t begin_ns, int64_t end_ns);

static inline bool filling_takes_step(const struct filling *filling, const struct event *step)
{
    return filling->process->role == ROLE_RANK && selection_holds_step(filling->selection, step);
}
