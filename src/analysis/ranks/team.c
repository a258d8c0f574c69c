#include "analysis/ranks/team.h"

#include <stdlib.h>

#include "model/members.h"

#define LARGEST_GROUP (1 << 20)

void team_init(struct team *team, struct source *source, const struct selection *selection)
{
    *team = (struct team){source, *selection};
    team->selection.ranks.count = 0;
}

void team_add(struct team *team, const struct process *rank)
{
    ARRAY_RESERVE(team->ranks, team->capacity, team->count + 1); /* NOLINT(*-sizeof-expression) */
    ARRAY_RESERVE(team->host_of, team->host_capacity, team->count + 1);
    *map_at(&team->by_rank, (uint64_t)rank->rank) = team->count;
    team->host_of[team->count] = table_add(&team->hosts, text_of(rank->host));
    team->ranks[team->count++] = rank;
}

uint32_t team_member(const struct team *team, int64_t rank)
{
    const uint64_t *member = map_find(&team->by_rank, (uint64_t)rank);
    return member ? (uint32_t)*member : NO_MEMBER;
}

static struct group make_group(const struct team *team, struct text name, struct text members)
{
    struct group group = {xasprintf("%.*s", (int)name.size, name.data),
                          xasprintf("%.*s", (int)members.size, members.data)};
    struct members_walk walk = members_walk(members);
    struct map hosts = {0};
    size_t capacity = 0;
    for (int64_t rank; group.size < LARGEST_GROUP && members_next(&walk, &rank); group.size++) {
        uint32_t member = team_member(team, rank);
        if (member == NO_MEMBER || map_find(&group.places, member))
            continue;
        ARRAY_RESERVE(group.members, capacity, group.count + 1);
        *map_at(&group.places, member) = group.count;
        group.members[group.count++] = member;
        map_at(&hosts, team->host_of[member]);
    }
    group.hosts = hosts.count;
    map_free(&hosts);
    return group;
}

uint32_t team_group(struct team *team, struct text name, struct text members)
{
    uint64_t key[] = {text_hash(name), text_hash(members)};
    size_t known = team->group_keys.count;
    uint32_t index = table_add(&team->group_keys, (struct text){(const char *)key, sizeof key});
    if (index == known) {
        ARRAY_RESERVE(team->groups, team->group_capacity, known + 1);
        team->groups[index] = make_group(team, name, members);
    }
    return index;
}

void team_free(struct team *team)
{
    for (size_t i = 0; i < team->group_keys.count; i++) {
        free(team->groups[i].name);
        free(team->groups[i].ranks_text);
        free(team->groups[i].members);
        map_free(&team->groups[i].places);
    }
    free(team->groups);
    free(team->ranks);
    free(team->host_of);
    map_free(&team->by_rank);
    table_free(&team->hosts);
    table_free(&team->operations);
    table_free(&team->group_keys);
}
