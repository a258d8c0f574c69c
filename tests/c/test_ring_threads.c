/* Both sides of a ring at once. The sanitized build runs these under TSan. */
#include "support/rings.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"

#define THREADS 4
#define TURNS 20000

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

enum { RUN_LENGTH = 40 };

/* Each thread writes a run of records, going solo as soon as it can, and then hands over. */
static void *run_solo_relay(void *context)
{
    struct relay *relay = context;
    uint32_t me = relay->runners++;
    struct ring_writer writer;
    ring_writer_init(&writer, relay->ring, me, "runner");
    for (uint32_t turn = me * RUN_LENGTH; turn < TURNS; turn += (THREADS - 1) * RUN_LENGTH) {
        while (relay->turn != turn)
            sched_yield();
        /* Some never ask, and must still end the solo of the thread before. */
        bool asks = me == 0 || turn / RUN_LENGTH % 3 == 0;
        for (uint32_t end = turn + RUN_LENGTH; turn < end; turn++) {
            struct record head = {sizeof head, RECORD_MARK, 0, turn};
            assert_non_null(ring_reserve(&writer, sizeof head, PRIORITY_NORMAL));
            if (solo_is_by(relay->ring, &writer))
                ring_append_unstamped(&writer, head);
            else
                (asks ? ring_commit_and_go_solo : ring_commit)(&writer, head);
        }
        relay->turn = turn;
    }
    ring_writer_seal(&writer);
    return NULL;
}

static void records_without_a_stamp_keep_their_place(void **state)
{
    (void)state;
    struct relay relay = {new_ring()};
    struct ring_drain *drain = xcalloc(1, sizeof *drain);
    drain->ring = relay.ring;
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, run_solo_relay, &relay), 0);
    uint64_t last_ticks = 0;
    uint32_t unstamped = 0;
    for (uint32_t expected = 0; expected < TURNS; usleep(2000)) {
        ring_drain_start(drain, ticks_now(false));
        for (struct drained record; ring_drain_next(drain, &record); expected++) {
            assert_int_equal(record.head.value, expected);
            unstamped += record.head.ticks == last_ticks;
            last_ticks = record.head.ticks;
        }
        ring_drain_finish(drain);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_true(unstamped > TURNS / 4);
    ring_destroy(relay.ring);
    free(drain);
}

static void a_pass_of_the_collector_ends_a_solo(void **state)
{
    (void)state;
    struct ring_drain *drain = xcalloc(1, sizeof *drain);
    drain->ring = new_ring();
    struct ring_writer writer;
    ring_writer_init(&writer, drain->ring, 1, "soloist");
    ring_reserve(&writer, sizeof(struct record), PRIORITY_NORMAL);
    ring_commit_and_go_solo(&writer, (struct record){sizeof(struct record), RECORD_MARK});
    write_numbered(&writer, PRIORITY_NORMAL, 1);
    assert_true(solo_is_by(drain->ring, &writer));
    ring_drain_start(drain, ticks_now(false));
    assert_false(solo_is_by(drain->ring, &writer));
    ring_destroy(drain->ring);
    free(drain);
}

enum { RECORDS = 40000, WORDS = 24 };

struct race {
    struct ring *ring;
    /* Relaxed, so that only the ring orders the threads. */
    _Atomic uint32_t started, finished;
};

/* Records of every size and priority. Now and then it starts afresh, as a new thread would. */
static void *write_freely(void *context)
{
    struct race *race = context;
    uint32_t me = atomic_fetch_add_explicit(&race->started, 1, memory_order_relaxed);
    uint64_t seed = me + 1;
    struct ring_writer writer;
    ring_writer_init(&writer, race->ring, me, "racer");
    for (uint32_t number = 1; number <= RECORDS; number++) {
        size_t words = random_below(&seed, WORDS), size = sizeof(struct record) + 8 * words;
        struct record *record = ring_reserve(&writer, size, random_below(&seed, PRIORITY_COUNT));
        if (!record)
            continue;
        for (size_t i = 0; i < words; i++)
            ((uint64_t *)(record + 1))[i] = (uint64_t)me << 32 | number;
        ring_commit(&writer, (struct record){(uint16_t)size, RECORD_MARK, 0, number});
        if (!random_below(&seed, 500))
            ring_writer_seal(&writer);
    }
    ring_writer_seal(&writer);
    atomic_fetch_add_explicit(&race->finished, 1, memory_order_relaxed);
    return NULL;
}

static uint64_t check_pass(struct ring_drain *drain, uint32_t latest[THREADS])
{
    uint64_t count = 0;
    ring_drain_start(drain, ticks_now(false));
    for (struct drained record; ring_drain_next(drain, &record);) {
        if (record.head.type == RECORD_GAP)
            continue;
        assert_in_range(record.thread, 0, THREADS - 1);
        assert_true(record.head.value > latest[record.thread]);
        latest[record.thread] = record.head.value;
        for (size_t at = sizeof record.head; at < record.head.size; at += 8)
            assert_int_equal(*(const uint64_t *)(record.data + at),
                             (uint64_t)record.thread << 32 | record.head.value);
        count++;
    }
    drain->trim.due_ns = 0;
    ring_drain_finish(drain);
    return count;
}

static void race_beside_idle_threads(uint32_t idle_count)
{
    struct race race = {new_ring()};
    struct ring_drain *drain = xcalloc(1, sizeof *drain);
    drain->ring = race.ring;
    for (uint32_t i = 0; i < idle_count; i++) {
        struct ring_writer idle;
        ring_writer_init(&idle, race.ring, THREADS + i, "idle");
        assert_non_null(ring_reserve(&idle, sizeof(struct record), PRIORITY_DETAIL));
    }
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, write_freely, &race), 0);
    uint32_t latest[THREADS] = {0};
    uint64_t read = 0;
    while (atomic_load_explicit(&race.finished, memory_order_relaxed) < THREADS)
        read += check_pass(drain, latest);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    read += check_pass(drain, latest);
    assert_true(read > 0);
    assert_int_equal(read + race.ring->lost_events, THREADS * RECORDS);
    assert_int_equal(drain->corrupt_chunks, 0);
    ring_destroy(race.ring);
    free(drain);
}

static void every_record_comes_whole_and_in_order_or_is_counted(void **state)
{
    (void)state;
    race_beside_idle_threads(0);
}

static void the_same_holds_in_shared_chunks(void **state)
{
    (void)state;
    race_beside_idle_threads(RING_MAX_OWNERS - 1);
}

enum { EDITIONS = 1000 };

static void *publish_editions(void *ring)
{
    struct process_facts facts;
    process_facts_init(&facts);
    for (int64_t edition = 1; edition <= EDITIONS; edition++) {
        facts.restart = facts.storage_limit = edition;
        ring_publish_facts(ring, &facts);
        if (edition % 10 == 0)
            sched_yield();
    }
    return NULL;
}

static void facts_are_never_seen_half_changed(void **state)
{
    (void)state;
    struct ring_drain *drain = xcalloc(1, sizeof *drain);
    drain->ring = new_ring();
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, publish_editions, drain->ring), 0);
    for (struct process_facts facts = {0}; facts.restart < EDITIONS;)
        if (ring_drain_facts(drain, &facts))
            assert_int_equal(facts.restart, facts.storage_limit);
    pthread_join(thread, NULL);
    ring_destroy(drain->ring);
    free(drain);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(causes_come_before_effects_across_threads),
        cmocka_unit_test(records_without_a_stamp_keep_their_place),
        cmocka_unit_test(a_pass_of_the_collector_ends_a_solo),
        cmocka_unit_test(every_record_comes_whole_and_in_order_or_is_counted),
        cmocka_unit_test(the_same_holds_in_shared_chunks),
        cmocka_unit_test(facts_are_never_seen_half_changed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
