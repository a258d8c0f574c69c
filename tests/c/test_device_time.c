/* The tables of what devices did. */
#include "analysis/collective_totals.h"
#include "analysis/operators.h"
#include "analysis/overview.h"
#include "base/intervals.h"
#include "support/check.h"
#include "support/memory_source.h"

#define MS NS_PER_MS

static struct memory_source *run;

static int set_up(void **state)
{
    (void)state;
    run = memory_source_new();
    memory_source_process(run, ROLE_RANK, 0, 10)->step_source = STEPS_BY_OPTIMIZER;
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    source_close(&run->source);
    return 0;
}

static struct device_task *add_task(enum task_kind kind, const char *name, int64_t begin_ns,
                                    int64_t end_ns, int64_t step)
{
    struct device_task *task = &memory_source_add(run, EVENT_DEVICE_TASK, end_ns)->device_task;
    *task = (struct device_task){
        {DEVICE_NPU}, .name = text_of(name), .begin_ns = begin_ns, -1, step, kind};
    return task;
}

static void add_step(int64_t begin_ns, int64_t end_ns, uint32_t flags)
{
    memory_source_step(run, begin_ns, end_ns)->summary.flags = flags;
}

static void expect_rows(struct selection selection, const char *expected)
{
    struct operator_table table;
    struct buffer rows = {0};
    operator_table_make(&table, &run->source, &selection);
    for (const struct operator_row *row = table.rows; row < table.rows + table.row_count; row++) {
        struct text name = table_text(&table.names, row->name);
        buffer_printf(&rows, "%s %.*s %d %d %d; ", row->kind, (int)name.size, name.data,
                      (int)row->totals.count, (int)row->totals.total_ns, (int)row->totals.self_ns);
    }
    assert_string_equal(buffer_string(&rows), expected);
    buffer_free(&rows);
    operator_table_free(&table);
}

static void tasks_count_in_the_step_that_issued_them(void **state)
{
    (void)state;
    uint32_t mm = memory_source_begin(run, 10, span_named(SPAN_OPERATOR, "mm"));
    uint32_t outer = memory_source_begin(run, 11, span_named(SPAN_DEVICE_API, "mm"));
    memory_source_span(run, 12, 15, span_named(SPAN_DEVICE_API, "launch"));
    memory_source_end(run, 18, outer);
    memory_source_end(run, 20, mm);
    add_task(TASK_KERNEL, "mm_1", 20, 50, 1)->type = text_of("MatMul");
    add_step(0, 100, STEP_DETAILED);
    add_task(TASK_KERNEL, "mm_2", 90, 110, 1)->type = text_of("MatMul");
    add_task(TASK_COMMUNICATION, "ring", 110, 120, 1);
    add_task(TASK_OTHER, "event wait", 100, 125, 2);
    add_task(TASK_KERNEL, "absurd", 126, 126, 2)->time_is_doubtful = true;
    add_task(TASK_COPY, "to host", 130, 135, 2);
    add_step(100, 200, STEP_DETAILED);
    struct selection selection = SELECT_EVERYTHING;
    expect_rows(selection,
                "operator mm 1 10 10; kernel MatMul 2 50 50; copy to host 1 5 5; "
                "device_api mm 1 7 4; device_api launch 1 3 3; communication ring 1 10 10; ");
    selection.steps = (struct number_list){{{2, 2}}, 1};
    expect_rows(selection, "copy to host 1 5 5; ");
}

static void a_job_without_steps_has_tables_too(void **state)
{
    (void)state;
    run->step = NO_STEP;
    add_task(TASK_KERNEL, "add", 10, 30, NO_STEP);
    add_task(TASK_KERNEL, "add", 90, 110, NO_STEP);
    expect_rows(SELECT_EVERYTHING, "kernel add 2 40 40; ");
    struct overview overview;
    overview_make(&overview, &run->source, &SELECT_EVERYTHING);
    assert_int_equal(overview.devices.items->span_ns, 100);
    assert_int_equal(overview.devices.items->busy_ns, 40);
    overview_free(&overview);
}

static void a_call_on_a_device_is_timed_from_its_start(void **state)
{
    (void)state;
    for (uint32_t i = 0; i < 6; i++)
        memory_source_add(run, EVENT_COLLECTIVE, (int64_t)i * i)->collective = (struct collective){
            text_of("g"),  text_of("0-1"),    text_of("all_reduce"),  .stage = i % 3,
            .call = i / 3, .issuing_step = 1, .device = {DEVICE_NPU}, .time_is_doubtful = i == 4};
    struct collective_totals totals;
    collective_totals_make(&totals, &run->source, &SELECT_EVERYTHING);
    assert_true(totals.rows->on_device);
    assert_int_equal(totals.rows->count, 2);
    assert_int_equal(totals.rows->total_ns, 3);
    collective_totals_free(&totals);
}

static void times_are_unions_within_the_windows(void **state)
{
    (void)state;
    add_task(TASK_KERNEL, "a", 10, 30, 1);
    add_task(TASK_KERNEL, "b", 20, 40, 1);
    add_task(TASK_KERNEL, "c", 50, 60, 1);
    add_task(TASK_COMMUNICATION, "ring", 35, 70, 1);
    add_task(TASK_COPY, "copy", 80, 85, 1);
    add_step(0, 100, STEP_DETAILED);
    add_step(100, 200, 0);
    add_task(TASK_KERNEL, "d", 210, 220, 3);
    add_step(200, 300, STEP_DETAILED);
    struct overview overview;
    overview_make(&overview, &run->source, &SELECT_EVERYTHING);
    const struct device_time *time = overview.devices.items;
    assert_int_equal(time->span_ns, 85);
    assert_int_equal(time->busy_ns, 75);
    assert_int_equal(time->compute_ns, 50);
    assert_int_equal(time->communication_ns, 35);
    assert_int_equal(time->overlap_ns, 15);
    overview_free(&overview);
}

static void unions_outgrow_their_memory(void **state)
{
    (void)state;
    struct intervals intervals = {0};
    for (int64_t i = 0; i < 600000; i++)
        intervals_add(&intervals, 3 * i, 3 * i + 1);
    intervals_add(&intervals, 1799970, 1800000);
    assert_int_equal(intervals.length, 600000 + 20);
    assert_in_range(intervals.capacity, 1, 1 << 19);
    intervals_free(&intervals);
}

/* Ten steps of 100 ms, in each of which the device works for 40. */
static void judge_idle_device(struct overview *overview, int64_t launch_ns)
{
    for (int64_t step = 1, ns = 100 * MS; step <= 10; step++, ns += 100 * MS) {
        memory_source_span(run, ns + launch_ns, ns + launch_ns + 1,
                           (struct span){.kind = SPAN_DEVICE_API, .link = (uint64_t)step});
        add_task(TASK_KERNEL, "mm", ns + 60 * MS, ns + 100 * MS, step)->link = (uint64_t)step;
        add_step(ns, ns + 100 * MS, STEP_DETAILED | (step == 1 ? STEP_HOLDS_START_UP : 0));
    }
    overview_make(overview, &run->source, &SELECT_EVERYTHING);
}

static void a_device_that_waits_for_launches_is_host_bound(void **state)
{
    (void)state;
    struct overview overview;
    judge_idle_device(&overview, 60 * MS - 1);
    assert_int_equal(overview.findings.count, 1);
    assert_int_equal(overview.findings.items->cause, CAUSE_HOST_BOUND);
    assert_float_equal(overview.findings.items->slowdown, 2.5, 0.01);
    overview_free(&overview);
}

static void one_that_idles_with_work_in_its_queue_is_not(void **state)
{
    (void)state;
    struct overview overview;
    judge_idle_device(&overview, MS);
    assert_int_equal(overview.findings.count, 0);
    overview_free(&overview);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(tasks_count_in_the_step_that_issued_them),
        TEST(a_job_without_steps_has_tables_too),
        TEST(a_call_on_a_device_is_timed_from_its_start),
        TEST(times_are_unions_within_the_windows),
        TEST(unions_outgrow_their_memory),
        TEST(a_device_that_waits_for_launches_is_host_bound),
        TEST(one_that_idles_with_work_in_its_queue_is_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
