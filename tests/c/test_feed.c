/* What importers feed in any order must come out as a recording would have given it. */
#include "support/check.h"

#include <stdio.h>
#include <stdlib.h>

#include "import/replay.h"

#define TENSORS ((struct pool_id){{DEVICE_CUDA, 0}, POOL_TENSOR})

struct bench {
    struct intake intake;
    struct notes notes;
    struct feed *feed;
};

static void begin(struct bench *bench)
{
    *bench = (struct bench){.intake.notes = &bench->notes};
    bench->feed = intake_feed(&bench->intake, text_of("rank"));
}

static void span(struct bench *bench, enum span_kind kind, const char *name, int64_t begin_ns,
                 int64_t end_ns, uint64_t link)
{
    struct span fed = {.kind = kind,
                       .phase = PHASE_BACKWARD,
                       .name = text_of(name),
                       .link = link,
                       .begin_ns = begin_ns};
    feed_span(bench->feed, 1, &fed, end_ns);
}

static void block(struct bench *bench, enum event_kind kind, int64_t ns, uint64_t address,
                  int64_t bytes)
{
    feed_event(bench->feed,
               &(struct event){kind, .time_ns = ns, .allocation = {TENSORS, 0, address, bytes}});
}

static void describe(const struct event *event, struct buffer *out)
{
    const struct collective *call = &event->collective;
    int time = (int)event->time_ns, step = (int)event->step;
    if (event->kind == EVENT_SPAN_BEGIN || event->kind == EVENT_SPAN_END)
        buffer_printf(out, "%c%.*s@%d/%d%s ", event->kind == EVENT_SPAN_BEGIN ? '+' : '-',
                      (int)event->span.name.size, event->span.name.data, time, step,
                      event->span.flags & SPAN_STILL_OPEN ? "?" : "");
    else if (event->kind == EVENT_STEP)
        buffer_printf(out, "step%d[%d,%d]backward=%d ", step, (int)event->summary.begin_ns, time,
                      (int)event->summary.phase_ns[PHASE_BACKWARD]);
    else if (event->kind == EVENT_DEVICE_TASK)
        buffer_printf(out, "task@%d/from%d ", time, (int)event->device_task.issuing_step);
    else if (event->kind == EVENT_COLLECTIVE)
        buffer_printf(out, "call%d.%u@%d/from%d ", (int)call->sequence, call->stage, time,
                      (int)call->issuing_step);
    else if (event->kind == EVENT_POOL)
        buffer_printf(out, "pool(new=%d,live=%d,peak=%d) ", (int)event->pool.allocated_bytes,
                      (int)event->pool.live_bytes, (int)event->pool.peak_bytes);
}

static void expect(struct bench *bench, const char *expected)
{
    struct error err;
    assert_int_equal(intake_finish(&bench->intake, &err), 0);
    struct buffer seen = {0};
    struct cursor *cursor = replay_open(bench->feed);
    for (struct event event; cursor->next(cursor, &event);)
        describe(&event, &seen);
    cursor->close(cursor);
    assert_string_equal(buffer_string(&seen), expected);
    buffer_free(&seen);
    intake_free(&bench->intake);
    notes_free(&bench->notes);
}

static void spans_nest_and_fall_into_their_steps(void **state)
{
    (void)state;
    struct bench bench;
    begin(&bench);
    span(&bench, SPAN_OPERATOR, "inner", 10, 12, 0);
    span(&bench, SPAN_OPERATOR, "between", 22, 24, 0);
    span(&bench, SPAN_OPERATOR, "outer", 10, 20, 0);
    span(&bench, SPAN_PHASE, "phase", 10, 20, 0);
    span(&bench, SPAN_RANGE, "open", 31, END_UNKNOWN, 0);
    feed_step(bench.feed, 9, 30, 40);
    feed_step(bench.feed, 5, 10, 20);
    expect(&bench, "+phase@10/5 +outer@10/5 +inner@10/5 -inner@12/5 -outer@20/5 -phase@20/5 "
                   "step5[10,20]backward=10 +between@22/-1 -between@24/-1 +open@31/9 -open@40/9? "
                   "step9[30,40]backward=0 ");
}

static void device_work_belongs_to_the_step_that_launched_it(void **state)
{
    (void)state;
    struct bench bench;
    begin(&bench);
    struct collective call = {text_of("0"), text_of("0-1"), .sequence = SEQUENCE_BY_ORDER};
    feed_device_collective(bench.feed, &call, 0, 26, 28);
    feed_device_collective(bench.feed, &call, 7, 22, 25);
    feed_event(bench.feed, &(struct event){EVENT_DEVICE_TASK, .time_ns = 25,
                                           .device_task = {.link = 7, .begin_ns = 22}});
    span(&bench, SPAN_DEVICE_API, "launch", 18, 19, 7);
    feed_step(bench.feed, 1, 10, 20);
    feed_step(bench.feed, 2, 20, 30);
    expect(&bench, "+launch@18/1 call0.0@18/from1 -launch@19/1 step1[10,20]backward=0 "
                   "call0.1@22/from1 call0.2@25/from1 task@25/from1 call1.0@26/from2 "
                   "call1.1@26/from2 call1.2@28/from2 step2[20,30]backward=0 ");
}

static void memory_outside_steps_is_not_charged_to_them(void **state)
{
    (void)state;
    struct bench bench;
    begin(&bench);
    feed_older_block(bench.feed, &(struct allocation){TENSORS, 0, 1, 100});
    block(&bench, EVENT_FREE, 15, 1, 0);
    block(&bench, EVENT_ALLOCATE, 12, 2, 30);
    block(&bench, EVENT_ALLOCATE, 25, 1, 4);
    feed_step(bench.feed, 1, 10, 20);
    expect(&bench, "pool(new=0,live=100,peak=100) step-1[10,10]backward=0 "
                   "pool(new=30,live=30,peak=130) step1[10,20]backward=0 "
                   "pool(new=4,live=34,peak=34) step-1[20,25]backward=0 ");
}

static void a_file_without_steps_gets_none(void **state)
{
    (void)state;
    struct bench bench;
    begin(&bench);
    block(&bench, EVENT_ALLOCATE, 12, 2, 30);
    block(&bench, EVENT_ALLOCATE, 20, 3, 1);
    span(&bench, SPAN_OPERATOR, "reversed", 15, 14, 0);
    assert_int_equal(bench.feed->impossible_times, 1);
    expect(&bench, "pool(new=31,live=31,peak=31) step-1[12,20]backward=0 ");
}

static void the_spool_sorts_more_than_it_holds(void **state)
{
    (void)state;
    enum { COUNT = 30011, STRIDE = 7919 };
    static char bytes[40000];
    struct spool spool = {0};
    struct error err;
    for (uint32_t i = 0; i < COUNT; i++) {
        memcpy(bytes, &i, sizeof i);
        struct text payload = {bytes, i % 1000 ? 2000 : sizeof bytes};
        spool_add(&spool, i % 2, (struct spool_record){i * STRIDE % COUNT / 8, 0, payload});
    }
    assert_int_equal(spool_flush(&spool, &err), 0);
    struct spool_reader *reader = spool_read(&spool, 0);
    uint64_t seen = 0, last = 0;
    for (struct spool_record record; spool_next(reader, &record); seen++) {
        uint32_t i;
        memcpy(&i, record.bytes.data, sizeof i);
        assert_int_equal(record.key, i * STRIDE % COUNT / 8);
        assert_int_equal(record.bytes.size, i % 1000 ? 2000 : sizeof bytes);
        assert_true(record.key * COUNT + i >= last);
        last = record.key * COUNT + i;
    }
    assert_int_equal(seen, COUNT / 2 + 1);
    assert_true(spool.size > 48 << 20);
    spool_reader_close(reader);
    spool_free(&spool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spans_nest_and_fall_into_their_steps),
        cmocka_unit_test(device_work_belongs_to_the_step_that_launched_it),
        cmocka_unit_test(memory_outside_steps_is_not_charged_to_them),
        cmocka_unit_test(a_file_without_steps_gets_none),
        cmocka_unit_test(the_spool_sorts_more_than_it_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
