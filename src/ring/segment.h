/*
 * A ring in System V shared memory. It is marked for removal at once, so it goes with its last
 * user. Until then Linux lets any collector of the same user map it by its number, for which the
 * job needs no descriptor. No file size limit applies, and its size cannot change.
 */
#pragma once

#include "ring/layout.h"

#define NO_SEGMENT (-1)

/* For the job. Gives its number, or NO_SEGMENT where the system has none to give. */
int segment_create(struct ring **ring, const char *run_directory);
/* Whether anybody but its creator has it mapped. */
bool segment_is_shared(int segment);

/* NULL unless it is a ring that `pid` made for this run. ring_destroy() unmaps it. */
struct ring *segment_map(int segment, int64_t pid, const char *run_directory);
/*
 * The next segment that is as large as a ring, and that no collector has. `*cursor` starts at 0.
 * Gives NO_SEGMENT after the last.
 */
int segment_next_orphan(int *cursor, int64_t *pid);
