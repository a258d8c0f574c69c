/* Finds where to part a process's record among readers, from the headers of its blocks. */
#pragma once

#include "trace/reader.h"

/* As `cut` of a source. */
size_t cuts_find(struct segment_list segments, const struct process *process,
                 const struct selection *wanted, int64_t least_events, struct cut *cuts,
                 size_t most);
