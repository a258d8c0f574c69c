/* Which ranks do the same work: those at the same place in their pipelines, or else all. */
#pragma once

#include "analysis/ranks/pace.h"

struct stages {
    uint32_t *of;      /* by member */
    uint32_t *members; /* by stage, and then by rank */
    size_t *starts;    /* in `members`, by stage and one more */
    size_t count;      /* 1 without a pipeline */
};

void stages_find(struct stages *stages, const struct pace *pace);
struct cell stage_mean(const struct stages *stages, uint32_t stage, const struct row *row);
void stages_free(struct stages *stages);

static inline size_t stage_size(const struct stages *stages, uint32_t stage)
{
    return stages->starts[stage + 1] - stages->starts[stage];
}
