/* Reads one process's files as a cursor. */
#pragma once

#include "model/source.h"
#include "trace/block.h"

struct segment_list {
    char **paths; /* oldest first */
    size_t count;
};

/* Borrows all of its arguments. */
struct cursor *trace_reader_open(struct segment_list segments, const struct process *process,
                                 const struct selection *wanted, struct notes *notes);
/* Whether the last event was a begin or an end that lies outside what was read. */
bool trace_reader_made_up(const struct cursor *cursor);
/* Reads the latest description of the process. */
int trace_read_process(struct segment_list segments, struct process *process, struct error *err);
