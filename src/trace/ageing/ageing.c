#include "trace/ageing/ageing.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "trace/ageing/inventory.h"
#include "trace/ageing/rewrite.h"
#include "trace/writer.h"

/* In 64ths of the limit, as claims are. */
#define DUE_FROM 46
#define FIRST_STRIDE 8
#define STRIDE_LEAP 64
#define ROUND_NS (250 * NS_PER_MS)
#define SMALL_FILE (64 << 10)

struct round {
    struct node_directory *node;
    struct inventory inventory;
    struct process process;
    int64_t freed;
    bool has_failed;
};

static bool is_filling(const struct node_directory *node)
{
    return node_directory_usage(node).bytes > node->limit / CLAIM_ALL * DUE_FROM;
}

/* A run that was larger to begin with is not cut down: the limit may be a slip of the pen. */
bool ageing_is_due(const struct node_directory *node)
{
    struct node_usage usage = node_directory_usage(node);
    return usage.bytes <= node->limit && (usage.files > MAX_FILES || is_filling(node));
}

static bool describe(struct round *round, const struct stock *file)
{
    struct error ignored;
    return trace_read_process(inventory_paths(&round->inventory, file->first, file->end),
                              &round->process, &ignored) == 0;
}

static void give_back(struct round *round, int64_t size, struct node_usage removed)
{
    removed.bytes = -node_file_cost(size);
    removed.files = -1;
    round->freed -= removed.bytes;
    node_directory_adjust(round->node, removed);
}

static void remove_file(struct round *round, size_t index, struct node_usage removed)
{
    struct stock *file = &round->inventory.files[index];
    file->shelf = SHELF_BUSY;
    if (unlinkat(round->node->fd, basename(round->inventory.paths[index]), 0) == 0)
        give_back(round, file->size, removed);
    else
        round->has_failed = true;
}

static void drop_temporary(struct round *round)
{
    struct stat status;
    int fd = round->node->fd;
    if (fstatat(fd, AGEING_FILE, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        unlinkat(fd, AGEING_FILE, 0) == 0 && S_ISREG(status.st_mode))
        give_back(round, status.st_size, (struct node_usage){0});
}

/* The new file takes the first one's name, and tells readers to pass over the others. */
static void replace(struct round *round, size_t first, size_t end, int64_t stride)
{
    struct inventory *inventory = &round->inventory;
    struct segment_list files = inventory_paths(inventory, first, end);
    for (size_t i = first; i < end; i++)
        inventory->files[i].shelf = SHELF_BUSY;
    if (!describe(round, &inventory->files[first]))
        return remove_file(round, first, (struct node_usage){.removed_files = 1});
    enum rewrite_result result;
    while ((result = rewrite_files(round->node, files, &round->process, stride)) ==
               REWRITE_HAS_NO_ROOM &&
           stride < MAX_STRIDE) {
        drop_temporary(round);
        stride = MIN(MAX(stride, FIRST_STRIDE) * STRIDE_LEAP, MAX_STRIDE);
    }
    int fd = round->node->fd;
    if (result == REWRITTEN && renameat(fd, AGEING_FILE, fd, basename(files.paths[0])) == 0) {
        give_back(round, inventory->files[first].size, (struct node_usage){0});
        for (size_t i = first + 1; i < end; i++)
            remove_file(round, i, (struct node_usage){0});
        return;
    }
    drop_temporary(round);
    if (result == REWRITE_HAS_NO_ROOM)
        remove_file(round, first, (struct node_usage){.removed_files = 1});
    else
        round->has_failed = true;
}

static bool can_join(const struct stock *file, int64_t stride)
{
    return file->shelf != SHELF_BUSY && file->stride > 1 && file->stride <= stride;
}

/* Each file repeats stacks and live blocks, so neighbours are joined, unless far the larger. */
static void sum_up(struct round *round, size_t index)
{
    const struct stock *files = round->inventory.files, *file = &files[index];
    int64_t stride = MIN(MAX(2 * file->stride, FIRST_STRIDE), MAX_STRIDE), size = file->size;
    int64_t largest = trace_largest_file(round->node->limit);
    /* Little is gained from a small file at each turn, so it takes two at once. */
    if (file->end - file->first == 1 && size < SMALL_FILE && file->stride > 1)
        stride = MIN(2 * stride, MAX_STRIDE);
    size_t first = index, end = index + 1;
    /* A collector that takes over goes on from the last file's number, so that file stays. */
    size_t joinable_end = file->end - !(describe(round, file) && round->process.ended);
    while (end < joinable_end && can_join(&files[end], stride) && size + files[end].size <= largest)
        size += files[end++].size;
    while (index < joinable_end && first > file->first && can_join(&files[first - 1], stride) &&
           size + files[first - 1].size <= largest &&
           files[first - 1].size <= MAX(4 * size, SMALL_FILE))
        size += files[--first].size;
    replace(round, first, end, stride);
}

/* The finest first, so that the whole past is about equally coarse. Then the oldest. */
static size_t next_on(const struct inventory *inventory, enum shelf shelf)
{
    const struct stock *best = NULL;
    for (const struct stock *file = inventory->files; file < inventory->files + inventory->count;
         file++)
        if (file->shelf == shelf &&
            (!best || file->stride < best->stride ||
             (file->stride == best->stride && file->written_ns < best->written_ns)))
            best = file;
    return best ? (size_t)(best - inventory->files) : SIZE_MAX;
}

/* How many times longer than a passing helper it deserves to stay. */
static double worth_of(const struct process *process)
{
    bool has_steps = process->step_source > STEPS_BY_TIME;
    if (process->ending.failed_ns || process->stall.since_ns || process->killed_at_bytes ||
        (has_steps && process->end_ns - process->begin_ns > 60 * NS_PER_SECOND))
        return 1000;
    return has_steps || process->facts.role == ROLE_LAUNCHER ? 30 : 1;
}

struct candidate {
    size_t index;
    double staleness;
};

static int by_staleness(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return (a->staleness < b->staleness) - (a->staleness > b->staleness);
}

static void remove_small_processes(struct round *round)
{
    const struct inventory *inventory = &round->inventory;
    struct candidate *candidates = xcalloc(inventory->count, sizeof *candidates);
    size_t count = 0;
    int64_t now_ns = clock_ns(CLOCK_REALTIME);
    for (size_t i = 0; i < inventory->count; i++) {
        const struct stock *file = &inventory->files[i];
        if (file->shelf != SHELF_SMALL)
            continue;
        double since_ns = (double)MAX(now_ns - file->written_ns, 1);
        candidates[count++] = (struct candidate){
            i, since_ns / (describe(round, file) ? worth_of(&round->process) : 1)};
    }
    qsort(candidates, count, sizeof *candidates, by_staleness);
    for (size_t i = 0; i < (count + 7) / 8; i++)
        remove_file(round, candidates[i].index, (struct node_usage){.removed_processes = 1});
    free(candidates);
}

/* The one that is furthest over its share. SHELF_BUSY if all are empty. */
static enum shelf fullest_shelf(const struct round *round)
{
    static const int64_t shares[SHELF_BUSY] = {[SHELF_RECORDED] = 3,
                                               [SHELF_PLAIN] = 2,
                                               [SHELF_SUMMED] = 4,
                                               [SHELF_SMALL] = 2,
                                               [SHELF_SPENT] = 4};
    const int64_t *bytes = round->inventory.shelf_bytes;
    if (!is_filling(round->node) || (bytes[SHELF_SMALL] && round->inventory.is_crowded))
        return round->inventory.is_crowded ? SHELF_SMALL : SHELF_BUSY;
    enum shelf fullest = SHELF_BUSY;
    for (int shelf = 0; shelf < SHELF_BUSY; shelf++)
        if (bytes[shelf] && (fullest == SHELF_BUSY ||
                             bytes[shelf] / shares[shelf] > bytes[fullest] / shares[fullest]))
            fullest = shelf;
    return fullest;
}

static void make_room(struct round *round)
{
    enum shelf shelf = fullest_shelf(round);
    if (shelf == SHELF_SMALL)
        return remove_small_processes(round);
    int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + ROUND_NS;
    for (size_t index; shelf != SHELF_BUSY && !round->has_failed &&
                       round->freed < round->node->limit / 32 &&
                       clock_ns(CLOCK_MONOTONIC) < deadline_ns &&
                       (index = next_on(&round->inventory, shelf)) != SIZE_MAX;) {
        if (shelf == SHELF_RECORDED)
            replace(round, index, index + 1, 1);
        else if (shelf == SHELF_SPENT)
            remove_file(round, index, (struct node_usage){.removed_files = 1});
        else
            sum_up(round, index);
    }
}

bool ageing_round(struct node_directory *node)
{
    if (!node_directory_begin_tending(node))
        return false;
    struct round *round = xcalloc(1, sizeof *round);
    round->node = node;
    if (inventory_take(&round->inventory, node) == 0 && ageing_is_due(node))
        make_room(round);
    node_directory_end_tending(node);
    bool made_room = round->freed && !round->has_failed;
    inventory_free(&round->inventory);
    free(round);
    return made_room;
}
