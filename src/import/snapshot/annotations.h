/* The record_function ranges that a snapshot may hold, as spans and steps. */
#pragma once

#include "import/feed.h"
#include "import/snapshot/contents.h"

/* Leaves out what began before the history, at `begin_ns`. */
void annotations_feed(struct feed *feed, struct snapshot *snapshot, int64_t begin_ns);
