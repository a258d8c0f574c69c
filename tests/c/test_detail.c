/* When detail is on: the budget of level auto, and the windows that the user asks for. */
#include "support/check.h"

#include "base/clock.h"
#include "base/number_set.h"
#include "recorder/budget.h"
#include "recorder/windows.h"

#define MS NS_PER_MS
#define STEP_NS (100 * MS)
#define SECOND NS_PER_SECOND

struct outcome {
    struct number_set scheduled, after_anomaly;
    double spent_share;
};

static struct outcome simulate(double share, double cost, int64_t steps,
                               int64_t (*extra_ns)(int64_t step))
{
    struct budget budget = {share};
    struct outcome outcome = {0};
    int64_t spent_ns = 0, total_ns = 0;
    for (int64_t step = 2; step <= steps; step++) {
        bool follows = budget_follows_anomaly(&budget);
        bool detailed = follows || budget_schedules(&budget, step, step);
        if (detailed)
            number_set_add(follows ? &outcome.after_anomaly : &outcome.scheduled, step);
        int64_t ns = STEP_NS + (extra_ns ? extra_ns(step) : 0);
        int64_t cost_ns = detailed ? (int64_t)(cost * (double)STEP_NS) : 0;
        budget_take_step(&budget, detailed ? DETAILED_BY_AUTO : NOT_DETAILED, ns + cost_ns,
                         cost_ns);
        spent_ns += cost_ns;
        total_ns += ns;
    }
    outcome.spent_share = (double)spent_ns / (double)total_ns;
    return outcome;
}

static void forget(struct outcome outcome)
{
    number_set_free(&outcome.scheduled);
    number_set_free(&outcome.after_anomaly);
}

static void assert_steps(const struct number_set *set, const char *expected)
{
    struct buffer words = {0};
    if (set->count)
        number_set_describe(set, "step", &words);
    assert_string_equal(buffer_string(&words), expected);
    buffer_free(&words);
}

static void assert_outcome(struct outcome outcome, const char *scheduled, const char *after_anomaly)
{
    assert_steps(&outcome.scheduled, scheduled);
    assert_steps(&outcome.after_anomaly, after_anomaly);
    forget(outcome);
}

static void the_schedule_follows_cost_and_budget(void **state)
{
    (void)state;
    assert_outcome(simulate(0.005, 0.04, 1200, NULL), "steps 3, 20, 100, 500, 1000", "");
    assert_outcome(simulate(0.005, 3, 4500, NULL), "steps 3, 20, 100, 2000, 4000", "");
    assert_outcome(simulate(0.05, 0.04, 220, NULL), "steps 3, 20, 100, 150, 200", "");
    assert_outcome(simulate(0.0001, 0.3, 9000, NULL), "steps 3, 8000", "");
    assert_outcome(simulate(0, 0.04, 1200, NULL), "", "");
}

static void a_dearer_rank_details_only_steps_that_a_cheaper_one_does(void **state)
{
    (void)state;
    for (int tenths = 1; tenths < 40; tenths += 3) {
        struct outcome cheap = simulate(0.001, tenths / 10.0, 40000, NULL);
        struct outcome dear = simulate(0.001, tenths / 10.0 + 0.3, 40000, NULL);
        assert_true(dear.scheduled.count > 1);
        for (size_t i = 0; i < dear.scheduled.count; i++)
            assert_true(number_set_has(&cheap.scheduled, dear.scheduled.ranges[i].first));
        forget(cheap);
        forget(dear);
    }
}

#define EXTRA(name, condition, ns)     \
    static int64_t name(int64_t step)  \
    {                                  \
        return (condition) ? (ns) : 0; \
    }
EXTRA(spike, step == 60, 300 * MS)
EXTRA(short_episode, step >= 60 && step < 68, 50 * MS)
EXTRA(shift, step >= 60, 30 * MS)
EXTRA(noise, step % 7 == 0, 60 * MS)
EXTRA(endless_spikes, step % 25 == 0, 150 * MS)

static void an_anomaly_is_detailed_once_a_verdict_has_its_steps(void **state)
{
    (void)state;
    assert_outcome(simulate(0.005, 0.04, 400, spike), "steps 3, 20, 100", "steps 62-63");
    assert_outcome(simulate(0.005, 0.04, 400, short_episode), "steps 3, 20, 100", "steps 69-70");
    assert_outcome(simulate(0.005, 0.04, 400, shift), "steps 3, 20, 100", "steps 70-71");
    assert_outcome(simulate(0.005, 0.04, 400, noise), "steps 3, 20, 100", "");
    /* The early steps have not been paid for yet. */
    assert_outcome(simulate(0.005, 0.35, 400, spike), "steps 3, 20, 100", "");
}

static void the_budget_holds_however_many_anomalies_come(void **state)
{
    (void)state;
    static const double shares[] = {0.0005, 0.005, 0.05}, costs[] = {0.02, 0.35, 1.2, 3};
    for (size_t i = 0; i < COUNT_OF(shares) * COUNT_OF(costs); i++) {
        double share = shares[i % COUNT_OF(shares)], cost = costs[i / COUNT_OF(shares)];
        struct outcome outcome = simulate(share, cost, 100001, endless_spikes);
        assert_true(outcome.after_anomaly.count > 0);
        assert_true(outcome.spent_share <= share);
        forget(outcome);
    }
}

static struct settings settings;

/* Launched at time 0. */
static struct windows launch(enum level level, const char *steps, int64_t delay_ns,
                             int64_t duration_ns)
{
    struct error err;
    settings = (struct settings){.level = level, .delay_ns = delay_ns, .duration_ns = duration_ns};
    settings.is_timed = delay_ns || duration_ns;
    settings.launched_ns = settings.read_ns = clock_ns(CLOCK_REALTIME);
    assert_true(!steps || number_list_parse(&settings.steps, steps, &err) == 0);
    struct windows windows;
    windows_init(&windows, &settings, 0);
    return windows;
}

static void a_timed_window_opens_and_closes(void **state)
{
    (void)state;
    struct windows windows = launch(LEVEL_KERNEL, NULL, 100 * SECOND, 50 * SECOND);
    assert_int_equal(windows_level(&windows, 5, 90 * SECOND, true), LEVEL_STEP);
    assert_int_equal(windows_level(&windows, 6, 110 * SECOND, false), LEVEL_KERNEL);
    assert_int_equal(windows_level(&windows, 7, 160 * SECOND, false), LEVEL_STEP);
    assert_in_range(windows_next_change_ns(&windows, 110 * SECOND), 140 * SECOND, 150 * SECOND);
    /* It fell inside one step. */
    assert_int_equal(windows_level(&windows, 7, 160 * SECOND, true), LEVEL_KERNEL);

    windows = launch(LEVEL_AUTO, "5-9", 100 * SECOND, 0);
    assert_int_equal(windows_level(&windows, 5, 90 * SECOND, true), LEVEL_STEP);
    assert_int_equal(windows_level(&windows, 6, 110 * SECOND, true), LEVEL_OP);
    assert_int_equal(windows_level(&windows, 10, 120 * SECOND, true), LEVEL_STEP);
}

static void a_stop_ends_what_has_begun_and_leaves_what_is_to_come(void **state)
{
    (void)state;
    struct windows windows = launch(LEVEL_OP, "5-9,20", 0, 0);
    windows_stop(&windows, 6, SECOND);
    assert_int_equal(windows_level(&windows, 7, 2 * SECOND, true), LEVEL_STEP);
    assert_int_equal(windows_level(&windows, 20, 3 * SECOND, true), LEVEL_OP);

    windows = launch(LEVEL_OP, NULL, 100 * SECOND, 0);
    windows_stop(&windows, 6, SECOND);
    assert_int_equal(windows_level(&windows, 7, 110 * SECOND, true), LEVEL_OP);
    windows_stop(&windows, 7, 111 * SECOND);
    assert_int_equal(windows_level(&windows, 8, 112 * SECOND, true), LEVEL_STEP);
}

static void an_order_has_its_number_of_steps_even_if_it_comes_late(void **state)
{
    (void)state;
    for (int64_t heard = 8; heard <= 12; heard += 4) {
        struct windows windows = launch(LEVEL_STEP, NULL, 0, 0);
        windows.ordered = (struct ordered_window){WINDOW_WAITING, LEVEL_KERNEL, 10, 3};
        struct number_set steps = {0};
        for (int64_t step = heard; step < 20; step++) {
            windows_advance(&windows, step, step, true);
            windows_advance(&windows, step, step, false);
            if (windows_level(&windows, step, step, true) == LEVEL_KERNEL)
                number_set_add(&steps, step);
        }
        assert_steps(&steps, heard == 8 ? "steps 10-12" : "steps 12-14");
        number_set_free(&steps);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_schedule_follows_cost_and_budget),
        cmocka_unit_test(a_dearer_rank_details_only_steps_that_a_cheaper_one_does),
        cmocka_unit_test(an_anomaly_is_detailed_once_a_verdict_has_its_steps),
        cmocka_unit_test(the_budget_holds_however_many_anomalies_come),
        cmocka_unit_test(a_timed_window_opens_and_closes),
        cmocka_unit_test(a_stop_ends_what_has_begun_and_leaves_what_is_to_come),
        cmocka_unit_test(an_order_has_its_number_of_steps_even_if_it_comes_late),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
