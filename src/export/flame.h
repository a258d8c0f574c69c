/* Bytes by call path, for a run and its baseline: what a flame graph draws. Zeroed is empty. */
#pragma once

#include "base/table.h"

/* The parent of a root. */
#define NO_FLAME_NODE UINT32_MAX

enum flame_side { FLAME_BASELINE, FLAME_RUN, FLAME_SIDE_COUNT };

struct flame {
    /* A parent comes before its children. */
    struct flame_node {
        uint32_t parent, name;
        int64_t bytes[FLAME_SIDE_COUNT]; /* its own, without its children's */
    } * nodes;
    size_t count, capacity;
    struct table names, keys;
};

/* Adds the node if it is new. Only names tell nodes apart, so two runs meet in the same ones. */
uint32_t flame_child(struct flame *flame, uint32_t parent, struct text name);
void flame_free(struct flame *flame);
