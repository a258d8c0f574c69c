#include "support/check.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "collector/stream.h"
#include "ring/drain.h"
#include "ring/writer.h"
#include "trace/run.h"

#define THREADS 4
#define TURNS 20000

static struct ring *new_ring(void)
{
    struct ring *ring;
    struct error err;
    int fd = ring_create(&ring, false, &err);
    assert_true(fd >= 0);
    assert_int_equal(ftruncate(fd, 0), -1);
    close(fd);
    return ring;
}

static bool write_numbered(struct ring_writer *writer, enum priority priority, uint32_t number)
{
    if (!ring_reserve(writer, sizeof(struct record), priority))
        return false;
    ring_commit(writer, (struct record){sizeof(struct record), RECORD_OPERATOR_END, 0, number});
    return true;
}

struct relay {
    struct ring *ring;
    _Atomic uint32_t turn, runners;
};

/* Each record is caused by the one before it, on another thread, as a free is by its allocation. */
static void *run_relay(void *context)
{
    struct relay *relay = context;
    uint32_t me = relay->runners++;
    struct ring_writer writer;
    ring_writer_init(&writer, relay->ring, me, "runner");
    for (uint32_t turn = me; turn < TURNS; turn += THREADS) {
        while (relay->turn != turn)
            sched_yield();
        write_numbered(&writer, PRIORITY_DETAIL, turn);
        relay->turn++;
    }
    ring_writer_seal(&writer);
    return NULL;
}

static void causes_come_before_effects_across_threads(void **state)
{
    (void)state;
    struct relay relay = {new_ring()};
    struct ring_drain *drain = xcalloc(1, sizeof *drain);
    drain->ring = relay.ring;
    /* An idle thread with an open chunk must not hold the others up. */
    struct ring_writer idle;
    ring_writer_init(&idle, relay.ring, THREADS, "idle");
    assert_non_null(ring_reserve(&idle, sizeof(struct record), PRIORITY_DETAIL));

    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, run_relay, &relay), 0);
    for (uint32_t expected = 0; expected < TURNS; sched_yield()) {
        ring_drain_start(drain, ticks_now(false));
        for (struct drained record; ring_drain_next(drain, &record); expected++) {
            assert_int_equal(record.head.value, expected);
            assert_int_equal(record.thread, expected % THREADS);
        }
        ring_drain_finish(drain);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    ring_drain_finish(drain);
    assert_int_equal(relay.ring->taken[0], 1);
    assert_int_equal(relay.ring->lost_events, 0);
    ring_destroy(relay.ring);
    free(drain);
}

static void a_full_ring_drops_detail_first_and_tells_of_the_gap(void **state)
{
    (void)state;
    struct ring_drain *drain = xcalloc(1, sizeof *drain);
    struct ring_writer writer;
    drain->ring = new_ring();
    ring_writer_init(&writer, drain->ring, 1, "main");
    uint32_t written = 0;
    for (enum priority priority = 0; priority < PRIORITY_COUNT; priority++) {
        assert_true(write_numbered(&writer, priority, written++));
        if (priority != PRIORITY_DETAIL)
            assert_false(write_numbered(&writer, priority - 1, 0));
        while (write_numbered(&writer, priority, written))
            written++;
    }
    uint64_t read = 0, lost = 0;
    for (int pass = 0; pass < 2; pass++) {
        ring_drain_start(drain, ticks_now(false));
        for (struct drained record; ring_drain_next(drain, &record);) {
            if (record.head.type == RECORD_GAP)
                lost += ((const struct record_gap *)record.data)->count;
            else
                assert_int_equal(record.head.value, read++);
        }
        ring_drain_finish(drain);
        assert_true(write_numbered(&writer, PRIORITY_DETAIL, written + pass));
    }
    assert_int_equal(read, written + 1);
    assert_int_equal(lost, 5);
    assert_int_equal(drain->ring->lost_events, 5);
    ring_destroy(drain->ring);
    free(drain);
}

static void scribble(struct ring_writer *writer, uint64_t *seed)
{
    size_t size = 16 + 8 * random_below(seed, 6);
    uint64_t *words = (uint64_t *)ring_reserve(writer, size, PRIORITY_VITAL);
    for (size_t i = 2; words && i < size / 8; i++)
        words[i] = random_below(seed, 4) ? random_below(seed, 8) : *seed;
    if (words)
        ring_commit(writer, (struct record){(uint16_t)size, (uint8_t)random_below(seed, 12),
                                            (uint8_t)random_below(seed, 80),
                                            (uint32_t)random_below(seed, 9)});
    if (!random_below(seed, 40))
        ((uint8_t *)writer->ring)[random_below(seed, 4096 + 2 * RING_CHUNK_SIZE)] = (uint8_t)*seed;
}

static void a_job_that_scribbles_still_leaves_a_sound_run(void **state)
{
    struct timebase timebase;
    struct process process;
    struct error err = {""};
    struct ring_writer writer;
    timebase_init(&timebase, false);
    process_init(&process);
    process.begin_ns = timebase.now.ns;
    ring_writer_init(&writer, new_ring(), 1, "main");
    struct stream *stream = stream_open(*state, &process, writer.ring, -1, &err);
    assert_non_null(stream);
    for (uint64_t seed = 1, round = 0; round < 2000; round++) {
        for (int i = 0; i < 50; i++)
            scribble(&writer, &seed);
        timebase_advance(&timebase);
        stream_drain(stream, &timebase);
    }
    stream_close(stream, &timebase, true, &err);
    assert_string_equal(err.message, "");

    struct source *source = run_open(*state, (struct attempt_choice){0}, &err);
    assert_non_null(source);
    const struct selection everything = SELECT_EVERYTHING;
    struct cursor *cursor = source->read(source, source->processes, &everything);
    int64_t kinds[EVENT_KIND_COUNT] = {0};
    for (struct event event; cursor->next(cursor, &event);)
        kinds[event.kind]++;
    cursor->close(cursor);
    assert_true(kinds[EVENT_SPAN_BEGIN] > 100);
    assert_int_equal(kinds[EVENT_SPAN_BEGIN], kinds[EVENT_SPAN_END]);
    assert_true(source->processes->lost_events > 0);
    assert_int_equal(notes_count(&source->notes), 0);
    source_close(source);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(causes_come_before_effects_across_threads),
        cmocka_unit_test(a_full_ring_drops_detail_first_and_tells_of_the_gap),
        TEST_IN_DIRECTORY(a_job_that_scribbles_still_leaves_a_sound_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
