/* When a job may fold its small tensors. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/clock.h"
#include "collector/fold_permit.h"

enum { THREAD = 7, STEP_NS = 10 * NS_PER_MS, NEVER = 30000 };

struct job {
    struct fold_permit permit;
    struct control_words words;
    int64_t now_ns, live_bytes;
    int64_t blocks, block_bytes, growth; /* of each step */
    bool frees_elsewhere;
};

static void take_step(struct job *job)
{
    for (int64_t i = 0; i < job->blocks; i++)
        fold_permit_take_block(&job->permit, THREAD, job->block_bytes);
    if (job->frees_elsewhere)
        fold_permit_take_block(&job->permit, THREAD + 1, 0);
    job->now_ns += STEP_NS;
    job->live_bytes += job->growth;
    fold_permit_end_step(&job->permit, &job->words, THREAD, job->live_bytes, job->now_ns);
}

static int steps_until_permit(struct job *job)
{
    int steps = 0;
    for (; !job->words.may_fold && steps < NEVER; steps++)
        take_step(job);
    return steps;
}

static void it_takes_two_calm_seconds_of_many_small_blocks(void **state)
{
    (void)state;
    assert_int_equal(steps_until_permit(&(struct job){.blocks = 200, .block_bytes = 4096}), 201);
    assert_int_equal(steps_until_permit(&(struct job){.blocks = 199, .block_bytes = 4096}), NEVER);
    assert_int_equal(steps_until_permit(&(struct job){.blocks = 200, .block_bytes = 4097}), NEVER);
}

static void growth_or_a_second_thread_keeps_it_back(void **state)
{
    (void)state;
    struct job growing = {.blocks = 200, .block_bytes = 4, .growth = 1};
    assert_int_equal(steps_until_permit(&growing), NEVER);
    struct job shared = {.blocks = 200, .block_bytes = 4, .frees_elsewhere = true};
    assert_int_equal(steps_until_permit(&shared), NEVER);
}

static void each_loss_of_it_makes_the_wait_longer(void **state)
{
    (void)state;
    struct job job = {.blocks = 200, .block_bytes = 4};
    steps_until_permit(&job);
    job.words.may_fold = false;
    assert_int_equal(steps_until_permit(&job), 1601);
    job.frees_elsewhere = true;
    take_step(&job);
    job.frees_elsewhere = false;
    assert_int_equal(steps_until_permit(&job), 12800);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_takes_two_calm_seconds_of_many_small_blocks),
        cmocka_unit_test(growth_or_a_second_thread_keeps_it_back),
        cmocka_unit_test(each_loss_of_it_makes_the_wait_longer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
