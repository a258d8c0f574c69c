#include "import/kineto/groups.h"

#include <stdlib.h>

#include "model/members.h"

#define MAX_GROUPS 1024
#define LARGEST_RANK (1 << 20)
#define MOST_RANKS_FILLED_IN (4 << 20)
#define MEMBERS_SIZE 4096

static void add_rank(struct kineto_group *group, int64_t rank)
{
    ARRAY_RESERVE(group->ranks, group->capacity, group->count + 1);
    group->ranks[group->count++] = (int)rank;
}

/* A list, or a string that holds one, up to any "...". */
static void read_ranks(struct kineto_group *group, struct text list)
{
    int64_t rank = -1;
    for (size_t i = 0; i < list.size && list.data[i] != '.' && rank <= LARGEST_RANK; i++) {
        if (list.data[i] >= '0' && list.data[i] <= '9') {
            rank = MAX(rank, 0) * 10 + (list.data[i] - '0');
        } else if (rank >= 0) {
            add_rank(group, rank);
            rank = -1;
        }
    }
}

static uint32_t add_group(struct kineto_groups *groups, struct text name, struct text ranks,
                          int64_t size, bool is_configured)
{
    groups->key.size = 0;
    buffer_add_text(&groups->key, name);
    buffer_add_text(&groups->key, ranks);
    buffer_add_varint(&groups->key, (uint64_t)size << 1 | is_configured);
    uint32_t index = table_find(&groups->keys, buffer_text(&groups->key));
    if (index != TABLE_MISSING)
        return index;
    if (groups->keys.count == MAX_GROUPS || size > LARGEST_RANK)
        return NO_GROUP;
    index = table_add(&groups->keys, buffer_text(&groups->key));
    ARRAY_RESERVE(groups->items, groups->capacity, (size_t)index + 1);
    struct kineto_group *group = &groups->items[index];
    group->name = xasprintf("%.*s", (int)name.size, name.size ? name.data : "");
    group->is_configured = is_configured;
    read_ranks(group, ranks);
    group->size = size > 0 ? size : kineto_name_has(ranks, "...") ? 0 : (int64_t)group->count;
    return index;
}

void kineto_groups_configure(struct kineto_groups *groups, struct json_value pg_config)
{
    struct json_walk walk = json_walk(pg_config);
    for (struct json_member item; json_next(&walk, &item);)
        add_group(groups, json_find(item.value, "pg_name").text,
                  json_find(item.value, "ranks").text,
                  json_integer_or(json_find(item.value, "pg_size"), 0), true);
}

uint32_t kineto_groups_of_call(struct kineto_groups *groups, const struct kineto_record *call)
{
    struct text name = trace_arg(call->event, "Process Group Name").text;
    if (!name.size)
        name = trace_arg(call->event, "Process Group ID").text;
    struct text ranks = trace_arg(call->event, "Process Group Ranks").text;
    int64_t size = kineto_number(call, "Group size", 0);
    return name.size || ranks.size || size > 0 ? add_group(groups, name, ranks, size, false)
                                               : NO_GROUP;
}

size_t kineto_groups_configured(const struct kineto_groups *groups)
{
    size_t count = 0;
    for (size_t i = 0; i < groups->keys.count; i++)
        count += groups->items[i].is_configured;
    return count;
}

uint32_t kineto_groups_world(struct kineto_groups *groups, int64_t world_size)
{
    for (size_t i = 0; i < groups->keys.count; i++)
        if (groups->items[i].size > 1 && groups->items[i].size != world_size)
            return NO_GROUP;
    return world_size > 0 ? add_group(groups, text_of("0"), (struct text){0}, world_size, false)
                          : NO_GROUP;
}

static bool is_whole(const struct kineto_group *group)
{
    return group->size && (int64_t)group->count == group->size;
}

static void copy_configured_ranks(const struct kineto_groups *groups, struct kineto_group *group)
{
    for (size_t i = 0; i < groups->keys.count && !is_whole(group); i++) {
        const struct kineto_group *other = &groups->items[i];
        if (!other->is_configured || !is_whole(other) || strcmp(other->name, group->name) != 0 ||
            (group->size && group->size != other->size))
            continue;
        group->size = other->size;
        for (group->count = 0; group->count < other->count;)
            add_rank(group, other->ranks[group->count]);
    }
}

/* Ranks that were listed at even distances are taken to go on so. */
static void continue_ranks(struct kineto_group *group, int64_t world_size)
{
    if (group->size == world_size && !group->count)
        add_rank(group, 0);
    int stride = group->count > 1 ? group->ranks[1] - group->ranks[0] : group->size == world_size;
    for (size_t i = 1; i < group->count; i++)
        if (group->ranks[i] - group->ranks[i - 1] != stride)
            return;
    int64_t limit = world_size > 0 ? MIN(world_size, LARGEST_RANK) : LARGEST_RANK;
    while (stride > 0 && (int64_t)group->count < group->size &&
           group->ranks[group->count - 1] + stride < limit)
        add_rank(group, group->ranks[group->count - 1] + stride);
}

const struct kineto_group *kineto_groups_get(struct kineto_groups *groups, uint32_t index,
                                             int64_t world_size)
{
    struct kineto_group *group = &groups->items[index];
    if (group->members)
        return group;
    if (!is_whole(group) && groups->ranks_filled_in < MOST_RANKS_FILLED_IN) {
        copy_configured_ranks(groups, group);
        continue_ranks(group, world_size);
        groups->ranks_filled_in += group->count;
    }
    char members[MEMBERS_SIZE];
    size_t size =
        is_whole(group) ? members_write(group->ranks, group->count, members, sizeof members) : 0;
    group->members = xasprintf("%.*s", (int)size, size ? members : "");
    return group;
}

/* PyTorch writes the job's rank. Converters of other tools' traces write the place in the group. */
int64_t kineto_group_peer(const struct kineto_group *group, int64_t own_rank, int64_t written)
{
    if (!*group->members)
        return written;
    if (group->count == 2 && (group->ranks[0] == own_rank || group->ranks[1] == own_rank))
        return group->ranks[group->ranks[0] == own_rank];
    for (size_t i = 0; i < group->count && written != own_rank; i++)
        if (group->ranks[i] == written)
            return written;
    return written >= 0 && written < (int64_t)group->count ? group->ranks[written] : -1;
}

void kineto_groups_free(struct kineto_groups *groups)
{
    for (size_t i = 0; i < groups->keys.count; i++) {
        free(groups->items[i].name);
        free(groups->items[i].ranks);
        free(groups->items[i].members);
    }
    free(groups->items);
    table_free(&groups->keys);
    buffer_free(&groups->key);
}
