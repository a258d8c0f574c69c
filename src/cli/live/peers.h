/* Whether a launch has peers that may judge the same job, as far as its own node tells. */
#pragma once

#include "model/source.h"

struct peers {
    /* The same for all launches of one job. Empty if this one has none. */
    char job[256];
    bool has_ranks, has_running_ranks;
    bool is_anonymous; /* with no rank and no job id, launches of other jobs look the same */
    bool is_certain;   /* no later look can change it */
    int64_t world_size;
};

/* This node's part of the run, for the caller to free. */
char *peers_own_directory(const char *run_directory);
/* `launch` may be NULL, for the node's newest. */
struct peers peers_find(const char *node_directory, const char *launch);
/*
 * Whether a launch other than `own` may yet give the verdict, or without `own`, whether a rank
 * runs. One on another node is taken to be killed once its ranks have long failed or been silent.
 */
bool peers_still_run(struct source *source, const char *own);
