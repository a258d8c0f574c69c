/* Groups whose files list no members are taken to be the ranks that use them. Zeroed is empty. */
#pragma once

#include "base/table.h"
#include "model/process.h"

struct guessed_groups {
    struct table names;
    struct guessed_group {
        int *users; /* their streams, until they are settled */
        size_t count, capacity;
        char *members;
    } * items;
    size_t capacity;
};

void guessed_groups_add(struct guessed_groups *groups, struct text name, size_t stream);
/* Once the processes have their ranks. */
void guessed_groups_settle(struct guessed_groups *groups, const struct process *processes,
                           size_t count);
/* Gives members to a call that has a number of its own and none. */
void guessed_groups_fill(const struct guessed_groups *groups, struct collective *call);
void guessed_groups_free(struct guessed_groups *groups);
