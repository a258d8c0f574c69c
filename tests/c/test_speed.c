/* The analyses of speed, on made-up clusters whose right answers are known exactly. */
#include "analysis/ranks/aligned.h"
#include "analysis/speed/speed.h"
#include "model/members.h"
#include "support/check.h"
#include "support/cluster.h"

#define MS NS_PER_MS
#define HEALTHY                                                                                \
    .ranks = 8, .ranks_per_node = 4, .steps = 100, .work_ns = 90 * MS, .transfer_ns = 10 * MS, \
    .jitter = 0.01
#define FAULT(name, condition, ns, of)                               \
    static int64_t name(int rank, int step, enum activity *activity) \
    {                                                                \
        (void)rank, (void)step;                                      \
        *activity = of;                                              \
        return (condition) ? (ns) : 0;                               \
    }

static struct verdict {
    struct source *source;
    struct speed speed;
    struct findings findings;
} verdict;

static int forget(void **state)
{
    (void)state;
    speed_free(&verdict.speed);
    findings_free(&verdict.findings);
    source_close(verdict.source);
    verdict = (struct verdict){0};
    return 0;
}

static void examine(struct cluster cluster)
{
    forget(NULL);
    verdict.source = cluster_run(&cluster);
    source_align(verdict.source);
    speed_judge(&verdict.speed, verdict.source, &SELECT_EVERYTHING, &verdict.findings);
    findings_sort(&verdict.findings);
}

static const struct finding *judge(struct cluster cluster, size_t count)
{
    examine(cluster);
    assert_int_equal(verdict.findings.count, count);
    return verdict.findings.items;
}

static void assert_finding(const struct finding *finding, enum finding_kind kind, enum cause cause,
                           int64_t first_rank, int64_t last_rank, double slowdown)
{
    assert_int_equal(finding->kind, kind);
    assert_int_equal(finding->cause, cause);
    assert_int_equal(finding->ranks.count, 1);
    assert_int_equal(finding->ranks.ranges[0].first, first_rank);
    assert_int_equal(finding->ranks.ranges[0].last, last_rank);
    assert_float_equal(finding->slowdown, slowdown, slowdown / 50);
}

FAULT(slow_start, rank == 2 && step < 9, 80 * MS, ACTIVITY_NONE)

static void noise_and_warm_up_are_no_faults(void **state)
{
    (void)state;
    struct cluster cluster = {HEALTHY, .extra_ns = slow_start};
    cluster.jitter = 0.1;
    cluster.steps = 3000;
    judge(cluster, 0);
    assert_float_equal(verdict.speed.slowdown, 1, 0);
}

FAULT(rank_5_from_40, rank == 5 && step >= 40, 30 * MS, ACTIVITY_NONE)
FAULT(rank_5_for_a_while, rank == 5 && step >= 40 && step <= 60, 30 * MS, ACTIVITY_LOADER)
FAULT(rank_5_now_and_then, rank == 5 && step % 10 == 0, 80 * MS, ACTIVITY_GC)

static void a_straggler_has_its_steps_and_its_cost(void **state)
{
    (void)state;
    const struct finding *finding = judge((struct cluster){HEALTHY, .extra_ns = rank_5_from_40}, 1);
    assert_finding(finding, FINDING_SLOW_RANK, CAUSE_COMPUTE, 5, 5, 1.3);
    assert_int_equal(finding->step, 40);
    assert_false(finding->resolved);
    assert_in_range(finding->lost_ns, 61 * 29 * MS, 61 * 31 * MS);

    finding = judge((struct cluster){HEALTHY, .extra_ns = rank_5_for_a_while}, 1);
    assert_finding(finding, FINDING_SLOW_RANK, CAUSE_DATALOADER, 5, 5, 1.3);
    assert_int_equal(finding->last_step, 60);
    assert_true(finding->resolved);

    finding = judge((struct cluster){HEALTHY, .extra_ns = rank_5_now_and_then}, 1);
    assert_finding(finding, FINDING_SLOW_RANK, CAUSE_GC, 5, 5, 1.08);
}

FAULT(rank_1_from_40, rank == 1 && step >= 40, 30 * MS, ACTIVITY_NONE)

/* No straight line fits it, so some calls seem to finish before their last member has come. */
static int64_t unsteady(int node, int64_t since_start_ns)
{
    return node && since_start_ns > 4000 * MS ? 300 * NS_PER_US : 0;
}

static void a_transfer_shorter_than_the_clocks_error_hides_no_straggler(void **state)
{
    (void)state;
    struct cluster cluster = {.ranks = 2,
                              .steps = 100,
                              .work_ns = 100 * MS,
                              .extra_ns = rank_1_from_40,
                              .clock_ahead_ns = unsteady};
    for (cluster.meets = BY_ALL_REDUCE; cluster.meets <= BY_MESSAGE; cluster.meets++) {
        for (cluster.ranks_per_node = 1; cluster.ranks_per_node <= 2; cluster.ranks_per_node++) {
            cluster.transfer_ns = cluster.ranks_per_node == 1 ? 20 * NS_PER_US : 0;
            assert_finding(judge(cluster, 1), FINDING_SLOW_RANK, CAUSE_COMPUTE, 1, 1, 1.3);
        }
    }
}

FAULT(one_stray, rank == 5 && (step == 37 || step >= 40), 30 * MS, ACTIVITY_NONE)
FAULT(strays_in_noise, rank == 5 && step >= 30,
      step == 31 || step == 32 || step >= 40 ? 60 * MS : 8 * MS, ACTIVITY_NONE)
FAULT(faint_spell_first, rank == 5 && step >= 10 && (step < 20 || step >= 40),
      step < 20 ? 8 * MS : 60 * MS, ACTIVITY_NONE)
FAULT(like_spell_first, rank == 5 && step >= 10 && (step < 20 || step >= 40), 30 * MS,
      ACTIVITY_NONE)
FAULT(lull_at_the_start, rank == 5 && step != 3, 30 * MS, ACTIVITY_NONE)
FAULT(stutter_first, rank == 5 && step >= 40 && step != 42, 30 * MS, ACTIVITY_NONE)

static void noise_before_a_fault_does_not_date_it(void **state)
{
    (void)state;
    assert_int_equal(judge((struct cluster){HEALTHY, .extra_ns = one_stray}, 1)->step, 40);
    assert_int_equal(judge((struct cluster){HEALTHY, .extra_ns = strays_in_noise}, 1)->step, 40);
    assert_int_equal(judge((struct cluster){HEALTHY, .extra_ns = faint_spell_first}, 1)->step, 40);
    assert_int_equal(judge((struct cluster){HEALTHY, .extra_ns = like_spell_first}, 1)->step, 10);
    assert_int_equal(judge((struct cluster){HEALTHY, .extra_ns = stutter_first}, 1)->step, 40);
    assert_int_equal(judge((struct cluster){HEALTHY, .extra_ns = lull_at_the_start}, 1)->step, 2);
}

FAULT(rank_5_throughout, rank == 5, 18 * MS, ACTIVITY_NONE)

static int64_t forward_has_its_share(int rank)
{
    return rank == 5 ? 36 * MS : 30 * MS;
}

static int64_t forward_has_it_all(int rank)
{
    return rank == 5 ? 48 * MS : 30 * MS;
}

static void a_core_that_is_slow_at_everything_must_stay_so(void **state)
{
    (void)state;
    struct cluster cluster = {HEALTHY, .extra_ns = rank_5_throughout,
                              .forward_ns = forward_has_its_share};
    assert_finding(judge(cluster, 1), FINDING_SLOW_RANK, CAUSE_COMPUTE, 5, 5, 1.18);
    size_t notes = notes_count(&verdict.source->notes);
    cluster.steps = 40;
    judge(cluster, 0);
    assert_int_equal(notes_count(&verdict.source->notes), notes + 1);
    cluster.forward_ns = forward_has_it_all;
    assert_finding(judge(cluster, 1), FINDING_SLOW_RANK, CAUSE_COMPUTE, 5, 5, 1.18);
}

static int64_t rank_5_waits(int rank)
{
    return rank == 5 ? 15 * MS : 0;
}

static void threads_that_move_a_late_rank_s_data_are_no_rivals(void **state)
{
    (void)state;
    struct cluster cluster = {HEALTHY, .overlap_ns = 10 * MS, .rival_pid = 105,
                              .cpu_wait_ns = rank_5_waits, .forward_ns = forward_has_its_share};
    cluster.steps = 40;
    judge(cluster, 0);
    cluster.rival_pid = 7;
    assert_finding(judge(cluster, 1), FINDING_SLOW_RANK, CAUSE_CPU_CONTENTION, 5, 5, 1.15);
    cluster.rival_pid = 105;
    cluster.overlap_ns = 0;
    assert_finding(judge(cluster, 1), FINDING_SLOW_RANK, CAUSE_CPU_CONTENTION, 5, 5, 1.15);
}

FAULT(all_a_little_and_rank_5_more, step >= 50, rank == 5 ? 60 * MS : 18 * MS, ACTIVITY_NONE)

static void a_slow_rank_does_not_make_a_finding_of_slower_cores(void **state)
{
    (void)state;
    struct cluster cluster = {HEALTHY, .extra_ns = all_a_little_and_rank_5_more,
                              .forward_ns = forward_has_its_share};
    assert_int_equal(judge(cluster, 1)->kind, FINDING_SLOW_RANK);
}

static int spell_steps;
static int64_t spell_ns;
FAULT(gc_spell, step >= 30 && step < 50, 30 * MS, ACTIVITY_GC)

static int64_t network_spell(int step)
{
    return step >= 30 && step < 30 + spell_steps ? spell_ns : 0;
}

static void a_spell_that_is_over_must_be_long_or_large_or_the_job_s_own(void **state)
{
    (void)state;
    struct cluster cluster = {HEALTHY, .extra_transfer_ns = network_spell};
    cluster.steps = 150;
    spell_steps = 20, spell_ns = 30 * MS;
    judge(cluster, 0);
    const struct notes *notes = &verdict.source->notes;
    assert_true(text_starts_with(notes_line(notes, notes_count(notes) - 1), "From step 30 to 49"));
    spell_steps = 90;
    assert_finding(judge(cluster, 1), FINDING_SLOW_STEPS, CAUSE_NETWORK, 0, 7, 1.3);
    spell_steps = 20, spell_ns = 80 * MS;
    assert_finding(judge(cluster, 1), FINDING_SLOW_STEPS, CAUSE_NETWORK, 0, 7, 1.8);
    assert_finding(judge((struct cluster){HEALTHY, .extra_ns = gc_spell}, 1), FINDING_SLOW_STEPS,
                   CAUSE_GC, 0, 7, 1.3);
}

FAULT(rank_5_briefly, rank == 5 && step >= 40 && step < 45, 300 * MS, ACTIVITY_NONE)

static uint32_t detail_after_an_anomaly(int step)
{
    return step == 41 || step == 42 ? STEP_DETAILED | STEP_FOLLOWS_ANOMALY : 0;
}

static void detail_after_an_anomaly_hides_no_fault(void **state)
{
    (void)state;
    struct cluster cluster = {HEALTHY, .extra_ns = rank_5_briefly};
    int64_t lost_ns = judge(cluster, 1)->lost_ns;
    cluster.step_flags = detail_after_an_anomaly;
    assert_int_equal(judge(cluster, 1)->lost_ns, lost_ns);
}

FAULT(two_ranks, rank == 1 || rank == 6, rank == 1 ? 50 * MS : 20 * MS, ACTIVITY_NONE)
FAULT(second_node, rank >= 4 && step >= 20, 40 * MS, ACTIVITY_IO)

static void stragglers_do_not_hide_each_other(void **state)
{
    (void)state;
    const struct finding *findings = judge((struct cluster){HEALTHY, .extra_ns = two_ranks}, 2);
    assert_finding(&findings[0], FINDING_SLOW_RANK, CAUSE_COMPUTE, 1, 1, 1.5);
    assert_finding(&findings[1], FINDING_SLOW_RANK, CAUSE_COMPUTE, 6, 6, 1.2);
    assert_float_equal(verdict.speed.slowdown, 1.5, 0.02);

    findings = judge((struct cluster){HEALTHY, .extra_ns = second_node}, 1);
    assert_finding(findings, FINDING_SLOW_RANK, CAUSE_IO, 4, 7, 1.4);
    assert_string_equal(findings->node, "node1");
}

/* The rest of rank 7's node, and of 32 ranks more than are told of one by one. */
FAULT(grave_beside_slight,
      rank == 7 || (rank >= 4 && (rank < 7 || rank % 3 == 0) && step >= 40 && step < 48),
      rank == 7 ? 80 * MS : 20 * MS, ACTIVITY_NONE)

static void a_slight_fault_does_not_share_the_blame_for_a_grave_one(void **state)
{
    (void)state;
    struct cluster cluster = {HEALTHY, .extra_ns = grave_beside_slight};
    for (cluster.ranks = 8; cluster.ranks <= 32; cluster.ranks *= 4) {
        examine(cluster);
        assert_finding(verdict.findings.items, FINDING_SLOW_RANK, CAUSE_COMPUTE, 7, 7, 1.78);
        assert_string_equal(verdict.findings.items->node, "");
    }
}

FAULT(taking_turns, rank == step * 5 % 8, 40 * MS, ACTIVITY_NONE)
FAULT(taking_long_turns, rank == step / 12 % 8, 40 * MS, ACTIVITY_NONE)

static void work_that_moves_blames_no_card(void **state)
{
    (void)state;
    assert_finding(judge((struct cluster){HEALTHY, .extra_ns = taking_turns}, 1), FINDING_IMBALANCE,
                   CAUSE_UNEVEN_WORK, 0, 7, 140.0 / 105);
    assert_finding(judge((struct cluster){HEALTHY, .extra_ns = taking_long_turns}, 1),
                   FINDING_IMBALANCE, CAUSE_UNEVEN_WORK, 0, 7, 140.0 / 105);
}

FAULT(all_from_50, step >= 50, 20 * MS, ACTIVITY_GC)
FAULT(all_loaders, true, 25 * MS, ACTIVITY_LOADER)
FAULT(one_stall, rank == 3 && step == 70, 9900 * MS, ACTIVITY_LOADER)

static int64_t network_from_50(int step)
{
    return step >= 50 ? 25 * MS : 0;
}

static int64_t gc_and_a_checkpoint(int rank, int step, enum activity *activity)
{
    (void)rank;
    *activity = step == 90 ? ACTIVITY_IO : ACTIVITY_GC;
    return step == 90 ? 450 * MS : step >= 85 ? 20 * MS : 0;
}

static void the_whole_job_can_be_slow(void **state)
{
    (void)state;
    const struct finding *finding = judge((struct cluster){HEALTHY, .extra_ns = all_from_50}, 1);
    assert_finding(finding, FINDING_SLOW_STEPS, CAUSE_GC, 0, 7, 1.2);
    assert_int_equal(finding->step, 50);

    finding = judge((struct cluster){HEALTHY, .extra_ns = gc_and_a_checkpoint}, 1);
    assert_finding(finding, FINDING_SLOW_STEPS, CAUSE_GC, 0, 7, 1.2);

    finding = judge((struct cluster){HEALTHY, .extra_transfer_ns = network_from_50}, 1);
    assert_finding(finding, FINDING_SLOW_STEPS, CAUSE_NETWORK, 0, 7, 1.25);

    finding = judge((struct cluster){HEALTHY, .extra_ns = all_loaders}, 1);
    assert_finding(finding, FINDING_SLOW_STEPS, CAUSE_DATALOADER, 0, 7, 1.25);
    assert_in_range(finding->lost_ns_per_step, 24 * MS, 26 * MS);

    finding = judge((struct cluster){HEALTHY, .extra_ns = one_stall}, 1);
    assert_finding(finding, FINDING_SLOW_STEPS, CAUSE_DATALOADER, 3, 3, 99);
    assert_int_equal(finding->step, 70);
    assert_true(finding->resolved);
}

static int first_wait;
FAULT(prefetch_runs_out, step >= first_wait, step == first_wait ? 12 * MS : 30 * MS,
      ACTIVITY_LOADER)
FAULT(loader_gets_worse, true, step >= 60 ? 45 * MS : 15 * MS, ACTIVITY_LOADER)

static void a_loader_that_prefetching_hid_at_first_has_its_whole_cost(void **state)
{
    (void)state;
    struct cluster cluster = {HEALTHY, .extra_ns = prefetch_runs_out};
    for (first_wait = 2; first_wait < 14; first_wait++) {
        const struct finding *finding = judge(cluster, 1);
        assert_int_equal(finding->cause, CAUSE_DATALOADER);
        assert_in_range(finding->step, first_wait, first_wait + 1);
        int64_t waited_ns = (100 - first_wait) * 30 * MS + 12 * MS;
        assert_in_range(finding->lost_ns, waited_ns * 0.94, waited_ns * 1.02);
    }

    /* The first stretch that later ones are compared with is longer in a long run. */
    cluster.ranks = 2;
    cluster.steps = 1100;
    first_wait = 45;
    const struct finding *finding = judge(cluster, 1);
    assert_in_range(finding->step, 45, 46);
    assert_finding(finding, FINDING_SLOW_STEPS, CAUSE_DATALOADER, 0, 1, 1.3);

    finding = judge((struct cluster){HEALTHY, .extra_ns = loader_gets_worse}, 1);
    assert_int_equal(finding->step, 60);
}

FAULT(rank_1_at_the_very_end, rank == 1 && step > 59980, 30 * MS, ACTIVITY_NONE)
FAULT(rank_1_long_ago, rank == 1 && step > 10000 && step < 20000, 30 * MS, ACTIVITY_NONE)

static void a_long_run_keeps_its_latest_steps_and_a_sample_of_the_rest(void **state)
{
    (void)state;
    struct cluster cluster = {HEALTHY, .extra_ns = rank_1_at_the_very_end};
    cluster.ranks = 2;
    cluster.steps = 60000;
    const struct finding *finding = judge(cluster, 1);
    assert_finding(finding, FINDING_SLOW_RANK, CAUSE_COMPUTE, 1, 1, 1.3);
    assert_int_equal(finding->step, 59981);
    assert_in_range(verdict.speed.pace.sheet.count, 1, 4096);

    cluster.extra_ns = rank_1_long_ago;
    finding = judge(cluster, 1);
    assert_finding(finding, FINDING_SLOW_RANK, CAUSE_COMPUTE, 1, 1, 1.3);
    assert_in_range(finding->step, 10001, 10200);
    assert_in_range(finding->lost_ns, 290 * NS_PER_SECOND, 310 * NS_PER_SECOND);
}

static int64_t ahead_and_fast(int node, int64_t since_start_ns)
{
    return node * (3 * NS_PER_SECOND + since_start_ns / 10000);
}

/* Fast for the first half hour, and then as much too slow. */
static int64_t wandering(int node, int64_t since_start_ns)
{
    return node * MIN(since_start_ns, 3600 * NS_PER_SECOND - since_start_ns) / 100000;
}

static void clocks_are_aligned_before_any_rank_is_blamed(void **state)
{
    (void)state;
    const struct finding *finding = judge(
        (struct cluster){HEALTHY, .extra_ns = rank_5_from_40, .clock_ahead_ns = ahead_and_fast}, 1);
    assert_finding(finding, FINDING_SLOW_RANK, CAUSE_COMPUTE, 5, 5, 1.3);
    const struct node_clock *far = &source_clocks(verdict.source).nodes[1];
    assert_in_range(node_clock_offset_ns(far), 3000 * MS, 3001 * MS);
    assert_float_equal(node_clock_drift(far) * 1e6, 100, 1);
    assert_in_range(far->ahead.error_ns, 9 * MS, 11 * MS);

    struct cluster cluster = {HEALTHY, .clock_ahead_ns = wandering};
    cluster.ranks = 2;
    cluster.ranks_per_node = 1;
    cluster.steps = 36000;
    judge(cluster, 0);
    far = &source_clocks(verdict.source).nodes[1];
    for (int64_t ns = 0; ns < 3600 * NS_PER_SECOND; ns += 100 * NS_PER_SECOND)
        assert_in_range(clock_curve_at(&far->ahead, CLUSTER_START_NS + ns) - wandering(1, ns) +
                            far->ahead.error_ns,
                        0, 2 * far->ahead.error_ns);
}

static void too_few_steps_are_not_judged(void **state)
{
    (void)state;
    struct cluster cluster = {HEALTHY, .extra_ns = two_ranks};
    cluster.steps = 5;
    judge(cluster, 0);
    assert_true(verdict.speed.slowdown < 0);
    assert_true(text_starts_with(notes_line(&verdict.source->notes, 0), "There are too few steps"));
}

static void members_survive_their_text(void **state)
{
    (void)state;
    static const int ranks[] = {0, 1, 2, 3, 8, 16, 24, 32, 5, 7, 4};
    char text[64];
    size_t size = members_write(ranks, COUNT_OF(ranks), text, sizeof text);
    assert_string_equal(text, "0-3,8-32:8,5,7,4");
    struct members_walk walk = members_walk((struct text){text, size});
    int64_t rank;
    for (size_t i = 0; i < COUNT_OF(ranks); i++) {
        assert_true(members_next(&walk, &rank));
        assert_int_equal(rank, ranks[i]);
    }
    assert_false(members_next(&walk, &rank));
    assert_int_equal(members_write(ranks, COUNT_OF(ranks), text, size), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(noise_and_warm_up_are_no_faults),
        cmocka_unit_test(a_straggler_has_its_steps_and_its_cost),
        cmocka_unit_test(noise_before_a_fault_does_not_date_it),
        cmocka_unit_test(a_core_that_is_slow_at_everything_must_stay_so),
        cmocka_unit_test(threads_that_move_a_late_rank_s_data_are_no_rivals),
        cmocka_unit_test(a_slow_rank_does_not_make_a_finding_of_slower_cores),
        cmocka_unit_test(a_spell_that_is_over_must_be_long_or_large_or_the_job_s_own),
        cmocka_unit_test(detail_after_an_anomaly_hides_no_fault),
        cmocka_unit_test(stragglers_do_not_hide_each_other),
        cmocka_unit_test(a_slight_fault_does_not_share_the_blame_for_a_grave_one),
        cmocka_unit_test(work_that_moves_blames_no_card),
        cmocka_unit_test(the_whole_job_can_be_slow),
        cmocka_unit_test(a_loader_that_prefetching_hid_at_first_has_its_whole_cost),
        cmocka_unit_test(a_long_run_keeps_its_latest_steps_and_a_sample_of_the_rest),
        cmocka_unit_test(a_transfer_shorter_than_the_clocks_error_hides_no_straggler),
        cmocka_unit_test(clocks_are_aligned_before_any_rank_is_blamed),
        cmocka_unit_test(too_few_steps_are_not_judged),
        cmocka_unit_test(members_survive_their_text),
    };
    return cmocka_run_group_tests(tests, NULL, forget);
}
