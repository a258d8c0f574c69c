#include "import/ascend/groups.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "model/members.h"

#define MAX_GROUPS 1024
#define LARGEST_GROUP (1 << 20)
#define TAGS 1000
/* The files give a collective no stream. It gets its group's tag, above every real stream. */
#define FIRST_STREAM 10000
#define CALLS_IN_A_RUN 1000000

static const struct operation {
    const char *prefix, *name;
    enum collective_pattern pattern;
    bool counts_for_each_member;
} operations[] = {
    {"allReduce", "all_reduce", PATTERN_ALL},
    {"allGather", "all_gather", PATTERN_ALL},
    {"reduceScatter", "reduce_scatter", PATTERN_ALL, true},
    {"alltoall", "all_to_all", PATTERN_ALL, true},
    {"barrier", "barrier", PATTERN_ALL},
    {"broadcast", "broadcast", PATTERN_ROOTED},
    {"reduce", "reduce", PATTERN_ROOTED},
    {"scatter", "scatter", PATTERN_ROOTED},
    {"gather", "gather", PATTERN_ROOTED},
    {"send", "send", PATTERN_SEND},
    {"receive", "recv", PATTERN_RECEIVE},
    {"recv", "recv", PATTERN_RECEIVE},
    {"batchSendRecv", "batch_isend_irecv", PATTERN_COUNT},
};

struct parsed_name {
    struct text type; /* as in hcom_allReduce_ */
    const struct operation *operation;
    int64_t tag, sequence; /* -1 if it has none */
};

/* HCCL's own. */
static uint64_t hash_of_name(struct text name)
{
    uint32_t high = 0, low = 0;
    for (size_t i = 0; i < name.size; i++) {
        high = high * 29 + (uint8_t)name.data[i];
        low = low * 131 + (uint8_t)name.data[i];
    }
    return (uint64_t)high << 32 | low;
}

static bool read_digits(struct text text, uint64_t *number)
{
    *number = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] < '0' || text.data[i] > '9')
            return false;
        *number = *number * 10 + (uint64_t)(text.data[i] - '0');
    }
    return text.size > 0;
}

static void learn_group(struct groups *groups, const struct json_member *group)
{
    int *ranks = NULL;
    size_t count = 0, capacity = 0;
    struct json_walk walk = json_walk(json_find(group->value, "global_ranks"));
    for (struct json_member item; count < LARGEST_GROUP && json_next(&walk, &item);) {
        int64_t rank = json_integer_or(item.value, -1);
        ARRAY_RESERVE(ranks, capacity, count + 1);
        if (rank >= 0 && rank < INT32_MAX)
            ranks[count++] = (int)rank;
    }
    if (count) {
        size_t room = 12 * count + 1;
        struct text role = json_find(group->value, "group_name").text;
        struct listed_group listed = {hash_of_name(group->key), .members = xcalloc(room + 1, 1),
                                      .size = (int64_t)count, .pair = {ranks[0], ranks[count - 1]}};
        listed.members[members_write(ranks, count, listed.members, room)] = '\0';
        listed.label =
            xasprintf("%.*s%s%03" PRIu64, (int)MIN(role.size, 64), role.size ? role.data : "",
                      role.size ? " " : "", listed.hash % TAGS);
        ARRAY_RESERVE(groups->listed, groups->capacity, groups->count + 1);
        groups->listed[groups->count++] = listed;
    }
    free(ranks);
}

void groups_learn(struct groups *groups, struct json_value info)
{
    struct json_walk walk = json_walk(info);
    for (struct json_member group; groups->count < MAX_GROUPS && json_next(&walk, &group);)
        learn_group(groups, &group);
}

static struct parsed_name parse_name(struct text name)
{
    struct parsed_name parsed = {name, NULL, -1, -1};
    int64_t numbers[3]; /* last first */
    size_t count = 0;
    for (const char *bar; count < 3 && (bar = memrchr(name.data, '_', parsed.type.size)); count++) {
        struct text digits = {bar + 1, (size_t)(name.data + parsed.type.size - bar - 1)};
        uint64_t number;
        if (digits.size > 10 || !read_digits(digits, &number))
            break;
        numbers[count] = (int64_t)number;
        parsed.type.size = (size_t)(bar - name.data);
    }
    if (count >= 2) {
        parsed.tag = numbers[count - 1] % TAGS;
        parsed.sequence =
            numbers[count - 2] + (count == 3 ? MAX(numbers[0] - 1, 0) * CALLS_IN_A_RUN : 0);
    }
    size_t skip = text_starts_with(name, "hcom_") ? 5 : text_starts_with(name, "Hcom") ? 4 : 0;
    for (size_t i = 0; i < COUNT_OF(operations) && !parsed.operation; i++) {
        size_t size = strlen(operations[i].prefix);
        if (name.size >= skip + size &&
            strncasecmp(name.data + skip, operations[i].prefix, size) == 0)
            parsed.operation = &operations[i];
    }
    return parsed;
}

/* 0 where a file only numbers its groups from 0, which means nothing on another rank. */
static uint64_t hash_of_group(struct text group)
{
    uint64_t number;
    if (!read_digits(group, &number))
        return hash_of_name(group);
    return number < TAGS ? 0 : number;
}

static const struct listed_group *find_listed(const struct groups *groups, uint64_t hash,
                                              int64_t tag)
{
    const struct listed_group *found = NULL;
    bool is_ambiguous = false;
    for (size_t i = 0; i < groups->count; i++) {
        const struct listed_group *group = &groups->listed[i];
        if (group->hash == hash)
            return group;
        if (!hash && (int64_t)(group->hash % TAGS) == tag) {
            is_ambiguous |= found && strcmp(found->members, group->members) != 0;
            found = group;
        }
    }
    return is_ambiguous ? NULL : found;
}

static int64_t element_bytes(struct text data_type)
{
    int64_t bits = 0;
    size_t at = 0;
    while (at < data_type.size && (data_type.data[at] < '0' || data_type.data[at] > '9'))
        at++;
    for (; at < data_type.size && data_type.data[at] >= '0' && data_type.data[at] <= '9' &&
           bits < 128;
         at++)
        bits = bits * 10 + (data_type.data[at] - '0');
    return bits / 8;
}

static int64_t bytes_of(const struct ascend_collective *given, const struct operation *operation,
                        int64_t group_size)
{
    int64_t size = element_bytes(given->data_type);
    int64_t times = operation && operation->counts_for_each_member ? group_size : 1;
    /* The count of an uneven exchange is that of one peer. */
    bool is_uneven = memmem(given->name.data, given->name.size, "alltoallv", 9);
    if (!size || given->elements < 0 || times <= 0 || is_uneven)
        return -1;
    return saturating_multiply(saturating_multiply(given->elements, size), times);
}

/* The files name no peer, so a message has one only in a group of two. */
static void place_in_group(struct groups *groups, struct feed *feed, struct collective *call,
                           const struct listed_group *listed)
{
    int64_t rank = feed_process(feed)->facts.rank;
    if (collective_is_message(call) && listed && listed->size == 2 &&
        (rank == listed->pair[0] || rank == listed->pair[1])) {
        call->peer = listed->pair[rank == listed->pair[0]];
        call->sequence = SEQUENCE_BY_ORDER;
    } else if (call->pattern >= PATTERN_SEND || call->sequence < 0) {
        groups->has_unmatched = true;
        call->pattern = PATTERN_ROOTED;
        call->sequence = SEQUENCE_BY_ORDER;
        return;
    }
    if (listed)
        call->members = text_of(listed->members);
    else
        feed_guess_members(feed, call->group);
    groups->has_guessed |= !listed;
}

void groups_feed(struct groups *groups, struct feed *feed, const struct ascend_collective *given,
                 enum device_kind kind, uint64_t link)
{
    struct parsed_name name = parse_name(given->name);
    uint64_t hash = hash_of_group(given->group);
    const struct listed_group *listed = find_listed(groups, hash, name.tag);
    char label[24] = "hccl";
    if (hash || name.tag >= 0)
        snprintf(label, sizeof label, "%03" PRIu64, hash ?: (uint64_t)name.tag);
    struct collective call = {
        text_of(listed ? listed->label : label),
        .operation = name.operation ? text_of(name.operation->name) : name.type,
        .timed_by = text_of("msprof"),
        .pattern = name.operation ? name.operation->pattern : PATTERN_COUNT,
        .sequence = name.sequence,
        .peer = -1,
        .tag = -1,
        .bytes = bytes_of(given, name.operation, listed ? listed->size : given->group_size),
        .device = {kind, given->device},
        .stream = FIRST_STREAM + (uint32_t)MAX(name.tag, 0),
    };
    place_in_group(groups, feed, &call, listed);
    feed_device_collective(feed, &call, link, given->begin_ns, given->end_ns);
    struct device_task task = {
        call.device, call.stream,     given->name, name.type,
        link,        given->begin_ns, call.bytes,  .kind = TASK_COMMUNICATION};
    feed_event(feed,
               &(struct event){EVENT_DEVICE_TASK, .time_ns = given->end_ns, .device_task = task});
}

void groups_note(const struct groups *groups, struct notes *notes)
{
    if (groups->has_guessed)
        notes_add(notes, "The files do not list the members of every HCCL group. Such a group is "
                         "taken to be the imported ranks that use it, and may have had more.");
    if (groups->has_unmatched)
        notes_add(notes, "The files do not say whom some sends, receives or collectives were with. "
                         "Their time counts as waiting, but no rank is blamed for it.");
}

void groups_free(struct groups *groups)
{
    for (size_t i = 0; i < groups->count; i++) {
        free(groups->listed[i].label);
        free(groups->listed[i].members);
    }
    free(groups->listed);
}
