/* A suspected cause of lost time: who, in which steps, and by how much. Zeroed is empty. */
#pragma once

#include "analysis/findings.h"
#include "analysis/ranks/pace.h"

/* Fewer comparable steps say nothing. */
#define FEWEST_STEPS 5
#define MAX_FAULTS 32

enum fault_shape {
    FAULT_STALL,     /* single steps that took far too long */
    FAULT_STRAGGLER, /* slower than its peers, or else than it was */
    FAULT_LINK,
    FAULT_SHIFT, /* all are slower than they were */
    FAULT_STAGE,
    FAULT_UNEVEN,
    FAULT_HOST_COST,
};

struct fault {
    enum fault_shape shape;
    enum cause cause;
    bool *members, *rows;
    uint32_t worst;   /* the member to look at for evidence */
    uint32_t witness; /* a healthy peer of it, or NO_MEMBER */
    bool scattered, whole_node, is_on_devices;
    /* Sums over `steps`, with the fault and as it should have been. */
    struct cell seen, usual;
    double steps;

    /* What the replay takes away. Each may be NULL. */
    float **excess;        /* own time, by member and row */
    float *transfer_share; /* by row */
    bool *routes;          /* those that `transfer_share` is for, unless it is for all */
    float *part_share;     /* by member: of `part`, in every step */
    int part;
    struct rhythm *rhythm; /* to which the work within each of its steps is evened out */

    /* From the replay. */
    double slowdown, lost_ns_per_step;
};

struct faults {
    struct fault *items;
    size_t count, capacity;
};

/* Valid until the next is added. */
struct fault *faults_add(struct faults *faults, const struct pace *pace, enum fault_shape shape);
/* Notes the cell's excess over `usual`, and then takes it out, so that no later search finds it. */
void fault_peel(struct fault *fault, struct pace *pace, uint32_t member, size_t row,
                const struct cell *usual);
/* Adds the cell to what the fault's description rests on. Call it before peeling. */
void fault_weigh(struct fault *fault, const struct pace *pace, uint32_t member, size_t row,
                 const struct cell *usual);
/* For work that can be moved and not removed: all members take on an equal share of the excess. */
void fault_share_out(struct fault *fault, const struct pace *pace);
void faults_merge(struct faults *faults, const struct pace *pace, size_t into, size_t from);
void faults_remove(struct faults *faults, const struct pace *pace, size_t index);

/* Nanoseconds a step, over what is usual. */
double fault_excess(const struct fault *fault, int measure);
/* By the part of the step that grew most. */
enum cause fault_find_cause(const struct fault *fault);
enum phase fault_phase(const struct fault *fault);
/* Both give SIZE_MAX if it has no rows. */
size_t fault_first_row(const struct fault *fault, const struct pace *pace);
size_t fault_last_row(const struct fault *fault, const struct pace *pace);
double fault_step_count(const struct fault *fault, const struct pace *pace);
/* -1 for a cause that is no part of a step. */
int part_of_cause(enum cause cause);
