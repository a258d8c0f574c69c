/* Tells readers what ageing has taken from a run. */
#pragma once

#include "trace/reader.h"

struct aged aged_find(struct segment_list segments);
/* For the processes and machines of the source, whose `aged` is set. */
void aged_note(struct source *source);
/* For what has gone from a node's directory altogether. */
void aged_note_removals(struct notes *notes, const char *directory);
