#include "collector/fold_permit.h"

#include "base/clock.h"

#define CALM_STEPS 100
#define CALM_NS (2 * NS_PER_SECOND)
/* Below this, their records and stacks cost under about 0.4% of the job's time. */
#define LEAST_BLOCKS_PER_SECOND 20000
/* Each time that the job gives the permit back, it waits 8 times as long, so a rare leak shows. */
#define WAIT_BITS_PER_REFUSAL 3
#define MOST_REFUSALS 10

static void wait_afresh(struct fold_permit *permit, int64_t live_bytes, int64_t now_ns)
{
    *permit = (struct fold_permit){.thread = permit->thread,
                                   .refusals = permit->refusals,
                                   .calm_since_ns = now_ns,
                                   .highest_bytes = live_bytes};
}

static bool has_waited(const struct fold_permit *permit, int64_t now_ns)
{
    int64_t factor = 1LL << (WAIT_BITS_PER_REFUSAL * permit->refusals);
    return permit->calm_steps >= CALM_STEPS * factor &&
           now_ns - permit->calm_since_ns >= CALM_NS * factor;
}

void fold_permit_end_step(struct fold_permit *permit, struct control_words *words, uint32_t thread,
                          int64_t live_bytes, int64_t now_ns)
{
    fold_permit_take_block(permit, thread, 0);
    bool is_given_back = permit->is_given && !words->may_fold;
    if (permit->is_given && !is_given_back && !permit->has_other_threads)
        return;
    permit->refusals = MIN(permit->refusals + permit->is_given, MOST_REFUSALS);
    permit->calm_steps++;
    if (permit->is_given || permit->has_other_threads || live_bytes > permit->highest_bytes) {
        wait_afresh(permit, live_bytes, now_ns);
    } else if (has_waited(permit, now_ns)) {
        double seconds = (double)(now_ns - permit->calm_since_ns) / NS_PER_SECOND;
        permit->is_given = (double)permit->small_blocks >= LEAST_BLOCKS_PER_SECOND * seconds;
        if (!permit->is_given)
            wait_afresh(permit, live_bytes, now_ns);
    }
    if (words->may_fold != permit->is_given)
        words->may_fold = permit->is_given;
}
