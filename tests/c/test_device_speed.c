/* Verdicts on speed from device times. The right slowdown is that of the same job without its
 * fault. */
#include "analysis/ranks/aligned.h"
#include "analysis/speed/speed.h"
#include "support/ageing.h"
#include "support/check.h"
#include "support/device_cluster.h"
#include "trace/run.h"
#include "trace/writer.h"

#define MS NS_PER_MS
#define RANK_5 .slow_ranks = 1 << 5

static struct verdict {
    struct source *source;
    struct speed speed;
    struct findings findings;
    double ns;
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

static void judge(struct device_cluster cluster, size_t count)
{
    forget(NULL);
    verdict.source = device_cluster_run(&cluster, &verdict.ns);
    source_align(verdict.source);
    speed_judge(&verdict.speed, verdict.source, &SELECT_EVERYTHING, &verdict.findings);
    for (size_t i = 0; verdict.findings.count != count && i < verdict.findings.count; i++)
        print_error("%s\n", buffer_string(&verdict.findings.items[i].claim));
    assert_int_equal(verdict.findings.count, count);
}

static void expect_against(struct device_cluster cluster, struct device_cluster healthy,
                           enum finding_kind kind, enum cause cause)
{
    double healthy_ns;
    source_close(device_cluster_run(&healthy, &healthy_ns));
    judge(cluster, 1);
    const struct finding *finding = verdict.findings.items;
    assert_int_equal(finding->kind, kind);
    assert_string_equal(cause_name(finding->cause), cause_name(cause));
    for (int rank = 0; rank < DEVICE_RANKS; rank++)
        assert_int_equal(number_set_has(&finding->ranks, rank), cluster.slow_ranks >> rank & 1);
    double slowdown = verdict.ns / healthy_ns;
    assert_float_equal(finding->slowdown, slowdown, slowdown / 25);
}

static void expect(struct device_cluster cluster, enum cause cause)
{
    struct device_cluster healthy = cluster;
    healthy.slow_ranks = 0;
    expect_against(cluster, healthy, FINDING_SLOW_RANK, cause);
}

static bool has_note(const char *words)
{
    for (size_t i = 0; i < notes_count(&verdict.source->notes); i++) {
        struct text note = notes_line(&verdict.source->notes, i);
        if (memmem(note.data, note.size, words, strlen(words)))
            return true;
    }
    return false;
}

static void a_healthy_job_has_no_finding(void **state)
{
    (void)state;
    judge((struct device_cluster){8}, 0);
    judge((struct device_cluster){.is_pipeline = true, .steps_ahead = 1}, 0);
    /* The device never waits for this loader. */
    judge((struct device_cluster){8, .steps_ahead = 2, .loader_ns = 40 * MS}, 0);
    assert_float_equal(verdict.speed.slowdown, 1, 0);
}

static void a_slow_card_is_found_however_far_hosts_run_ahead(void **state)
{
    (void)state;
    static const int aheads[] = {0, 3, 100}, buckets[] = {1, 4, 20};
    for (size_t i = 0; i < COUNT_OF(aheads) * COUNT_OF(buckets); i++)
        expect((struct device_cluster){buckets[i / 3], .steps_ahead = aheads[i % 3], RANK_5,
                                       i % 2 ? 0.1 : 0.5},
               CAUSE_COMPUTE);
    expect((struct device_cluster){8, .blocking = true, RANK_5, 0.3}, CAUSE_COMPUTE);
    expect((struct device_cluster){8, .with_tasks = true, .steps_ahead = 1, RANK_5, 0.3},
           CAUSE_COMPUTE);
}

static void calls_that_are_issued_late_stay_in_their_step(void **state)
{
    (void)state;
    expect((struct device_cluster){8, .steps_ahead = 3, .issues_late = true, RANK_5, 0.3},
           CAUSE_COMPUTE);
    assert_in_range(verdict.speed.pace.sheet.count, 37, 39);
}

static struct source *aged_copy(struct source *source, const char *directory)
{
    struct error err;
    for (size_t i = 0; i < source->process_count; i++) {
        struct process process = source->processes[i];
        process.facts.rank = process.rank;
        struct trace_writer *writer = must_exist(trace_writer_open(directory, &process, &err));
        struct cursor *cursor = source->read(source, &source->processes[i], &SELECT_EVERYTHING);
        for (struct event event; cursor->next(cursor, &event);)
            trace_writer_add(writer, &event);
        cursor->close(cursor);
        trace_writer_flush(writer);
        trace_writer_close(writer);
    }
    assert_true(age_node(directory, "node0", 4) && age_node(directory, "node1", 4));
    return must_exist(run_open(directory, (struct attempt_choice){0}, &err));
}

static void ageing_keeps_a_slow_card_that_its_host_runs_ahead_of(void **state)
{
    judge((struct device_cluster){4, .steps_ahead = 2, RANK_5, 0.3}, 1);
    double slowdown = verdict.findings.items->slowdown;
    struct source *aged = aged_copy(verdict.source, *state);
    forget(NULL);
    source_align(verdict.source = aged);
    speed_judge(&verdict.speed, aged, &SELECT_EVERYTHING, &verdict.findings);
    assert_int_equal(verdict.findings.count, 1);
    assert_true(number_set_has(&verdict.findings.items->ranks, 5));
    assert_int_equal(verdict.findings.items->cause, CAUSE_COMPUTE);
    assert_int_equal(verdict.speed.pace.steps_without_times, 0);
    assert_float_equal(verdict.findings.items->slowdown, slowdown, 0.02);
}

static void a_throttled_card_is_called_so(void **state)
{
    (void)state;
    expect((struct device_cluster){4, RANK_5, 0.3, .throttled = true}, CAUSE_DEVICE_THROTTLE);
}

static void a_lagging_host_is_not_a_slow_card(void **state)
{
    (void)state;
    expect((struct device_cluster){8, RANK_5, .host_lag_ns = 30 * MS}, CAUSE_HOST_BOUND);
    expect((struct device_cluster){8, .with_tasks = true, RANK_5, .host_lag_ns = 30 * MS},
           CAUSE_HOST_BOUND);
    expect((struct device_cluster){8, RANK_5, .host_lag_ns = 30 * MS, ACTIVITY_LOADER},
           CAUSE_DATALOADER);
    expect(
        (struct device_cluster){1, .steps_ahead = 2, RANK_5, .host_lag_ns = 150 * MS, ACTIVITY_GC},
        CAUSE_GC);
    expect((struct device_cluster){8, .steps_ahead = 2, RANK_5, .host_lag_ns = 150 * MS},
           CAUSE_HOST_BOUND);
}

static void pipelines_tell_a_slow_card_from_a_heavy_stage(void **state)
{
    (void)state;
    struct device_cluster cluster = {.is_pipeline = true, .steps_ahead = 1, RANK_5, 1};
    expect(cluster, CAUSE_COMPUTE);
    struct device_cluster level = cluster;
    cluster.slow_ranks = 3 << 6;
    level.slow_ranks = 0xff;
    level.slow_card = 0.25;
    expect_against(cluster, level, FINDING_IMBALANCE, CAUSE_PIPELINE_STAGE);
}

static void unequal_micro_batches_are_priced_with_their_stalls(void **state)
{
    (void)state;
    struct device_cluster level = {.is_pipeline = true, .steps_ahead = 1, .slow_ranks = 0xff};
    struct device_cluster cluster = level;
    cluster.uneven = 0.7;
    double level_ns;
    source_close(device_cluster_run(&level, &level_ns));
    judge(cluster, 1);
    assert_int_equal(verdict.findings.items[0].cause, CAUSE_UNEVEN_WORK);
    assert_float_equal(verdict.speed.slowdown, verdict.ns / level_ns, 0.07);

    /* Neither hides the other. */
    cluster.slow_ranks = 3 << 6;
    cluster.slow_card = 1;
    level.slow_card = 0.25;
    source_close(device_cluster_run(&level, &level_ns));
    judge(cluster, 2);
    assert_int_equal(1 << verdict.findings.items[0].cause | 1 << verdict.findings.items[1].cause,
                     1 << CAUSE_UNEVEN_WORK | 1 << CAUSE_PIPELINE_STAGE);
    assert_float_equal(verdict.speed.slowdown, verdict.ns / level_ns, 0.07);
}

static void a_gap_is_a_wait_where_only_transfers_are_timed(void **state)
{
    (void)state;
    expect(
        (struct device_cluster){
            .is_pipeline = true, .with_tasks = true, .times_transfers_only = true, RANK_5, 1},
        CAUSE_COMPUTE);
}

static void clocks_and_transfers_go_by_device_times(void **state)
{
    (void)state;
    expect(
        (struct device_cluster){4, .steps_ahead = 3, .second_node_ahead_ns = 700 * MS, RANK_5, 0.3},
        CAUSE_COMPUTE);
    const struct node_clock *far = &source_clocks(verdict.source).nodes[1];
    assert_in_range(node_clock_offset_ns(far), 699 * MS, 701 * MS);
    assert_in_range(route_median_ns(verdict.speed.pace.routes.items), 3 * MS - 1000, 3 * MS + 1000);
    judge((struct device_cluster){4, .steps_ahead = 3, .second_node_ahead_ns = 700 * MS}, 0);
    assert_in_range(source_clocks(verdict.source).nodes[1].ahead.error_ns, 0, 4 * MS);
}

static void cards_may_disagree_by_more_than_a_transfer(void **state)
{
    (void)state;
    for (int blocking = 0; blocking < 2; blocking++) {
        expect((struct device_cluster){12, blocking, .steps_ahead = 1, .card_error_ns = 2 * MS,
                                       RANK_5, 0.3},
               CAUSE_COMPUTE);
        assert_in_range(route_median_ns(verdict.speed.pace.routes.items), MS - 1000, MS + 1000);
        judge((struct device_cluster){12, blocking, .steps_ahead = 1, .card_error_ns = 2 * MS}, 0);
    }
}

static void missing_times_blame_no_card(void **state)
{
    (void)state;
    judge((struct device_cluster){4, .untimed = true, RANK_5, 0.5}, 0);
    assert_true(has_note("cannot see a slow card"));
    expect((struct device_cluster){4, .doubtful_step = 20, RANK_5, 0.5}, CAUSE_COMPUTE);
    assert_true(has_note("1 step is left out"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_healthy_job_has_no_finding),
        cmocka_unit_test(a_slow_card_is_found_however_far_hosts_run_ahead),
        cmocka_unit_test(calls_that_are_issued_late_stay_in_their_step),
        TEST_IN_DIRECTORY(ageing_keeps_a_slow_card_that_its_host_runs_ahead_of),
        cmocka_unit_test(a_throttled_card_is_called_so),
        cmocka_unit_test(a_lagging_host_is_not_a_slow_card),
        cmocka_unit_test(pipelines_tell_a_slow_card_from_a_heavy_stage),
        cmocka_unit_test(unequal_micro_batches_are_priced_with_their_stalls),
        cmocka_unit_test(a_gap_is_a_wait_where_only_transfers_are_timed),
        cmocka_unit_test(clocks_and_transfers_go_by_device_times),
        cmocka_unit_test(cards_may_disagree_by_more_than_a_transfer),
        cmocka_unit_test(missing_times_blame_no_card),
    };
    return cmocka_run_group_tests(tests, NULL, forget);
}
