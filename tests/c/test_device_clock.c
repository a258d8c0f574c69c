#include "probes/ccl/device_clock.h"
#include "support/check.h"

#define POLL_NS (9700 * NS_PER_US)
#define EVENT_NS (3141593)

/* The worst error after the first 1,000 events, which a poll finds passed or pending. */
static int64_t worst_error(int64_t drift_per_million)
{
    struct device_clock clock = {0};
    int64_t worst_ns = 0;
    for (int64_t i = 1; i < 100000; i++) {
        int64_t true_ns = i * EVENT_NS, last_poll_ns = true_ns / POLL_NS * POLL_NS;
        int64_t device_ns = true_ns + true_ns / 1000000 * drift_per_million - 77 * NS_PER_SECOND;
        int64_t ns = device_clock_map(&clock, device_ns, last_poll_ns, last_poll_ns + POLL_NS);
        assert_in_range(ns, last_poll_ns, last_poll_ns + POLL_NS);
        if (i > 1000)
            worst_ns = MAX(worst_ns, MAX(ns - true_ns, true_ns - ns));
    }
    return worst_ns;
}

static void closes_in_far_below_the_polls_period(void **state)
{
    (void)state;
    assert_in_range(worst_error(0), 0, POLL_NS / 100);
}

static void follows_a_drift_either_way(void **state)
{
    (void)state;
    assert_in_range(worst_error(100), 0, POLL_NS / 20);
    assert_in_range(worst_error(-100), 0, POLL_NS / 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(closes_in_far_below_the_polls_period),
        cmocka_unit_test(follows_a_drift_either_way),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
