/* What copying the nodes' directories together leaves: repeats, holes and unfinished files. */
#pragma once

#include "trace/reader.h"

/* Zeroed is empty. */
struct copies {
    struct table unfinished, empty; /* directories */
    bool are_nested;
};

/* Whether it is the name under which rsync writes a trace file. */
bool copies_is_unfinished(const char *name);
/* Of a process that is in several copies, keeps the fullest. `paths` must be sorted, and stay so.
 */
size_t copies_drop_repeats(char **paths, size_t count);
/* `streams` has each process's files. */
void copies_note(const struct copies *copies, struct source *source,
                 const struct segment_list *streams);
void copies_free(struct copies *copies);
