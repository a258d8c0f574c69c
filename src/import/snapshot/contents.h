/* What a PyTorch memory snapshot holds: each device's last state, and the history that led to it.
 */
#pragma once

#include "import/snapshot/pickle.h"

#define MAX_SNAPSHOT_DEVICES 256

enum action {
    ACTION_OTHER,
    ACTION_ALLOC,
    ACTION_FREE_REQUESTED,
    ACTION_FREE_COMPLETED,
    ACTION_SEGMENT_ALLOC,
    ACTION_SEGMENT_MAP,
    ACTION_SEGMENT_FREE,
    ACTION_SEGMENT_UNMAP,
    ACTION_OOM,
    ACTION_WORKSPACE,
    ACTION_COUNT
};

struct history_entry {
    uint64_t address; /* of a failure: the device's free bytes */
    int64_t bytes;    /* of a block: as requested */
    int64_t time_ns;  /* -1 if there is none */
    pickle_value frames;
    enum action action;
};

struct live_block {
    uint64_t address;
    int64_t bytes, requested_bytes; /* the latter is -1 if unknown */
    pickle_value frames;
    bool is_workspace;
};

struct device_state {
    struct live_block *blocks;
    struct history_entry *history;
    size_t block_count, block_capacity, entry_count;
    int64_t actions[ACTION_COUNT]; /* how many of each */
    /* All but the last are of the tensor pool. */
    int64_t segments, reserved_bytes, free_bytes, largest_free_bytes, workspace_bytes;
};

struct snapshot {
    struct pickle pickle;
    struct device_state devices[MAX_SNAPSHOT_DEVICES];
    pickle_value annotations;
    bool has_pinned_memory, has_workspaces, has_stream_zero;
};

/* Needs snapshot_free() even if it fails. */
int snapshot_read(struct snapshot *snapshot, const char *path, struct error *err);
void snapshot_free(struct snapshot *snapshot);
const char *action_name(enum action action);
/* -1 for what is no time. */
int64_t snapshot_time_ns(const struct pickle *pickle, pickle_value microseconds);
