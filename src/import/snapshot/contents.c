#include "import/snapshot/contents.h"

#include <stdlib.h>

#include "base/map.h"
#include "model/event.h"

/* No device comes near it, and sums stay far from overflow. */
#define MAX_BYTES (1LL << 50)
/* What an entry or a block takes from the pickle's allowance, beside its items. */
#define ITEMS_PER_RECORD 64

enum key {
    SEGMENTS,
    DEVICE_TRACES,
    EXTERNAL_ANNOTATIONS,
    HOST_SEGMENTS,
    DEVICE,
    ADDRESS,
    TOTAL_SIZE,
    STREAM,
    BLOCKS,
    SIZE,
    REQUESTED_SIZE,
    STATE,
    FRAMES,
    HISTORY,
    REAL_SIZE,
    ACTION,
    ADDR,
    DEVICE_FREE,
    TIME_US,
    KEY_COUNT
};

static const char *const key_names[KEY_COUNT] = {
    "segments",      "device_traces",  "external_annotations",
    "host_segments", "device",         "address",
    "total_size",    "stream",         "blocks",
    "size",          "requested_size", "state",
    "frames",        "history",        "real_size",
    "action",        "addr",           "device_free",
    "time_us",
};

struct reader {
    struct snapshot *snapshot;
    struct pickle *pickle;
    const char *path;
    struct error *err;
    pickle_value keys[KEY_COUNT], actions[ACTION_COUNT], allocated, inactive;
    struct pickle_items outer, inner, old_history;
    struct map workspaces; /* their addresses, with the device */
};

struct fields {
    pickle_value of[KEY_COUNT];
};

const char *action_name(enum action action)
{
    static const char *const names[ACTION_COUNT] = {"",
                                                    "alloc",
                                                    "free_requested",
                                                    "free_completed",
                                                    "segment_alloc",
                                                    "segment_map",
                                                    "segment_free",
                                                    "segment_unmap",
                                                    "oom",
                                                    "workspace_snapshot"};
    return names[action];
}

int64_t snapshot_time_ns(const struct pickle *pickle, pickle_value microseconds)
{
    int64_t ns = saturating_multiply(pickle_integer(pickle, microseconds, 0), NS_PER_US);
    return ns > 0 && time_is_plausible(saturating_add(ns, NS_PER_SECOND)) ? ns : -1;
}

static struct fields fields_of(struct reader *reader, pickle_value dict)
{
    struct fields fields;
    pickle_find(reader->pickle, dict, reader->keys, KEY_COUNT, fields.of);
    return fields;
}

/* -1 if it is missing or absurd. */
static int64_t bytes_in(const struct reader *reader, pickle_value value)
{
    int64_t bytes = pickle_integer(reader->pickle, value, -1);
    return bytes >= 0 && bytes <= MAX_BYTES ? bytes : -1;
}

static int refuse(struct reader *reader, const char *what, size_t index, const char *why)
{
    if (reader->pickle->items_left < 0)
        return error_set(reader->err,
                         "%s: the snapshot repeats its own parts far more often than a real one",
                         reader->path);
    return error_set(reader->err, "%s: %s %zu of the snapshot %s", reader->path, what, index, why);
}

static uint64_t workspace_key(size_t device, uint64_t address)
{
    return address ^ (uint64_t)device << 56;
}

static int read_history(struct reader *reader, size_t index, pickle_value list)
{
    struct device_state *device = &reader->snapshot->devices[index];
    pickle_list(reader->pickle, list, &reader->inner);
    reader->pickle->items_left -= ITEMS_PER_RECORD * (int64_t)reader->inner.count;
    if (reader->pickle->items_left < 0)
        return refuse(reader, "", 0, "");
    device->history = xcalloc(reader->inner.count, sizeof *device->history);
    bool is_workspace = false;
    for (size_t i = 0; i < reader->inner.count; i++) {
        struct fields fields = fields_of(reader, reader->inner.values[i]);
        enum action action = ACTION_COUNT - 1;
        while (action != ACTION_OTHER && reader->actions[action] != fields.of[ACTION])
            action--;
        pickle_value address = fields.of[action == ACTION_OOM ? DEVICE_FREE : ADDR];
        struct history_entry entry = {(uint64_t)pickle_integer(reader->pickle, address, -1),
                                      pickle_integer(reader->pickle, fields.of[SIZE], -1),
                                      snapshot_time_ns(reader->pickle, fields.of[TIME_US]),
                                      fields.of[FRAMES], action};
        if (pickle_kind(fields.of[ACTION]) != PICKLE_TEXT)
            return refuse(reader, "history entry", i, "has no action");
        if (action == ACTION_OTHER)
            continue;
        /* A request that failed may have any size. */
        if (action == ACTION_OOM ? entry.bytes < 0
                                 : bytes_in(reader, fields.of[SIZE]) < 0 || !address)
            return refuse(reader, "history entry", i, "lacks a sound size or address");
        /* torch_npu puts each workspace first, as three entries that are no history. */
        if (action == ACTION_WORKSPACE) {
            map_at(&reader->workspaces, workspace_key(index, entry.address));
            is_workspace = reader->snapshot->has_workspaces = true;
        } else if (is_workspace) {
            is_workspace = action == ACTION_SEGMENT_ALLOC;
        } else {
            device->history[device->entry_count++] = entry;
            device->actions[action]++;
        }
    }
    return 0;
}

/* Up to PyTorch 2.0, a block has its stack and requested size in a history of its own. */
static void take_old_history(struct reader *reader, struct fields *block)
{
    pickle_list(reader->pickle, block->of[HISTORY], &reader->old_history);
    if (!reader->old_history.count)
        return;
    struct fields newest = fields_of(reader, reader->old_history.values[0]);
    block->of[FRAMES] = newest.of[FRAMES];
    block->of[REQUESTED_SIZE] = newest.of[REAL_SIZE];
}

static int read_segment(struct reader *reader, size_t number, pickle_value dict)
{
    struct pickle *pickle = reader->pickle;
    struct fields segment = fields_of(reader, dict);
    int64_t index = pickle_integer(pickle, segment.of[DEVICE], 0);
    int64_t total = bytes_in(reader, segment.of[TOTAL_SIZE]);
    if (total < 0 || pickle_kind(segment.of[BLOCKS]) != PICKLE_LIST || !segment.of[ADDRESS])
        return refuse(reader, "segment", number, "lacks its address, blocks or a sound total_size");
    if (index < 0 || index >= MAX_SNAPSHOT_DEVICES)
        return refuse(reader, "segment", number, "is on an absurd device");
    struct device_state *device = &reader->snapshot->devices[index];
    uint64_t address = (uint64_t)pickle_integer(pickle, segment.of[ADDRESS], 0);
    bool is_workspace = map_find(&reader->workspaces, workspace_key((size_t)index, address));
    int64_t *reserved = is_workspace ? &device->workspace_bytes : &device->reserved_bytes;
    if ((*reserved += total) > MAX_BYTES)
        return refuse(reader, "segment", number, "is larger than any device");
    device->segments += !is_workspace;
    reader->snapshot->has_stream_zero |= pickle_integer(pickle, segment.of[STREAM], -1) == 0;

    pickle_list(pickle, segment.of[BLOCKS], &reader->inner);
    for (size_t i = 0; i < reader->inner.count; i++) {
        pickle->items_left -= ITEMS_PER_RECORD;
        struct fields block = fields_of(reader, reader->inner.values[i]);
        int64_t bytes = bytes_in(reader, block.of[SIZE]);
        if (bytes < 0 || bytes > total || pickle_kind(block.of[STATE]) != PICKLE_TEXT)
            return refuse(reader, "segment", number,
                          "has a block without a state, or of a size that does not fit");
        /* A block in any third state has been let go, and waits for another stream. */
        if (block.of[STATE] == reader->allocated) {
            take_old_history(reader, &block);
            ARRAY_RESERVE(device->blocks, device->block_capacity, device->block_count + 1);
            device->blocks[device->block_count++] = (struct live_block){
                (uint64_t)pickle_integer(pickle, block.of[ADDRESS], (int64_t)address), bytes,
                bytes_in(reader, block.of[REQUESTED_SIZE]), block.of[FRAMES], is_workspace};
        } else if (block.of[STATE] == reader->inactive && !is_workspace) {
            device->free_bytes += bytes;
            device->largest_free_bytes = MAX(device->largest_free_bytes, bytes);
        }
        address += (uint64_t)bytes;
        total -= bytes;
    }
    return 0;
}

static int read_root(struct reader *reader)
{
    struct pickle *pickle = reader->pickle;
    struct fields root = fields_of(reader, pickle->root);
    /* memory_snapshot() gives only the segments, as _snapshot() did in PyTorch 1.13. */
    if (pickle_kind(pickle->root) == PICKLE_LIST)
        root.of[SEGMENTS] = pickle->root;
    if (pickle_kind(root.of[SEGMENTS]) != PICKLE_LIST)
        return error_set(reader->err,
                         "%s: the pickle is no memory snapshot, as it has no list of "
                         "segments%s",
                         reader->path, pickle->was_cut ? " before it is cut off" : "");
    reader->snapshot->annotations = root.of[EXTERNAL_ANNOTATIONS];
    pickle_list(pickle, root.of[HOST_SEGMENTS], &reader->outer);
    reader->snapshot->has_pinned_memory = reader->outer.count > 0;

    pickle_list(pickle, root.of[DEVICE_TRACES], &reader->outer);
    if (reader->outer.count > MAX_SNAPSHOT_DEVICES)
        return refuse(reader, "history", MAX_SNAPSHOT_DEVICES, "is of an absurd device");
    for (size_t i = 0; i < reader->outer.count; i++)
        if (read_history(reader, i, reader->outer.values[i]) < 0)
            return -1;
    pickle_list(pickle, root.of[SEGMENTS], &reader->outer);
    for (size_t i = 0; i < reader->outer.count; i++)
        if (read_segment(reader, i, reader->outer.values[i]) < 0)
            return -1;
    return pickle->items_left < 0 ? refuse(reader, "", 0, "") : 0;
}

static int read_contents(struct snapshot *snapshot, const char *path, struct error *err)
{
    struct pickle *pickle = &snapshot->pickle;
    struct reader reader = {snapshot, pickle, path, err};
    for (size_t i = 0; i < KEY_COUNT; i++)
        reader.keys[i] = pickle_word(pickle, key_names[i]);
    for (size_t i = 0; i < ACTION_COUNT; i++)
        reader.actions[i] = pickle_word(pickle, action_name(i));
    reader.allocated = pickle_word(pickle, "active_allocated");
    reader.inactive = pickle_word(pickle, "inactive");
    int result = read_root(&reader);
    if (result < 0 && pickle->skipped_class.size) {
        struct error cause = *err;
        error_set(err, "%s. It names %s, but only plain data is read, and nothing is run",
                  cause.message, buffer_string(&pickle->skipped_class));
    }
    free(reader.outer.values);
    free(reader.inner.values);
    free(reader.old_history.values);
    map_free(&reader.workspaces);
    return result;
}

int snapshot_read(struct snapshot *snapshot, const char *path, struct error *err)
{
    memset(snapshot, 0, sizeof *snapshot);
    struct input *input = input_open(path, err);
    int result = input ? pickle_read(&snapshot->pickle, input, err) : -1;
    input_close(input);
    return result < 0 ? -1 : read_contents(snapshot, path, err);
}

void snapshot_free(struct snapshot *snapshot)
{
    for (size_t i = 0; i < MAX_SNAPSHOT_DEVICES; i++) {
        free(snapshot->devices[i].blocks);
        free(snapshot->devices[i].history);
    }
    pickle_free(&snapshot->pickle);
}
