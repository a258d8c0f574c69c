/* The files that a process has in its run already. */
#pragma once

#include "trace/reader.h"

/* Empty if there are none. */
struct segment_list own_files_find(const char *run_directory, const struct process *process);
/* The number for the file that follows them. */
uint32_t own_files_next_segment(struct segment_list files);
void own_files_free(struct segment_list files);
