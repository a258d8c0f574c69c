#include "support/check.h"

#include "analysis/growth.h"
#include "analysis/out_of_memory.h"
#include "model/memory_fold.h"
#include "support/memory_source.h"

static bool leaks(int64_t (*blocks_at)(int64_t step, uint64_t *seed), int64_t steps, uint64_t seed,
                  struct trend *trend)
{
    struct growth growth = {0};
    for (int64_t step = 1; step <= steps; step++) {
        int64_t blocks = blocks_at(step, &seed);
        growth_add(&growth, (struct growth_sample){step, 100 * blocks, blocks});
    }
    bool found = growth_judge(&growth, steps, trend) == GROWTH_LEAK;
    assert_true(growth.capacity <= 512);
    growth_free(&growth);
    return found;
}

static int64_t steady(int64_t step, uint64_t *seed)
{
    (void)seed;
    return step;
}

static int64_t rare_and_late(int64_t step, uint64_t *seed)
{
    (void)seed;
    return 7 + MAX(step - 5000, 0) / 50;
}

static int64_t noise(int64_t step, uint64_t *seed)
{
    (void)step;
    return (int64_t)random_below(seed, 1000);
}

static int64_t noisy_leak(int64_t step, uint64_t *seed)
{
    return step + (int64_t)random_below(seed, 6);
}

static int64_t sawtooth(int64_t step, uint64_t *seed)
{
    (void)seed;
    return step % 40;
}

static int64_t filled_cache(int64_t step, uint64_t *seed)
{
    (void)seed;
    return MIN(step, 500);
}

static void a_long_leak_keeps_its_exact_rate_and_start(void **state)
{
    (void)state;
    struct trend trend;
    assert_true(leaks(steady, 1000000, 0, &trend));
    assert_true(trend.first_step == 1 && trend.bytes_per_step == 100 && trend.blocks == 1000000);
    assert_true(leaks(rare_and_late, 100049, 0, &trend));
    assert_true(trend.first_step == 5050 && trend.bytes_per_step == 2 && trend.blocks == 1900);
}

static void noise_neither_makes_a_leak_nor_hides_one(void **state)
{
    (void)state;
    struct trend trend;
    for (uint64_t seed = 1; seed <= 500; seed++) {
        assert_false(leaks(noise, 20 + (int64_t)seed, seed, &trend));
        assert_true(leaks(noisy_leak, 100 + (int64_t)seed, seed, &trend));
        assert_in_range(trend.bytes_per_step, 90, 110);
    }
}

static void what_was_let_go_or_has_stopped_is_no_leak(void **state)
{
    (void)state;
    struct trend trend;
    for (int64_t steps = 40; steps < 200; steps++)
        assert_false(leaks(sawtooth, steps, 0, &trend));
    assert_true(leaks(filled_cache, 400, 0, &trend));
    assert_false(leaks(filled_cache, 503, 0, &trend));
}

static struct rise drift_of(int64_t (*blocks_at)(int64_t step, uint64_t *seed), int64_t steps)
{
    struct step_clock clock = {0};
    struct drift drift = {0};
    int64_t now_ns = 0;
    uint64_t seed = 1;
    for (int64_t step = 1; step <= steps; step++) {
        now_ns += step == steps / 2 ? 100 * NS_PER_SECOND : NS_PER_MS; /* one long pause */
        step_clock_add(&clock, step, now_ns);
        if (step % 3 == 0)
            drift_add(&drift, (struct drift_sample){now_ns, 1000 * blocks_at(step, &seed)});
    }
    return drift_find_rise(&drift, &clock, now_ns);
}

static void sampled_growth_is_measured_by_steps(void **state)
{
    (void)state;
    assert_true(drift_of(steady, 100).bytes_per_step == 1000);
    assert_in_range(drift_of(noisy_leak, 50000).bytes_per_step, 990, 1010);
    assert_int_equal(drift_of(filled_cache, 1000).bytes, 0);
    assert_int_equal(drift_of(sawtooth, 1000).bytes, 0);
}

enum { STACKS = 5, ADDRESSES = 40 };

static void take_site(void *context, const struct event *event)
{
    if (event->kind == EVENT_SITE)
        ((struct site *)context)[event->site.id.stack] = event->site;
}

static void the_fold_keeps_the_makeup_of_each_peak(void **state)
{
    (void)state;
    struct memory_fold fold = {0};
    struct allocation blocks[ADDRESSES] = {0};
    struct site written[STACKS] = {0};
    int64_t live[STACKS] = {0}, at_peak[STACKS], total = 0;
    uint64_t seed = 5;
    for (int step = 0; step < 300; step++) {
        int64_t peak = total;
        memcpy(at_peak, live, sizeof live);
        for (uint64_t changes = random_below(&seed, 30); changes; changes--) {
            uint64_t address = random_below(&seed, ADDRESSES);
            struct allocation *block = &blocks[address], freed = {.address = address};
            int64_t change = -block->bytes;
            assert_int_equal(memory_fold_free(&fold, &freed), block->bytes != 0);
            assert_int_equal(freed.bytes, block->bytes);
            block->bytes = 0;
            if (!change) {
                *block =
                    (struct allocation){.stack = (uint32_t)random_below(&seed, STACKS), address};
                block->bytes = change = 1 + (int64_t)random_below(&seed, 999);
                memory_fold_allocate(&fold, block, PHASE_NONE);
            }
            live[block->stack] += change;
            if ((total += change) > peak) {
                peak = total;
                memcpy(at_peak, live, sizeof live);
            }
        }
        memory_fold_write(&fold, FOLD_THIS_STEP, &(struct fold_output){take_site, written, 1});
        memory_fold_start_step(&fold);
        for (size_t i = 0; i < STACKS; i++) {
            assert_int_equal(written[i].live_bytes, live[i]);
            assert_int_equal(written[i].peak_bytes, at_peak[i]);
        }
    }
    memory_fold_free_all(&fold);
}

static void a_pool_with_enough_free_bytes_is_fragmented(void **state)
{
    (void)state;
    struct memory memory = {
        .failure = {{.bytes = 300}, .pool = {.live_bytes = 700, .reserved_bytes = 1000}}};
    assert_string_equal(out_of_memory_cause(&memory), "fragmentation");
    memory.failure.request.bytes++;
    assert_string_equal(out_of_memory_cause(&memory), "spike");
}

static bool recovers_within(enum step_source counted_by, int64_t seconds)
{
    struct memory_source *run = memory_source_new();
    memory_source_process(run, ROLE_RANK, 0, 1)->step_source = counted_by;
    memory_source_add(run, EVENT_OUT_OF_MEMORY, 1)->allocation.bytes = 1 << 20;
    for (int64_t second = 0; second < seconds; second++)
        memory_source_step(run, second * NS_PER_SECOND, (second + 1) * NS_PER_SECOND);
    struct memory memory = {0};
    memory_read(&memory, &run->source, run->source.processes, &SELECT_EVERYTHING);
    bool recovered = memory.failure.recovered;
    memory_free(&memory);
    source_close(&run->source);
    return recovered;
}

static void a_slow_death_is_no_recovery(void **state)
{
    (void)state;
    assert_true(recovers_within(STEPS_BY_OPTIMIZER, 20));
    assert_false(recovers_within(STEPS_BY_TIME, 20));
    assert_true(recovers_within(STEPS_BY_TIME, 200));
}

static void a_time_without_a_whole_step_takes_those_that_it_touches(void **state)
{
    (void)state;
    struct memory_source *run = memory_source_new();
    struct process *rank = memory_source_process(run, ROLE_RANK, 0, 1);
    rank->step_source = STEPS_BY_OPTIMIZER;
    for (int64_t step = 1; step <= 5; step++) {
        int64_t end_ns = rank->end_ns = step * NS_PER_SECOND, live = 100 * step;
        memory_source_add(run, EVENT_SITE, end_ns)->site =
            (struct site){.live_bytes = live, .peak_bytes = live + 7};
        memory_source_add(run, EVENT_POOL, end_ns)->pool =
            (struct pool_totals){.live_bytes = live, .peak_bytes = live + 7};
        memory_source_step(run, end_ns - NS_PER_SECOND, end_ns);
    }
    static const struct {
        int64_t from_ms, to_ms, live_bytes, notes;
    } cases[] = {
        {500, 2500, 200, 0}, {1200, 1300, 200, 1}, {1500, 2500, 300, 1}, {4500, 9000, 500, 1}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct selection time = {.from_ns = cases[i].from_ms * NS_PER_MS,
                                 .to_ns = cases[i].to_ms * NS_PER_MS};
        struct memory memory;
        memory_read(&memory, &run->source, rank, &time);
        assert_int_equal(memory.pools->end.bytes, cases[i].live_bytes);
        assert_int_equal(memory.pools->peak.bytes, cases[i].live_bytes + 7);
        assert_int_equal(notes_count(&run->source.notes), cases[i].notes);
        memory_free(&memory);
    }
    source_close(&run->source);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_leak_keeps_its_exact_rate_and_start),
        cmocka_unit_test(noise_neither_makes_a_leak_nor_hides_one),
        cmocka_unit_test(what_was_let_go_or_has_stopped_is_no_leak),
        cmocka_unit_test(sampled_growth_is_measured_by_steps),
        cmocka_unit_test(the_fold_keeps_the_makeup_of_each_peak),
        cmocka_unit_test(a_pool_with_enough_free_bytes_is_fragmented),
        cmocka_unit_test(a_slow_death_is_no_recovery),
        cmocka_unit_test(a_time_without_a_whole_step_takes_those_that_it_touches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
