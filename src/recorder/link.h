/* Gets a process its ring, and keeps a collector at the other end. One caller at a time. */
#pragma once

#include "ring/layout.h"

/* Early, as the library's path may be relative and the job may change directory. */
void link_find_program(void);
/* The job keeps no descriptor of ours, so it may close them all. */
struct ring *link_open(const char *run_directory, const struct process_facts *facts,
                       struct error *err);
/* Without a system call. Any thread may ask at any time. */
bool link_needs_a_look(const struct ring *ring);
/* Replaces a dead collector. It waits for no answer, and is safe in a signal handler. */
int link_look(struct ring *ring, const struct process_facts *facts, struct error *err);
/* As the process exits, since a ring that only the process holds goes with it. */
void link_close(struct ring *ring, const struct process_facts *facts);
