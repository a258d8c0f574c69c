/*
 * HCCL's collectives. A name such as hcom_allReduce__586_7_1 gives the operation, the last three
 * digits of a hash of the group's name, the call's number in the group, and the run of its graph.
 */
#pragma once

#include "import/feed.h"
#include "import/json_value.h"
#include "model/notes.h"

struct ascend_collective {
    struct text name;
    struct text group;     /* its name or the whole hash, or empty */
    struct text data_type; /* as in FP32, or empty */
    uint32_t device;
    int64_t connection, elements, group_size; /* -1 if unknown */
    int64_t begin_ns, end_ns;
    bool is_in_graph;
};

/* Zeroed is empty. */
struct groups {
    struct listed_group {
        uint64_t hash;
        char *label, *members;
        int64_t size, pair[2];
    } * listed;
    size_t count, capacity;
    bool has_guessed, has_unmatched;
};

/* Takes torch_npu's "parallel_group_info". */
void groups_learn(struct groups *groups, struct json_value info);
/* Feeds the call and its task. */
void groups_feed(struct groups *groups, struct feed *feed, const struct ascend_collective *given,
                 enum device_kind kind, uint64_t link);
void groups_note(const struct groups *groups, struct notes *notes);
void groups_free(struct groups *groups);
