#include "analysis/speed/stages.h"

#include <stdlib.h>

static bool is_first_stage(const struct member_pace *member)
{
    return member->steps_sending_first > member->steps_receiving_first;
}

/* A pipeline is a chain or ring in which one rank sends first. In an exchange of halos, all do. */
static size_t number_chain(const struct pace *pace, uint32_t first, uint32_t *of)
{
    size_t length = 0;
    for (uint32_t at = first; at != NO_MEMBER;) {
        const struct member_pace *member = &pace->members[at];
        if (member->partner_count > 2 || (at != first && is_first_stage(member)))
            return 0;
        of[at] = (uint32_t)length++;
        at = NO_MEMBER;
        for (size_t i = member->partner_count; i-- > 0;)
            if (of[member->partners[i]] == NO_MEMBER)
                at = member->partners[i];
    }
    return length;
}

/* Gives the number of stages. */
static size_t number_stages(const struct pace *pace, uint32_t *of)
{
    size_t count = pace->team.count, longest = 1;
    memset(of, 0xff, count * sizeof *of);
    for (uint32_t member = 0; member < count && longest; member++) {
        if (is_first_stage(&pace->members[member])) {
            size_t length = number_chain(pace, member, of);
            longest = length ? MAX(longest, length) : 0;
        }
    }
    bool is_pipeline = longest > 1;
    bool has_loose_ranks = false;
    for (size_t member = 0; member < count; member++) {
        /* A pipeline whose first stage the run lacks is compared with no other. */
        bool is_loose = is_pipeline && of[member] == NO_MEMBER;
        has_loose_ranks |= is_loose;
        of[member] = is_loose ? (uint32_t)longest++ : is_pipeline ? of[member] : 0;
    }
    return is_pipeline || has_loose_ranks ? longest : 1;
}

void stages_find(struct stages *stages, const struct pace *pace)
{
    size_t count = pace->team.count;
    *stages = (struct stages){xcalloc(count, sizeof *stages->of),
                              xcalloc(count, sizeof *stages->members)};
    stages->count = number_stages(pace, stages->of);
    stages->starts = xcalloc(stages->count + 2, sizeof *stages->starts);
    for (size_t member = 0; member < count; member++)
        stages->starts[stages->of[member] + 2]++;
    for (size_t stage = 0; stage < stages->count; stage++)
        stages->starts[stage + 2] += stages->starts[stage + 1];
    for (uint32_t member = 0; member < count; member++)
        stages->members[stages->starts[stages->of[member] + 1]++] = member;
}

struct cell stage_mean(const struct stages *stages, uint32_t stage, const struct row *row)
{
    struct cell mean = {0};
    for (size_t i = stages->starts[stage]; i < stages->starts[stage + 1]; i++)
        cell_add(&mean, &row->cells[stages->members[i]], 1 / (double)stage_size(stages, stage));
    return mean;
}

void stages_free(struct stages *stages)
{
    free(stages->of);
    free(stages->members);
    free(stages->starts);
}
