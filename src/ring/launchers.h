/* Which job and which start of it a process belongs to, by what launchers set. */
#pragma once

#include "model/process.h"

/* The same on all nodes of a job. Empty if nothing gives one. */
const char *launchers_job_id(void);
/* Fills in the restart count, the job step, its nodes, and where the ranks meet. */
void launchers_describe(struct process_facts *facts);
