#include "support/check.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "collector/stream.h"
#include "support/rings.h"
#include "trace/run.h"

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

/* Writes as so many threads in turn, and checks who is said to have written what. */
static void write_as_crowd(struct ring_drain *drain, struct ring_writer *writers, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        assert_true(write_numbered(&writers[i], PRIORITY_DETAIL, i));
    uint32_t read = 0;
    ring_drain_start(drain, ticks_now(false) + 1);
    for (struct drained record; ring_drain_next(drain, &record); read++) {
        assert_int_equal(record.thread, record.head.value + 1);
        assert_int_equal(record.head.size, sizeof record.head);
        assert_true(text_equal(record.thread_name, text_of(record.thread % 2 ? "odd" : "even")));
    }
    assert_int_equal(read, count);
    ring_drain_finish(drain);
}

static void many_more_threads_than_chunks_lose_nothing(void **state)
{
    (void)state;
    enum { CROWD = 20 * RING_CHUNKS };
    struct ring_drain *drain = xcalloc(1, sizeof *drain);
    struct ring_writer *writers = xcalloc(CROWD, sizeof *writers);
    drain->ring = new_ring();
    for (uint32_t i = 0; i < CROWD; i++)
        ring_writer_init(&writers[i], drain->ring, i + 1, i % 2 ? "even" : "odd");
    for (int round = 0; round < 10; round++)
        write_as_crowd(drain, writers, CROWD);
    for (uint32_t i = 0; i < CROWD; i++)
        ring_writer_seal(&writers[i]);
    assert_int_equal(drain->ring->owners, 0);
    ring_destroy(drain->ring);
    free(writers);
    free(drain);
}

static size_t resident_bytes(struct ring *ring)
{
    static unsigned char pages[sizeof *ring / 4096 + 1];
    size_t page = (size_t)sysconf(_SC_PAGESIZE), bytes = 0;
    assert_int_equal(mincore(ring, sizeof *ring, pages), 0);
    for (size_t i = 0; i < sizeof *ring / page; i++)
        bytes += (pages[i] & 1) * page;
    return bytes;
}

/* qemu-user says that it has, and does nothing. */
static bool system_takes_pages_back(void)
{
    char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    *page = 1;
    bool is_emptied = madvise(page, 1, MADV_REMOVE) == 0 && !*page;
    munmap(page, 1);
    return is_emptied;
}

static void the_memory_of_a_burst_is_given_back_and_no_record_with_it(void **state)
{
    (void)state;
    if (!system_takes_pages_back())
        skip();
    struct ring_drain *drain = xcalloc(1, sizeof *drain);
    struct ring_writer writer;
    struct ring_trim trim = {0};
    drain->ring = new_ring();
    ring_writer_init(&writer, drain->ring, 1, "main");
    uint32_t written = 0, read = 0;
    while (write_numbered(&writer, PRIORITY_DETAIL, written))
        written++;
    for (int64_t turn = 0; turn < 3; turn++)
        ring_trim(&trim, drain->ring, turn * TRIM_INTERVAL_NS);
    ring_drain_start(drain, ticks_now(false));
    for (struct drained record; ring_drain_next(drain, &record);)
        assert_int_equal(record.head.value, read++);
    ring_drain_finish(drain);
    assert_int_equal(read, written);
    assert_true(resident_bytes(drain->ring) > 6 << 20);
    ring_trim(&trim, drain->ring, 3 * TRIM_INTERVAL_NS);
    /* What stays is the first 64 chunks, and those around the writer's. */
    assert_true(resident_bytes(drain->ring) < 3 << 19);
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
        cmocka_unit_test(a_full_ring_drops_detail_first_and_tells_of_the_gap),
        cmocka_unit_test(many_more_threads_than_chunks_lose_nothing),
        cmocka_unit_test(the_memory_of_a_burst_is_given_back_and_no_record_with_it),
        TEST_IN_DIRECTORY(a_job_that_scribbles_still_leaves_a_sound_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
