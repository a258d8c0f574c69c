/* Finds the run of a process that is given by its pid. */
#pragma once

#include "model/process.h"

/* The run in which it, or a process below it, is traced. NULL if there is none. */
char *traced_process_find_run(int64_t pid, struct process_id *id, struct error *err);
/* Whether `process` is that one, or below it. */
bool traced_process_leads(struct process_id id, const struct process *process);
