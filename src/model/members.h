/* A group's ranks as text, in the group's own order: "0-3,8", or with a stride "0-1016:8". */
#pragma once

#include "base/text.h"

/* Gives the size, or 0 if it does not fit. It allocates nothing, so the job can call it. */
size_t members_write(const int *ranks, size_t count, char *to, size_t capacity);

struct members_walk {
    struct text rest;
    int64_t next, last, stride;
};

static inline struct members_walk members_walk(struct text members)
{
    return (struct members_walk){members, 0, -1, 1};
}

/* False at the end, and from where the text makes no sense. */
bool members_next(struct members_walk *walk, int64_t *rank);
