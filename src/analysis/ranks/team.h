/* The ranks that an analysis compares, and their groups. A member is an index into `ranks`. */
#pragma once

#include "analysis/ranks/lap.h"
#include "base/map.h"
#include "model/source.h"

struct group {
    char *name, *ranks_text;
    uint32_t *members;  /* those that the team has */
    struct map places;  /* member to its place in `members` */
    size_t count, size; /* `size` includes the ranks that the run lacks */
    size_t hosts;
};

struct team {
    struct source *source;
    struct selection selection;
    const struct process **ranks;
    uint32_t *host_of; /* by member */
    size_t count, capacity, host_capacity;
    struct map by_rank;
    struct table hosts, operations, group_keys;
    struct group *groups;
    size_t group_capacity;
};

/* Takes the steps and times of `selection`. */
void team_init(struct team *team, struct source *source, const struct selection *selection);
void team_add(struct team *team, const struct process *rank);
uint32_t team_member(const struct team *team, int64_t rank);
/* Gives an index into `groups`. */
uint32_t team_group(struct team *team, struct text name, struct text members);
void team_free(struct team *team);
