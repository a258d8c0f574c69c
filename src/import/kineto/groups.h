/* The job's ranks and process groups, from "distributedInfo" and from the calls themselves. */
#pragma once

#include "base/table.h"
#include "import/kineto/record.h"

#define NO_GROUP UINT32_MAX

/* Zeroed is empty. */
struct kineto_groups {
    struct table keys;
    struct kineto_group {
        char *name;
        int *ranks;
        size_t count, capacity; /* PyTorch lists only the first 30 or so */
        int64_t size;
        bool is_configured; /* it is from "pg_config" */
        char *members;      /* once worked out; empty if unknown */
    } * items;
    size_t capacity, ranks_filled_in;
    struct buffer key;
};

void kineto_groups_configure(struct kineto_groups *groups, struct json_value pg_config);
/* The group that a call names, or NO_GROUP. */
uint32_t kineto_groups_of_call(struct kineto_groups *groups, const struct kineto_record *call);
/* The group of all ranks, or NO_GROUP if "pg_config" shows a smaller one. */
uint32_t kineto_groups_world(struct kineto_groups *groups, int64_t world_size);
size_t kineto_groups_configured(const struct kineto_groups *groups);
/* With its `members`, and all its `ranks` if they can be known. */
const struct kineto_group *kineto_groups_get(struct kineto_groups *groups, uint32_t index,
                                             int64_t world_size);
/* The rank that "Src Rank" or "Dst Rank" means, or -1. */
int64_t kineto_group_peer(const struct kineto_group *group, int64_t own_rank, int64_t written);
void kineto_groups_free(struct kineto_groups *groups);
