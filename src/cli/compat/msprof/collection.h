/* A PROF directory that `steptrace msprof` made: its raw run, and which part of that it stands for.
 */
#pragma once

#include "base/listing.h"
#include "export/msprof/profile.h"

#define RAW_RUN_FOLDER "host/data"
/* Until the job has ended, one directory stands for all its ranks. */
#define EVERY_RANK (-1)

struct collection {
    char origin[64]; /* the same in the directories of one launch, or of one dynamic window */
    int64_t rank;
    int64_t from_ns, to_ns; /* -1 for no bound */
    bool follows_detail;    /* the end is later if operators were on for longer */
    struct msprof_options options;
};

/* False if the directory is not ours. */
bool collection_read(const char *directory, struct collection *collection);
int collection_write(const char *directory, const struct collection *collection, struct error *err);
/* Makes a PROF directory in `parent`, with links to the run's files or else copies of them. */
int collection_add_directory(struct path_list *made, const char *parent, struct label name,
                             const char *run, const struct collection *collection,
                             struct error *err);

/* The PROF directory that `path` is, or those that it holds. Fails if there is none. */
int collection_find_directories(struct path_list *found, const char *path, struct error *err);
/*
 * The raw run of a PROF directory, or of the newest launch in `path` if that has all ranks there.
 * NULL for none. `are_others` tells of earlier launches.
 */
char *collection_find_run(const char *path, bool *are_others);
