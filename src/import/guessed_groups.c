#include "import/guessed_groups.h"

#include <stdlib.h>

#include "base/map.h"
#include "model/members.h"

#define MAX_GROUPS 65536

void guessed_groups_add(struct guessed_groups *groups, struct text name, size_t stream)
{
    uint32_t index = groups->names.count < MAX_GROUPS ? table_add(&groups->names, name)
                                                      : table_find(&groups->names, name);
    if (index == TABLE_MISSING)
        return;
    ARRAY_RESERVE(groups->items, groups->capacity, groups->names.count);
    struct guessed_group *group = &groups->items[index];
    for (size_t i = group->count; i-- > 0;)
        if (group->users[i] == (int)stream)
            return;
    ARRAY_RESERVE(group->users, group->capacity, group->count + 1);
    group->users[group->count++] = (int)stream;
}

static int by_value(const void *left, const void *right)
{
    return COMPARE(*(const int *)left, *(const int *)right);
}

void guessed_groups_settle(struct guessed_groups *groups, const struct process *processes,
                           size_t count)
{
    struct map ranks = {0};
    for (const struct process *process = processes; process < processes + count; process++)
        if (process->role == ROLE_RANK && process->rank <= INT32_MAX)
            *map_at(&ranks, process->stream) = (uint64_t)process->rank;
    for (size_t index = 0; index < groups->names.count; index++) {
        struct guessed_group *group = &groups->items[index];
        size_t kept = 0, room = 12 * group->count;
        for (size_t i = 0; i < group->count; i++) {
            const uint64_t *rank = map_find(&ranks, (uint64_t)group->users[i]);
            if (rank)
                group->users[kept++] = (int)*rank;
        }
        qsort(group->users, kept, sizeof *group->users, by_value);
        group->members = xcalloc(room + 1, 1);
        group->members[members_write(group->users, kept, group->members, room)] = '\0';
    }
    map_free(&ranks);
}

void guessed_groups_fill(const struct guessed_groups *groups, struct collective *call)
{
    uint32_t index = call->members.size || call->sequence < 0
                         ? TABLE_MISSING
                         : table_find(&groups->names, call->group);
    if (index != TABLE_MISSING && groups->items[index].members)
        call->members = text_of(groups->items[index].members);
}

void guessed_groups_free(struct guessed_groups *groups)
{
    for (size_t i = 0; i < groups->names.count; i++) {
        free(groups->items[i].users);
        free(groups->items[i].members);
    }
    free(groups->items);
    table_free(&groups->names);
}
