#include "support/check.h"

#include <unistd.h>

#include "collector/stream.h"
#include "recorder/handles.h"
#include "recorder/period.h"
#include "ring/collective_record.h"
#include "ring/drain.h"
#include "ring/writer.h"
#include "trace/run.h"

HANDLE_TABLE(table, uint64_t);

static void handles_agree_with_an_array(void **state)
{
    (void)state;
    static uint64_t expected[3 * MAX_HANDLES];
    uint64_t seed = 1, value, count = 0, refused = 0;
    for (uint64_t round = 1; round < 500000; round++) {
        size_t at = random_below(&seed, COUNT_OF(expected));
        uintptr_t handle = 16 * (at + 1);
        if (random_below(&seed, 2)) {
            bool fits = expected[at] || count < MAX_HANDLES;
            assert_int_equal(handles_put(&table, handle, &round), fits);
            count += fits && !expected[at];
            refused += !fits;
            expected[at] = fits ? round : 0;
        } else {
            value = 0;
            assert_int_equal(handles_take(&table, handle, &value), expected[at] != 0);
            assert_int_equal(value, expected[at]);
            count -= expected[at] != 0;
            expected[at] = 0;
        }
    }
    assert_true(refused > 0);
    assert_false(handles_get(&table, 0, &value));
    assert_false(handles_put(&table, 0, &value));
}

static int64_t rounds_in(struct period *period, const char *calls, int times)
{
    int64_t rounds = 0;
    for (int i = 0; i < times; i++)
        for (const char *call = calls; *call; call++)
            rounds += period_add(period, (uint64_t)*call);
    return rounds;
}

static void a_loop_has_one_round_an_iteration(void **state)
{
    (void)state;
    static const char *const loops[] = {"a", "ab", "aab", "abb", "abac", "aaaaaaab", "abcdefghij"};
    for (size_t i = 0; i < COUNT_OF(loops); i++) {
        struct period period = {0};
        assert_int_equal(rounds_in(&period, "xyyxzz", 1), 0);
        assert_int_equal(rounds_in(&period, loops[i], 50), 50);
        assert_int_equal(rounds_in(&period, "zzz", 1), 0);
        assert_int_equal(rounds_in(&period, loops[i], 50), 50);
    }
}

static void a_new_loop_takes_over_with_all_of_its_rounds(void **state)
{
    (void)state;
    struct period period = {0};
    assert_int_equal(rounds_in(&period, "x", 20), 20);
    assert_int_equal(rounds_in(&period, "ab", 100), 100);
}

static void write_call(struct ring_writer *writer, uint8_t stage,
                       const struct record_collective *call)
{
    size_t size = sizeof *call + 8;
    char *record = (char *)ring_reserve(writer, size, PRIORITY_VITAL);
    memcpy(record, call, sizeof *call);
    memcpy(record + sizeof *call, "g0-1top", 8);
    ring_commit(writer, (struct record){(uint16_t)size, RECORD_COLLECTIVE, stage, UINT32_MAX});
}

static void a_stage_stands_alone_and_a_bad_one_counts_as_lost(void **state)
{
    const struct record_collective good = {.call = 7, .bytes = 8, .text_sizes = {1, 3, 1, 2}};
    const struct record_collective bad[] = {
        {.pattern = PATTERN_COUNT}, {.failed = 2},        {.peer = -2},
        {.sequence = -2},           {.bytes = INT64_MAX}, {.text_sizes = {2, 3, 2, 2}},
        {.text_sizes = {65535}},
    };
    struct timebase timebase;
    struct process process;
    struct error err = {""};
    struct ring *ring;
    struct ring_writer writer;
    timebase_init(&timebase, false);
    process_init(&process);
    process.begin_ns = timebase.now.ns;
    close(ring_create(&ring, false, &err));
    ring_writer_init(&writer, ring, 1, "main");
    struct stream *stream = stream_open(*state, &process, ring, -1, &err);
    assert_non_null(stream);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        write_call(&writer, COLLECTIVE_ISSUED, &bad[i]);
    write_call(&writer, COLLECTIVE_FINISHED + 1, &good);
    write_call(&writer, COLLECTIVE_FINISHED, &good);
    timebase_advance(&timebase);
    stream_close(stream, &timebase, true, &err);

    struct source *source = run_open(*state, (struct attempt_choice){0}, &err);
    assert_non_null(source);
    assert_int_equal(source->processes->lost_events, COUNT_OF(bad) + 1);
    const struct selection everything = SELECT_EVERYTHING;
    struct cursor *cursor = source->read(source, source->processes, &everything);
    int found = 0;
    for (struct event event; cursor->next(cursor, &event);) {
        if (event.kind != EVENT_COLLECTIVE)
            continue;
        found++;
        assert_true(text_equal(event.collective.members, text_of("0-1")));
        assert_true(text_equal(event.collective.operation, text_of("op")));
        assert_int_equal(event.collective.bytes, 8);
        assert_int_equal(event.collective.stack, NO_STACK);
        assert_int_equal(event.collective.issuing_step, NO_STEP);
    }
    assert_int_equal(found, 1);
    cursor->close(cursor);
    source_close(source);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(handles_agree_with_an_array),
        cmocka_unit_test(a_loop_has_one_round_an_iteration),
        cmocka_unit_test(a_new_loop_takes_over_with_all_of_its_rounds),
        TEST_IN_DIRECTORY(a_stage_stands_alone_and_a_bad_one_counts_as_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
