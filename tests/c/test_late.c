/* Events that a device reports afterwards must come out of a run at their true times. */
#include "support/check.h"

#include <stdio.h>

#include "trace/run.h"
#include "trace/writer.h"

#define START_NS 1700000000000000000LL
#define STEP_NS (100 * NS_PER_MS)
#define STEPS 200
#define STEPS_PER_BATCH 7

static int64_t begin_of(int64_t step)
{
    return START_NS + (step - 1) * STEP_NS;
}

/* A step launches its kernel as it ends, so the device runs it during the next. */
static void write_device_work(struct trace_writer *writer, int64_t step, struct event now)
{
    char name[32];
    snprintf(name, sizeof name, "kernel %d", (int)step);
    int64_t end_ns = begin_of(step + 1);
    struct event task = now, call = now, finish = now;
    task.kind = EVENT_DEVICE_TASK;
    task.late_ns = now.time_ns - (end_ns + 300);
    task.device_task = (struct device_task){
        {DEVICE_CUDA, 1}, 7, text_of(name), text_of(""), (uint64_t)step, end_ns + 100};
    call.kind = EVENT_DEVICE_CALL;
    call.late_ns = now.time_ns - (end_ns - 10);
    call.device_call = (struct device_call){text_of("launch"), (uint64_t)step, end_ns - 30};
    finish.kind = EVENT_COLLECTIVE;
    finish.late_ns = now.time_ns - (end_ns + 200);
    finish.collective =
        (struct collective){text_of(name), text_of("0"),        text_of(""),
                            text_of(""),   COLLECTIVE_FINISHED, .issuing_step = step};
    trace_writer_add(writer, &task);
    trace_writer_add(writer, &call);
    trace_writer_add(writer, &finish);
}

static struct source *make_run(const char *directory, int64_t stated_late_ns)
{
    struct process process;
    struct error err;
    process_init(&process);
    process.begin_ns = START_NS;
    process.step_source = STEPS_BY_MARK;
    process.late_ns = stated_late_ns;
    struct trace_writer *writer = trace_writer_open(directory, &process, &err);
    assert_non_null(writer);
    for (int64_t step = 1; step <= STEPS + 1; step++) {
        struct event now = {EVENT_SPAN_BEGIN, 1, text_of(""), begin_of(step) + 1000, step};
        now.span =
            (struct span){.kind = SPAN_RANGE, .name = text_of("range"), .shapes = text_of("")};
        trace_writer_add(writer, &now);
        /* Each batch comes newest first. */
        for (int64_t done = step - 1; step % STEPS_PER_BATCH == (STEPS + 1) % STEPS_PER_BATCH &&
                                      done >= MAX(step - STEPS_PER_BATCH, 1);
             done--)
            write_device_work(writer, done, now);
        now.kind = EVENT_SPAN_END;
        now.time_ns = begin_of(step + 1) - 5;
        trace_writer_add(writer, &now);
        now.kind = EVENT_STEP;
        now.time_ns = begin_of(step + 1);
        now.summary = (struct step){1, begin_of(step), step + 1, STEPS_BY_MARK};
        trace_writer_add(writer, &now);
        trace_writer_flush(writer);
    }
    trace_writer_close(writer);
    struct source *source = run_open(directory, (struct attempt_choice){0}, &err);
    assert_non_null(source);
    return source;
}

struct tally {
    int tasks[STEPS + 2], calls[STEPS + 2], finishes[STEPS + 2], moved;
};

static struct tally read_run(struct source *source, const struct selection *wanted)
{
    struct tally tally = {0};
    bool open[2] = {false};
    int64_t time_ns = 0;
    struct cursor *cursor = source->read(source, &source->processes[0], wanted);
    for (struct event event; cursor->next(cursor, &event); time_ns = event.time_ns) {
        assert_true(event.time_ns >= time_ns);
        assert_int_equal(event.late_ns, 0);
        assert_int_not_equal(event.kind, EVENT_DEVICE_CALL);
        if (event.kind <= EVENT_SPAN_END) {
            assert_in_range(event.span.slot, 0, 1);
            assert_int_equal(open[event.span.slot], event.kind == EVENT_SPAN_END);
            open[event.span.slot] ^= true;
        }
        int64_t step = event.step;
        if (event.kind == EVENT_SPAN_END && event.span.kind == SPAN_DEVICE_API) {
            assert_int_equal(event.time_ns - event.span.begin_ns, 20);
            tally.calls[event.span.link] +=
                step == (int64_t)event.span.link && event.time_ns == begin_of(step + 1) - 10;
        } else if (event.kind == EVENT_DEVICE_TASK) {
            const struct device_task *task = &event.device_task;
            char name[32];
            snprintf(name, sizeof name, "kernel %d", (int)task->link);
            assert_true(text_equal(task->name, text_of(name)));
            assert_int_equal(event.time_ns - task->begin_ns, 200);
            tally.moved += event.time_ns != begin_of((int64_t)task->link + 1) + 300;
            tally.tasks[task->link] +=
                task->issuing_step == (int64_t)task->link && step == task->issuing_step + 1;
        } else if (event.kind == EVENT_COLLECTIVE) {
            tally.finishes[event.collective.issuing_step] +=
                step == event.collective.issuing_step + 1 && event.time_ns == begin_of(step) + 200;
        }
    }
    assert_false(open[0] || open[1]);
    cursor->close(cursor);
    return tally;
}

static void assert_in_place(const struct tally *tally, int step)
{
    assert_int_equal(tally->tasks[step], 1);
    assert_int_equal(tally->calls[step], 1);
    assert_int_equal(tally->finishes[step], 1);
}

static void come_at_their_times_and_in_their_steps(void **state)
{
    struct source *source = make_run(*state, STEPS_PER_BATCH * STEP_NS);
    struct tally tally = read_run(source, &SELECT_EVERYTHING);
    for (int step = 1; step <= STEPS; step++)
        assert_in_place(&tally, step);
    assert_int_equal(notes_count(&source->notes), 0);
    source_close(source);
}

static void a_chosen_step_has_the_work_that_it_issued(void **state)
{
    struct source *source = make_run(*state, STEPS_PER_BATCH * STEP_NS);
    struct selection wanted = SELECT_EVERYTHING;
    wanted.steps = (struct number_list){{{20, 20}, {90, 91}}, 2};
    struct tally tally = read_run(source, &wanted);
    assert_in_place(&tally, 20);
    assert_in_place(&tally, 90);
    assert_in_place(&tally, 91);
    assert_int_equal(tally.tasks[2] + tally.tasks[STEPS], 0);
    source_close(source);
}

static void those_that_are_too_late_keep_their_length_and_get_a_note(void **state)
{
    struct source *source = make_run(*state, STEP_NS);
    assert_true(read_run(source, &SELECT_EVERYTHING).moved > 0);
    assert_int_equal(notes_count(&source->notes), 1);
    source_close(source);
}

static void a_call_never_starts_before_it_is_issued(void **state)
{
    struct process process;
    struct error err;
    process_init(&process);
    process.begin_ns = START_NS;
    process.late_ns = STEP_NS;
    struct trace_writer *writer = trace_writer_open(*state, &process, &err);
    struct event event = {EVENT_COLLECTIVE, 1, text_of(""), START_NS + 5000, 1};
    event.collective = (struct collective){text_of("g"), text_of("0"), text_of(""), text_of(""),
                                           .device = {DEVICE_NPU}};
    trace_writer_add(writer, &event);
    event.collective.stage = COLLECTIVE_STARTED;
    event.time_ns += 1000;
    event.late_ns = 3000;
    trace_writer_add(writer, &event);
    trace_writer_flush(writer);
    trace_writer_close(writer);

    struct source *source = run_open(*state, (struct attempt_choice){0}, &err);
    struct selection all = SELECT_EVERYTHING;
    struct cursor *cursor = source->read(source, &source->processes[0], &all);
    for (uint32_t stage = COLLECTIVE_ISSUED; stage <= COLLECTIVE_STARTED; stage++) {
        assert_true(cursor->next(cursor, &event));
        assert_int_equal(event.collective.stage, stage);
        assert_int_equal(event.time_ns, START_NS + 5000);
    }
    cursor->close(cursor);
    source_close(source);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_DIRECTORY(a_call_never_starts_before_it_is_issued),
        TEST_IN_DIRECTORY(come_at_their_times_and_in_their_steps),
        TEST_IN_DIRECTORY(a_chosen_step_has_the_work_that_it_issued),
        TEST_IN_DIRECTORY(those_that_are_too_late_keep_their_length_and_get_a_note),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
