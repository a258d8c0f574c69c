#include "import/systrace/matching.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "model/members.h"

#define LARGEST_SKEW_US 2000000
#define FURTHEST_SHIFT 2048
#define ANCHORS 8
#define PROBE_CALLS 32
#define FEWEST_CALLS 12
#define ALIKE_FACTOR 2
#define NEIGHBOURS 8
#define DRIFT_CALLS 64
#define NONE SIZE_MAX

enum direction { WITH_ALL, SENDS, RECEIVES, EXCHANGES };
enum count_meaning { COUNTS_ONCE, COUNTS_FOR_EACH, COUNT_DIFFERS };

static const struct operation {
    const char *theirs, *ours;
    enum collective_pattern pattern;
    enum count_meaning count;
    enum direction direction;
} operations[] = {
    {"HcclAllReduce", "all_reduce"},
    {"HcclAllGather", "all_gather"},
    {"HcclAllGatherV", "all_gather", PATTERN_ALL, COUNT_DIFFERS},
    {"HcclReduceScatter", "reduce_scatter", PATTERN_ALL, COUNTS_FOR_EACH},
    {"HcclReduceScatterV", "reduce_scatter", PATTERN_ALL, COUNT_DIFFERS},
    {"HcclAlltoAll", "all_to_all", PATTERN_ALL, COUNT_DIFFERS},
    {"HcclAlltoAllV", "all_to_all", PATTERN_ALL, COUNT_DIFFERS},
    {"HcclBarrier", "barrier"},
    {"HcclBroadcast", "broadcast", PATTERN_ROOTED},
    {"HcclReduce", "reduce", PATTERN_ROOTED},
    {"HcclScatter", "scatter", PATTERN_ROOTED},
    {"HcclSend", "send", PATTERN_SEND, COUNTS_ONCE, SENDS},
    {"HcclRecv", "recv", PATTERN_RECEIVE, COUNTS_ONCE, RECEIVES},
    {"HcclReceive", "recv", PATTERN_RECEIVE, COUNTS_ONCE, RECEIVES},
    /* It waits for some ranks, and does not say for which. */
    {"HcclBatchSendRecv", "batch_isend_irecv", PATTERN_RECEIVE, COUNT_DIFFERS, EXCHANGES},
    {NULL, NULL, PATTERN_ALL, COUNT_DIFFERS},
};

static const struct operation *operation_of(struct text name)
{
    const struct operation *operation = operations;
    while (operation->theirs && (strlen(operation->theirs) != name.size ||
                                 strncasecmp(operation->theirs, name.data, name.size) != 0))
        operation++;
    return operation;
}

static uint64_t lane_key(uint32_t process, uint32_t group, uint32_t direction)
{
    return (uint64_t)process << 34 | (uint64_t)group << 2 | direction;
}

/* What is the same on every member. */
static uint64_t signature_of(const struct systrace_call *call, const struct operation *operation)
{
    uint64_t hash = operation->direction ? 0 : text_hash(call->operation);
    if (operation->count != COUNT_DIFFERS)
        hash = (hash * 31 + text_hash(call->data_type)) * 31 + (uint64_t)call->count;
    return hash;
}

static struct call_end end_of(const struct systrace_call *call, uint32_t signature)
{
    int64_t end_us = call->device.end_ns / NS_PER_US;
    return (struct call_end){
        (uint64_t)end_us, signature,
        (uint32_t)MIN(end_us - systrace_call_issued_ns(call) / NS_PER_US, UINT32_MAX)};
}

void matching_add(struct matching *matching, uint32_t process, int64_t rank,
                  const struct systrace_call *call)
{
    const struct operation *operation = operation_of(call->operation);
    uint32_t group = table_add(&matching->group_names, call->group);
    uint64_t *place = map_at(&matching->places, lane_key(process, group, operation->direction));
    if (!*place) {
        ARRAY_RESERVE(matching->lanes, matching->lane_capacity, matching->lane_count + 1);
        matching->lanes[matching->lane_count] =
            (struct lane){process, group, operation->direction, (int)rank};
        *place = ++matching->lane_count;
    }
    struct lane *lane = &matching->lanes[*place - 1];
    uint64_t signature = signature_of(call, operation);
    ARRAY_RESERVE(lane->ends, lane->capacity, lane->count + 1);
    lane->ends[lane->count++] =
        end_of(call, table_add(&matching->signatures,
                               (struct text){(char *)&signature, sizeof signature}));
}

static int by_end(const void *left, const void *right)
{
    const struct call_end *a = left, *b = right;
    return COMPARE((int64_t)a->end_us, (int64_t)b->end_us)
               ?: COMPARE(b->since_issue_us, a->since_issue_us);
}

static int by_group_and_rank(const void *left, const void *right)
{
    const struct lane *a = left, *b = right;
    return COMPARE(a->group, b->group) ?: COMPARE(a->rank, b->rank);
}

/* Lanes of one group share their numbers if this is equal. Only in a pair is a peer known. */
static int64_t set_of(const struct matching *matching, const struct lane *lane)
{
    const struct call_group *group = &matching->groups[lane->group];
    if (lane->direction == WITH_ALL)
        return 0;
    if (group->size == 2 && lane->direction != EXCHANGES)
        return 1 + ((lane->rank == group->first_rank) == (lane->direction == SENDS));
    return 3 + (int64_t)lane->process * 4 + lane->direction;
}

static int by_set(const void *left, const void *right, void *matching)
{
    const struct lane *a = left, *b = right;
    return COMPARE(a->group, b->group) ?: COMPARE(set_of(matching, a), set_of(matching, b)) ?: COMPARE(b->count, a->count) ?: COMPARE(a->process, b->process);
}

size_t matching_set_size(const struct matching *matching, size_t first)
{
    const struct lane *lanes = matching->lanes;
    size_t end = first + 1;
    while (end < matching->lane_count && lanes[end].group == lanes[first].group &&
           set_of(matching, &lanes[end]) == set_of(matching, &lanes[first]))
        end++;
    return end - first;
}

static void find_members(struct matching *matching)
{
    qsort(matching->lanes, matching->lane_count, sizeof *matching->lanes, by_group_and_rank);
    matching->groups = xcalloc(matching->group_names.count, sizeof *matching->groups);
    int *ranks = xcalloc(matching->lane_count, sizeof *ranks);
    const struct lane *end = matching->lanes + matching->lane_count;
    for (const struct lane *lane = matching->lanes; lane < end;) {
        uint32_t group = lane->group;
        size_t count = 0;
        for (; lane < end && lane->group == group; lane++)
            if (!count || ranks[count - 1] != lane->rank)
                ranks[count++] = lane->rank;
        size_t capacity = count * 12 + 48;
        char *members = xcalloc(capacity + 1, 1);
        members[members_write(ranks, count, members, capacity)] = '\0';
        matching->groups[group] =
            (struct call_group){members, (int)count, ranks[0], ranks[count - 1]};
    }
    free(ranks);
}

static int64_t time_of(const struct lane *lane, size_t index)
{
    return (int64_t)lane->ends[index].end_us;
}

static size_t first_from(const struct lane *lane, int64_t time_us)
{
    size_t low = 0;
    for (size_t high = lane->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (time_of(lane, middle) < time_us)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A shift is taken if its spread is within `bound`, and then for the least skew. */
struct fit {
    double bound, least_spread, skew_us;
};

/* With the right shift, both lanes have the same jitter, and their distance hardly changes. */
static void try_shift(struct fit *fit, const struct lane *lane, size_t own,
                      const struct lane *reference, size_t theirs, size_t length)
{
    double distances[PROBE_CALLS], mean = 0, spread = 0;
    for (size_t i = 0; i < length; i++) {
        if (lane->ends[own + i].signature != reference->ends[theirs + i].signature)
            return;
        distances[i] = (double)(time_of(lane, own + i) - time_of(reference, theirs + i));
        mean += distances[i] / (double)length;
    }
    for (size_t i = 0; i < length; i++)
        spread += fabs(distances[i] - mean) / (double)length;
    fit->least_spread = MIN(fit->least_spread, spread);
    if (spread <= fit->bound && fabs(mean) < fabs(fit->skew_us))
        fit->skew_us = mean;
}

static struct fit try_shifts(const struct lane *lane, const struct lane *reference, double bound)
{
    struct fit fit = {bound, INFINITY, INFINITY};
    size_t length = MIN(PROBE_CALLS, (lane->count + 1) / 2), room = lane->count - length;
    for (size_t anchor = 0, anchors = MIN(ANCHORS, room); anchor <= anchors; anchor++) {
        size_t own = anchors ? room * anchor / anchors : 0;
        int64_t time_us = time_of(lane, own);
        size_t near = first_from(reference, time_us);
        size_t low = first_from(reference, time_us - LARGEST_SKEW_US),
               high = first_from(reference, time_us + LARGEST_SKEW_US);
        low = near - MIN(near - low, FURTHEST_SHIFT);
        high = MIN(MIN(high, near + FURTHEST_SHIFT), reference->count - length + 1);
        for (size_t theirs = low; theirs < high; theirs++)
            try_shift(&fit, lane, own, reference, theirs, length);
    }
    return fit;
}

/* In a very even job, or with few calls, many shifts fit alike. */
static int64_t find_skew_us(const struct lane *lane, const struct lane *reference)
{
    double least =
        lane->count < FEWEST_CALLS ? INFINITY : try_shifts(lane, reference, 0).least_spread;
    double skew_us = try_shifts(lane, reference, ALIKE_FACTOR * (least + 1)).skew_us;
    return fabs(skew_us) <= LARGEST_SKEW_US ? (int64_t)skew_us : 0;
}

static size_t nearest_alike(const struct lane *lane, int64_t time_us, uint32_t signature)
{
    size_t near = first_from(lane, time_us), best = NONE;
    int64_t least_us = LARGEST_SKEW_US;
    for (size_t i = near - MIN(near, NEIGHBOURS); i < MIN(near + NEIGHBOURS, lane->count); i++) {
        int64_t distance_us = llabs(time_of(lane, i) - time_us);
        if (lane->ends[i].signature == signature && distance_us < least_us) {
            least_us = distance_us;
            best = i;
        }
    }
    return best;
}

/* Two calls are one if each is the other's nearest. The rest get numbers that nobody shares. */
static void number_like(struct lane *lane, const struct lane *reference, uint32_t *unshared)
{
    int64_t skew_us = find_skew_us(lane, reference);
    for (size_t i = 0; i < lane->count; i++) {
        uint32_t signature = lane->ends[i].signature;
        size_t twin = nearest_alike(reference, time_of(lane, i) - skew_us, signature);
        if (twin == NONE ||
            nearest_alike(lane, time_of(reference, twin) + skew_us, signature) != i) {
            lane->ends[i].sequence = (*unshared)++;
            continue;
        }
        lane->ends[i].sequence = (uint32_t)twin;
        skew_us += (time_of(lane, i) - time_of(reference, twin) - skew_us) / DRIFT_CALLS;
    }
}

void matching_solve(struct matching *matching)
{
    if (!matching->lane_count)
        return;
    find_members(matching);
    qsort_r(matching->lanes, matching->lane_count, sizeof *matching->lanes, by_set, matching);
    for (size_t i = 0; i < matching->lane_count; i++) {
        struct lane *lane = &matching->lanes[i];
        *map_at(&matching->places, lane_key(lane->process, lane->group, lane->direction)) = i + 1;
        qsort(lane->ends, lane->count, sizeof *lane->ends, by_end);
        matching->has_unknown_peers |= set_of(matching, lane) > 2;
    }
    for (size_t first = 0, size; first < matching->lane_count; first += size) {
        struct lane *reference = &matching->lanes[first];
        uint32_t unshared = 0;
        for (; unshared < reference->count; unshared++)
            reference->ends[unshared].sequence = unshared;
        size = matching_set_size(matching, first);
        for (size_t i = 1; i < size; i++)
            number_like(reference + i, reference, &unshared);
    }
}

/* The names of types end in their bits: fp32, bfp16, int8. */
static int64_t bytes_of(const struct systrace_call *call, const struct operation *operation,
                        int members)
{
    int64_t bits = 0;
    for (size_t i = 0; i < call->data_type.size && bits < 1000; i++) {
        char letter = call->data_type.data[i];
        bits = letter >= '0' && letter <= '9' ? bits * 10 + (letter - '0') : 0;
    }
    if (!bits || bits % 8 || bits > 128 || call->count < 0 || operation->count == COUNT_DIFFERS)
        return -1;
    return saturating_multiply(call->count * (bits / 8),
                               operation->count == COUNTS_FOR_EACH ? members : 1);
}

struct collective matching_describe(const struct matching *matching, uint32_t process,
                                    const struct systrace_call *call)
{
    const struct operation *operation = operation_of(call->operation);
    struct collective whole = {
        call->group,
        text_of(""),
        operation->ours ? text_of(operation->ours) : call->operation,
        text_of("mspti"),
        .pattern = operation->pattern,
        .sequence = -1,
        .peer = -1,
        .tag = -1,
        .bytes = -1,
        .device = {DEVICE_NPU, call->device.owner},
        .stream = call->device.lane,
    };
    /* A file that is still being written may have grown. */
    uint32_t index = table_find(&matching->group_names, call->group);
    const uint64_t *place =
        index == TABLE_MISSING
            ? NULL
            : map_find(&matching->places, lane_key(process, index, operation->direction));
    if (!place)
        return whole;
    const struct lane *lane = &matching->lanes[*place - 1];
    const struct call_group *group = &matching->groups[index];
    struct call_end wanted = end_of(call, 0);
    const struct call_end *end = bsearch(&wanted, lane->ends, lane->count, sizeof wanted, by_end);
    int64_t set = set_of(matching, lane);
    whole.members = text_of(group->members);
    whole.bytes = bytes_of(call, operation, group->size);
    if (end && set <= 2)
        whole.sequence = end->sequence;
    if (set == 1 || set == 2)
        whole.peer = lane->rank == group->first_rank ? group->last_rank : group->first_rank;
    return whole;
}

void matching_free(struct matching *matching)
{
    for (size_t i = 0; i < matching->lane_count; i++)
        free(matching->lanes[i].ends);
    for (size_t i = 0; matching->groups && i < matching->group_names.count; i++)
        free(matching->groups[i].members);
    free(matching->lanes);
    free(matching->groups);
    map_free(&matching->places);
    table_free(&matching->group_names);
    table_free(&matching->signatures);
}
