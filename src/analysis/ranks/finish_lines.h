/*
 * A device's lengths of time are exact, but its place on the host's clock may be off by more than
 * a transfer takes. Members finish a collective together, so their beats are moved until they do.
 */
#pragma once

#include "analysis/ranks/lap.h"
#include "base/map.h"

/* `lines` holds the finish of each call by its key, and `ahead_ns` the member's latest error. */
void finish_lines_align(struct map *lines, struct lap *lap, int64_t *ahead_ns);
