/* Bytes or CPU time by call path, for a run and its baseline. Zeroed is empty. */
#pragma once

#include "model/stacks.h"

/* The parent of a root. */
#define NO_FLAME_NODE UINT32_MAX

enum flame_side { FLAME_BASELINE, FLAME_RUN, FLAME_SIDE_COUNT };

struct flame {
    /* A parent comes before its children. */
    struct flame_node {
        uint32_t parent, name;
        int64_t amounts[FLAME_SIDE_COUNT]; /* its own, without its children's */
    } * nodes;
    size_t count, capacity;
    struct table names, keys;
    uint32_t *path; /* of one stack, innermost first */
    size_t path_capacity;
};

/* Adds the node if it is new. Only names tell nodes apart, so two runs meet in the same ones. */
uint32_t flame_child(struct flame *flame, uint32_t parent, struct text name);
/* The node of the stack's innermost frame, below `root`. */
uint32_t flame_stack(struct flame *flame, uint32_t root, const struct stacks *stacks,
                     uint32_t stack);
void flame_free(struct flame *flame);
