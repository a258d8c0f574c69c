#include "import/snapshot/snapshot.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "import/snapshot/annotations.h"
#include "import/snapshot/history.h"

#define NPU_PADDING 32
#define BLOCKS_TO_PROVE_PADDING 100
#define MAX_RANK 10000000

static bool holds(struct text text, const char *part)
{
    return text.size && memmem(text.data, text.size, part, strlen(part));
}

static bool knows_file(const char *path, struct text head)
{
    (void)path;
    return pickle_is_head(head) &&
           (holds(head, "device_traces") || (holds(head, "total_size") && holds(head, "blocks")));
}

static bool is_used(const struct device_state *device)
{
    return device->segments || device->workspace_bytes || device->entry_count;
}

static bool pads_every_block(const struct snapshot *snapshot)
{
    for (size_t i = 0; i < MAX_SNAPSHOT_DEVICES; i++) {
        const struct device_state *device = &snapshot->devices[i];
        for (size_t at = 0; at < device->block_count; at++) {
            const struct live_block *block = &device->blocks[at];
            if (!block->is_workspace && block->bytes - block->requested_bytes < NPU_PADDING)
                return false;
        }
    }
    return true;
}

/* No field names the vendor. CUDA's default stream is 0, and an NPU's is a pointer. */
static enum device_kind find_device_kind(const struct snapshot *snapshot, struct process *process)
{
    struct text texts = buffer_text(&snapshot->pickle.texts.bytes);
    if (snapshot->has_workspaces || holds(texts, "/torch_npu/") || holds(texts, "c10_npu::"))
        return DEVICE_NPU;
    if (snapshot->has_stream_zero || holds(texts, "c10::cuda::") ||
        holds(texts, "PYTORCH_CUDA_ALLOC_CONF"))
        return DEVICE_CUDA;
    size_t blocks = 0;
    for (size_t i = 0; i < MAX_SNAPSHOT_DEVICES; i++)
        blocks += snapshot->devices[i].block_count;
    bool is_padded = blocks && pads_every_block(snapshot);
    if (!is_padded || blocks < BLOCKS_TO_PROVE_PADDING)
        process_note(process,
                     "The snapshot does not show its kind of device, which is taken for %s.",
                     is_padded ? "an NPU" : "CUDA");
    return is_padded ? DEVICE_NPU : DEVICE_CUDA;
}

/* Without a clock, an entry's place stands for its time. */
static void settle_times(struct snapshot *snapshot, struct process *process,
                         struct history_setting *setting)
{
    struct device_state *const devices = snapshot->devices, *end = devices + MAX_SNAPSHOT_DEVICES;
    size_t timed = 0, all = 0;
    for (const struct device_state *device = devices; device < end; device++)
        for (size_t i = 0; i < device->entry_count; i++, all++)
            timed += device->history[i].time_ns >= 0;
    process->has_no_clock = !all || timed < all;
    setting->begin_ns = process->has_no_clock ? 0 : INT64_MAX;
    for (struct device_state *device = devices; device < end; device++) {
        int64_t now_ns = 0;
        for (size_t i = 0; i < device->entry_count; i++) {
            struct history_entry *entry = &device->history[i];
            now_ns = process->has_no_clock ? now_ns + NS_PER_US : MAX(now_ns, entry->time_ns);
            entry->time_ns = now_ns;
            setting->begin_ns = MIN(setting->begin_ns, now_ns);
            setting->end_ns = MAX(setting->end_ns, now_ns);
        }
    }
}

/* The one that reserves most. */
static uint32_t main_device(const struct snapshot *snapshot)
{
    const struct device_state *devices = snapshot->devices;
    uint32_t best = 0;
    for (uint32_t i = 1; i < MAX_SNAPSHOT_DEVICES; i++)
        if (is_used(&devices[i]) &&
            (!is_used(&devices[best]) || devices[i].reserved_bytes > devices[best].reserved_bytes))
            best = i;
    return best;
}

/* As in rank3_memory.pickle or rank_3/snapshot.pickle; -1 for none. */
static int64_t rank_in_path(const char *path, uint32_t device)
{
    const char *start = path + strlen(path);
    for (int slashes = 0; start > path && (slashes += start[-1] == '/') < 2;)
        start--;
    /* A bare number may as well be a step, unless it is the device's too. */
    char ending[16];
    snprintf(ending, sizeof ending, "_%u.p", device);
    int64_t rank = strstr(start, ending) ? (int64_t)device : -1;
    for (const char *at = start; (at = strcasestr(at, "rank")); at++) {
        const char *digits = at + strlen("rank");
        digits += *digits && strchr("_-=.", *digits);
        if (isdigit((unsigned char)*digits) && strtoll(digits, NULL, 10) < MAX_RANK)
            rank = strtoll(digits, NULL, 10);
    }
    return rank;
}

/* A file without a rank gets one by its order, so the note says which file it is. */
static void describe_device(struct process *process, const struct device_state *state,
                            const char *name)
{
    process_note(process,
                 "In %s, %s reserves %s in %s segment%s. Of that %s is free, "
                 "and the largest free block has %s.",
                 process->facts.rank < 0 ? process->title : "the snapshot", name,
                 bytes_label(state->reserved_bytes).text, count_label(state->segments).text,
                 plural(state->segments), bytes_label(state->free_bytes).text,
                 bytes_label(state->largest_free_bytes).text);
    if (!state->actions[ACTION_ALLOC])
        process_note(process,
                     "The snapshot has no history of allocations for %s, so the job's "
                     "true peak is unknown: _record_memory_history() records one.",
                     name);
}

static void feed_snapshot(struct feed *feed, struct snapshot *snapshot)
{
    struct process *process = feed_process(feed);
    struct history_setting setting = {{find_device_kind(snapshot, process)}};
    if (setting.device.kind == DEVICE_NPU && pads_every_block(snapshot))
        setting.padding = NPU_PADDING;
    settle_times(snapshot, process, &setting);
    size_t used = 0;
    for (size_t i = 0; i < MAX_SNAPSHOT_DEVICES; i++)
        used += is_used(&snapshot->devices[i]);
    STRING_COPY(process->device,
                device_label((struct device){setting.device.kind, main_device(snapshot)}).text);

    struct snapshot_frames frames;
    snapshot_frames_init(&frames, &snapshot->pickle, feed);
    for (uint32_t i = 0; i < MAX_SNAPSHOT_DEVICES; i++) {
        setting.device.index = i;
        if (!is_used(&snapshot->devices[i]))
            continue;
        describe_device(process, &snapshot->devices[i],
                        used > 1 ? device_label(setting.device).text : "the device");
        history_feed(&frames, &snapshot->devices[i], &setting);
    }
    snapshot_frames_free(&frames);
    if (!process->has_no_clock)
        annotations_feed(feed, snapshot, setting.begin_ns);
}

static void note_omissions(struct notes *notes, struct snapshot *snapshot, const char *path)
{
    if (snapshot->pickle.was_cut)
        notes_add(notes, "%s is cut off. Only its complete parts are read.", path);
    if (snapshot->pickle.skipped_class.size)
        notes_add(notes, "%s names %s. Objects are skipped, and nothing is run.", path,
                  buffer_string(&snapshot->pickle.skipped_class));
    if (snapshot->pickle.items_left < 0)
        notes_add(notes, "%s repeats its own parts so often that some stacks are left out.", path);
    if (snapshot->has_pinned_memory)
        notes_add(notes, "The snapshot's pinned host memory is left out.");
}

static void take_snapshot(struct intake *intake, struct snapshot *snapshot, const char *path)
{
    int64_t rank = rank_in_path(path, main_device(snapshot));
    char *key = rank < 0 ? xstrdup(path) : xasprintf("memory snapshot %" PRId64, rank);
    struct feed *feed = intake_feed(intake, text_of(key));
    struct process *process = feed_process(feed);
    free(key);
    if (*process->command)
        return notes_add(intake_notes(intake),
                         "Rank %" PRId64
                         " has several snapshots, and only %s is read. Name another "
                         "to see it, or two to compare them.",
                         rank, process->command);
    const char *slash = strrchr(path, '/');
    STRING_COPY(process->command, path);
    STRING_COPY(process->title, slash ? slash + 1 : path);
    process->facts.rank = rank;
    process->facts.level = LEVEL_STEP;
    process->step_source = STEPS_UNKNOWN;
    feed_snapshot(feed, snapshot);
    note_omissions(intake_notes(intake), snapshot, path);
}

static int read_file(struct intake *intake, const char *path, struct error *err)
{
    struct snapshot *snapshot = xcalloc(1, sizeof *snapshot);
    int result = snapshot_read(snapshot, path, err);
    if (result == 0)
        take_snapshot(intake, snapshot, path);
    snapshot_free(snapshot);
    free(snapshot);
    return result;
}

const struct importer snapshot_importer = {"PyTorch memory snapshot", knows_file, NULL, read_file};
