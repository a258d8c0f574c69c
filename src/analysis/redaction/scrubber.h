/* Takes out of a text what tells where a job ran, and whose it is. Zeroed is empty. */
#pragma once

#include "analysis/redaction/pseudonyms.h"

/* What a text is decides how much in it is suspect. */
enum text_kind {
    TEXT_CODE,        /* the name of an operator, kernel or function */
    TEXT_LABEL,       /* a name that the job made up as it ran */
    TEXT_MESSAGE,     /* of an exception */
    TEXT_NOTE,        /* our own words, around paths that need not be told apart by name */
    TEXT_SOURCE_FILE, /* all of it is the path of code */
    TEXT_DATA_FILE,   /* all of it is the path of a file or a directory */
    TEXT_KIND_COUNT
};

struct scrubber {
    struct pseudonyms pseudonyms;
    /* Files of one name in different directories are kept apart. */
    struct table paths, short_paths;
    uint32_t *path_numbers, *namesakes; /* by path; by short path */
    size_t path_capacity, namesake_capacity;
};

void scrubber_put(struct scrubber *scrubber, enum text_kind kind, struct text text,
                  struct buffer *out);
void scrubber_free(struct scrubber *scrubber);
