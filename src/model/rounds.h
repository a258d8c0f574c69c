/* A round is what one node ran of one attempt. Finding them compares no times across nodes. */
#pragma once

#include "model/process.h"

#define NO_ROUND SIZE_MAX

/* How surely rounds of one family belong together. */
enum kinship {
    KIN_BY_RANKS, /* they meet at one place, and no more is known */
    KIN_BY_JOB,   /* one job id, which may cover many tries */
    KIN_BY_START, /* one srun, mpirun or launch started them all */
};

struct round {
    const struct process *lead; /* its lowest rank, of those that say most about themselves */
    uint32_t node;
    uint32_t family; /* only rounds of one family can be one attempt */
    enum kinship kinship;
    int64_t begin_ns, end_ns;
    int64_t rank_count; /* at least as many as it has */
    bool ended;
};

struct rounds {
    struct round *items; /* those of one node are in the order in which they began */
    size_t count, node_count, family_count, launch_count;
    struct placement {
        size_t round; /* NO_ROUND for one that only goes with its launch's last attempt */
        uint32_t node, launch;
    } * of; /* for each process */
};

/* `processes` must be in the order in which they began. */
void rounds_find(struct rounds *rounds, const struct process *processes, size_t count);
void rounds_free(struct rounds *rounds);

/* Whether its rank and world size are the job's, and not those of a launcher further out. */
bool round_knows_its_world(const struct round *round);
