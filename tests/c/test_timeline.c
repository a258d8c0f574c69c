#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "export/exporter.h"
#include "export/flows.h"
#include "export/perfetto_fields.h"
#include "export/protobuf.h"
#include "export/timeline.h"
#include "model/host_counter.h"
#include "support/memory_source.h"

/* A sink that writes one line for each call. */
struct fixture {
    struct sink sink;
    struct buffer tracks, slices, points;
    struct memory_source *memory;
    struct selection selection;
    struct output out;
};

static void log_process(struct sink *sink, uint32_t pid, uint32_t order, struct text name)
{
    (void)order;
    buffer_printf(&((struct fixture *)sink)->tracks, "%u %.*s\n", pid, (int)name.size, name.data);
}

static void log_track(struct sink *sink, const struct track *track)
{
    buffer_printf(&((struct fixture *)sink)->tracks, "%u/%u %.*s\n", track->pid, track->id,
                  (int)track->name.size, track->name.data);
}

static void log_slice(struct sink *sink, const struct slice *slice)
{
    struct buffer *log = &((struct fixture *)sink)->slices;
    buffer_printf(log, "%u %" PRId64 "-%" PRId64 " %.*s", slice->track, slice->begin_ns,
                  slice->end_ns, (int)slice->name.size, slice->name.data);
    for (size_t i = 0; i < slice->argument_count; i++) {
        const struct slice_argument *argument = &slice->arguments[i];
        if (argument->text.size)
            buffer_printf(log, " %s=%.*s", argument->name, (int)argument->text.size,
                          argument->text.data);
        else if (strcmp(argument->name, "step") != 0)
            buffer_printf(log, " %s=%" PRId64, argument->name, argument->number);
    }
    if (slice->flow_out || slice->flow_in)
        buffer_printf(log, " %s%" PRIu64, slice->flow_out ? "out" : "in",
                      slice->flow_out | slice->flow_in);
    buffer_add_string(log, "\n");
}

static void log_point(struct sink *sink, const struct point *point)
{
    buffer_printf(&((struct fixture *)sink)->points, "%" PRId64 " %.*s=%" PRId64 "\n",
                  point->time_ns, (int)point->name.size, point->name.data, point->value);
}

static int set_up(void **state)
{
    struct fixture *f = *state = xcalloc(1, sizeof *f);
    f->sink = (struct sink){log_process, log_track, log_slice, .point = log_point};
    f->selection = SELECT_EVERYTHING;
    f->memory = memory_source_new();
    memory_source_process(f->memory, ROLE_RANK, 0, 10);
    struct error err;
    return output_open(&f->out, "/dev/null", &err);
}

static int tear_down(void **state)
{
    struct fixture *f = *state;
    source_close(&f->memory->source);
    output_close(&f->out);
    buffer_free(&f->tracks);
    buffer_free(&f->slices);
    buffer_free(&f->points);
    free(f);
    return 0;
}

static void expect_slices(struct fixture *f, const char *expected)
{
    f->tracks.size = f->slices.size = 0;
    timeline_walk(&f->memory->source, &f->selection, &f->sink, &f->out);
    assert_string_equal(buffer_string(&f->slices), expected);
}

static void expect_points(struct fixture *f, const char *expected)
{
    f->points.size = 0;
    timeline_walk(&f->memory->source, &f->selection, &f->sink, &f->out);
    assert_string_equal(buffer_string(&f->points), expected);
}

static void export(struct fixture *f, const char *format)
{
    struct error err;
    struct export_request request = {{"run", &f->memory->source, &f->selection}};
    assert_int_equal(exporter_find(format)->write(&request, &f->out, &err), 0);
}

static void choose(struct number_list *list, const char *numbers)
{
    struct error err;
    assert_int_equal(number_list_parse(list, numbers, &err), 0);
}

static struct span range(const char *name)
{
    return span_named(SPAN_RANGE, name);
}

static struct span linked(enum span_kind kind, const char *name, uint64_t link, uint32_t flags)
{
    return (struct span){.kind = kind, .name = text_of(name), .link = link, .flags = flags};
}

static void test_device_work_lies_on_its_stream_with_arrows_from_its_launch(void **state)
{
    struct fixture *f = *state;
    struct device card = {DEVICE_CUDA, 1};
    struct collective call = {
        .operation = text_of("all_reduce"), .call = 7, -1, -1, -1, -1, 1, card, 20};
    uint32_t copy = memory_source_begin(f->memory, 10, linked(SPAN_DEVICE_API, "memcpy", 7, 0));
    memory_source_add(f->memory, EVENT_DEVICE_TASK, 15)->device_task =
        (struct device_task){card, 3, text_of("to host"), .link = 7, 12, 64, 1, TASK_COPY};
    memory_source_end(f->memory, 16, copy);
    memory_source_add(f->memory, EVENT_COLLECTIVE, 20)->collective = call;
    call.stage = COLLECTIVE_STARTED;
    memory_source_add(f->memory, EVENT_COLLECTIVE, 30)->collective = call;
    call.stage = COLLECTIVE_FINISHED;
    memory_source_add(f->memory, EVENT_COLLECTIVE, 40)->collective = call;
    call.stage = COLLECTIVE_ISSUED;
    call.call = 8;
    memory_source_add(f->memory, EVENT_COLLECTIVE, 50)->collective = call;
    expect_slices(f, "4194305 12-15 to host bytes=64 in1\n"
                     "10 10-16 memcpy out1\n"
                     "10 20-20 all_reduce out2\n"
                     "4194306 30-40 all_reduce queued_ns=10 in2\n"
                     "10 50-50 all_reduce out3\n");
    assert_non_null(strstr(buffer_string(&f->tracks), "4194305 cuda:1 stream 3\n"));
    assert_non_null(strstr(buffer_string(&f->tracks), "4194306 cuda:1 stream 20\n"));
}

static void test_ties_keep_the_parent_outside(void **state)
{
    struct fixture *f = *state;
    uint32_t outer = memory_source_begin(f->memory, 5, range("outer"));
    memory_source_span(f->memory, 5, 5, range("inner"));
    memory_source_add(f->memory, EVENT_MARK, 5)->mark.name = text_of("mark");
    memory_source_end(f->memory, 5, outer);
    memory_source_span(f->memory, 20, 30, range(""));
    expect_slices(f, "10 6-6 inner\n"
                     "10 7-7 mark\n"
                     "10 5-7 outer\n"
                     "10 20-30 (unnamed)\n");
}

static void test_overlaps_take_the_first_free_lane(void **state)
{
    struct fixture *f = *state;
    uint32_t a = memory_source_begin(f->memory, 10, range("a"));
    uint32_t b = memory_source_begin(f->memory, 20, range("b"));
    uint32_t c = memory_source_begin(f->memory, 30, range("c"));
    memory_source_end(f->memory, 40, a);
    memory_source_end(f->memory, 50, b);
    uint32_t d = memory_source_begin(f->memory, 60, range("d"));
    uint32_t e = memory_source_begin(f->memory, 65, range("e"));
    memory_source_end(f->memory, 70, d);
    memory_source_end(f->memory, 80, e);
    memory_source_end(f->memory, 90, c);
    expect_slices(f, "4194305 10-40 a\n"
                     "4194306 20-50 b\n"
                     "4194305 60-70 d\n"
                     "10 65-80 e\n"
                     "10 30-90 c\n");
    assert_non_null(strstr(buffer_string(&f->tracks), "10/4194306 thread, lane 3\n"));
}

static void test_what_is_uncertain_shows(void **state)
{
    struct fixture *f = *state;
    struct span phase = span_named(SPAN_PHASE, "Net");
    phase.phase = PHASE_FORWARD;
    f->memory->step = NO_STEP;
    memory_source_step(f->memory, -5, 10);
    memory_source_span(f->memory, 10, 20, phase)->span.flags = SPAN_END_LOST;
    memory_source_add(f->memory, EVENT_GAP, 30)->gap = (struct gap){20, 1200};
    f->memory->step = 4;
    memory_source_step(f->memory, 10, 40)->summary.count = 4;
    memory_source_span(f->memory, 40, 50, range("hung"))->span.flags = SPAN_STILL_OPEN;
    memory_source_step(f->memory, 40, 50)->summary.flags = STEP_UNFINISHED;
    expect_slices(f, "1 0-10 start-up\n"
                     "10 10-20 forward of=Net state=end lost\n"
                     "4194305 20-30 1,200 events lost lost=1200\n"
                     "1 10-40 steps 1-4\n"
                     "10 40-50 hung state=still open\n"
                     "1 40-50 step 5 (unfinished)\n");
}

static void add_two_frames(struct fixture *f)
{
    memory_source_add(f->memory, EVENT_FRAME, 0)->frame =
        (struct frame){1, NO_STACK, 7, .function = text_of("main"), text_of("train.py")};
    memory_source_add(f->memory, EVENT_FRAME, 0)->frame =
        (struct frame){2, 1, 9, .function = text_of("save"), text_of("/site-packages/x.py")};
}

static void test_spans_show_their_stacks_and_phases_only_a_line(void **state)
{
    struct fixture *f = *state;
    add_two_frames(f);
    struct span phase = {.kind = SPAN_PHASE, .phase = PHASE_FORWARD, .stack = 2};
    struct span gc = {.kind = SPAN_GC, .name = text_of("gc"), .stack = 2};
    memory_source_span(f->memory, 1, 2, phase);
    struct span *ended = &memory_source_span(f->memory, 3, 4, gc)->span;
    ended->flags = SPAN_HAS_GC_RESULT;
    ended->gc = (struct gc_result){2, 30, 0};
    expect_slices(f, "10 1-2 forward where=train.py:7\n"
                     "10 3-4 gc where=train.py:7 stack=save (/site-packages/x.py:9)\n"
                     "main (train.py:7) generation=2 collected=30 uncollectable=0\n");
}

static void add_call(struct fixture *f, int64_t begin_ns, int64_t end_ns, int64_t bytes)
{
    memory_source_add(f->memory, EVENT_SYSTEM_CALL, end_ns)->system_call =
        (struct system_call){text_of("write"), text_of("a.pt"), ACTIVITY_IO, 2, begin_ns, bytes};
}

static void test_a_system_call_nests_unless_something_happened_in_it(void **state)
{
    struct fixture *f = *state;
    add_two_frames(f);
    uint32_t outer = memory_source_begin(f->memory, 10, range("outer"));
    add_call(f, 10, 20, 512);
    memory_source_end(f->memory, 40, outer);
    add_call(f, 30, 50, -1);
    expect_slices(f, "10 11-20 write file=a.pt bytes=512 where=train.py:7\n"
                     "10 10-40 outer\n"
                     "4194305 30-50 write file=a.pt where=train.py:7\n");
}

static void test_samples_rivals_and_a_steps_times(void **state)
{
    struct fixture *f = *state;
    add_two_frames(f);
    for (uint32_t kind = 0; kind < SAMPLE_KIND_COUNT; kind++)
        memory_source_add(f->memory, EVENT_SAMPLE, 5)->sample = (struct sample){1, kind, 0, 10};
    memory_source_add(f->memory, EVENT_RIVAL, 90)->rival = (struct rival){text_of("a"), 7, 10, 30};
    memory_source_add(f->memory, EVENT_RIVAL, 90)->rival = (struct rival){text_of("b"), 8, 10, 9};
    struct step *step = &memory_source_step(f->memory, 0, 100)->summary;
    step->flags = STEP_SCHEDULER_KNOWN;
    step->on_cpu_ns = 60;
    step->waiting_ns = 39;
    step->activity_ns[ACTIVITY_GC] = 20;
    expect_slices(f, "4194305 5-5 main cpu_ns=10 where=train.py:7 stack=main (train.py:7)\n"
                     "4194306 10-90 a pid=7 cpu_ns=30\n"
                     "4194307 10-90 b pid=8 cpu_ns=9\n"
                     "1 0-100 step 1 on_cpu_ns=60 waiting_for_cpu_ns=39 gc_ns=20\n");
    assert_non_null(strstr(buffer_string(&f->tracks), "10/4194305 thread, samples\n"));
}

static void test_arrows_need_a_source_in_the_file(void **state)
{
    struct fixture *f = *state;
    memory_source_span(f->memory, 1, 2, linked(SPAN_OPERATOR, "view", 7, 0));
    memory_source_span(f->memory, 3, 4, linked(SPAN_OPERATOR, "mul", 7, SPAN_LINK_SOURCE));
    memory_source_span(f->memory, 5, 6, linked(SPAN_OPERATOR, "add", 8, SPAN_LINK_SOURCE));
    f->memory->step = 2;
    memory_source_span(f->memory, 7, 8, linked(SPAN_BACKWARD_NODE, "Mul", 7, 0));
    memory_source_span(f->memory, 9, 10, linked(SPAN_BACKWARD_NODE, "again", 7, 0));
    memory_source_process(f->memory, ROLE_RANK, 1, 11);
    memory_source_span(f->memory, 1, 2, linked(SPAN_OPERATOR, "mul", 7, SPAN_LINK_SOURCE));
    memory_source_span(f->memory, 3, 4, linked(SPAN_BACKWARD_NODE, "Add", 8, 0));
    expect_slices(f, "10 1-2 view\n"
                     "10 3-4 mul out1\n"
                     "10 5-6 add out2\n"
                     "10 7-8 Mul in1\n"
                     "10 9-10 again\n"
                     "11 1-2 mul out3\n"
                     "11 3-4 Add\n");
    choose(&f->selection.steps, "2");
    expect_slices(f, "10 7-8 Mul\n"
                     "10 9-10 again\n");
}

static void test_waiting_arrows_are_bounded(void **state)
{
    (void)state;
    struct flows flows = {0};
    const uint64_t last = 5ULL * FLOWS_KEPT + 1;
    for (uint64_t link = 1; link <= last; link++)
        flows_begin(&flows, link);
    assert_in_range(flows.recent.count + flows.older.count, 1, 2 * FLOWS_KEPT);
    assert_int_equal(flows_end(&flows, 1), 0);
    assert_int_equal(flows_end(&flows, last - FLOWS_KEPT), last - FLOWS_KEPT);
    flows_forget(&flows);
}

static void test_workers_follow_the_steps_of_their_rank(void **state)
{
    struct fixture *f = *state;
    for (int64_t at = 0; at < 300; at += 100)
        memory_source_step(f->memory, at, at + 100);
    memory_source_process(f->memory, ROLE_LOADER_WORKER, 0, 11);
    memory_source_span(f->memory, 90, 110, range("first"));
    memory_source_span(f->memory, 120, 130, range("second"));
    memory_source_span(f->memory, 220, 230, range("third"));
    memory_source_process(f->memory, ROLE_RANK, 1, 20);
    memory_source_process(f->memory, ROLE_LOADER_WORKER, 1, 21);
    memory_source_span(f->memory, 10, 20, range("other"));
    choose(&f->selection.steps, "1,3");
    expect_slices(f, "1 0-100 step 1\n"
                     "1 200-300 step 3\n"
                     "11 90-110 first\n"
                     "11 220-230 third\n");

    f->selection = (struct selection){.from_ns = 115, .to_ns = 150};
    expect_slices(f, "1 100-200 step 2\n"
                     "11 120-130 second\n");

    f->selection = SELECT_EVERYTHING;
    choose(&f->selection.ranks, "1");
    expect_slices(f, "21 10-20 other\n");
}

static void add_totals(struct fixture *f, int64_t time_ns, int64_t live, int64_t peak)
{
    memory_source_add(f->memory, EVENT_POOL, time_ns)->pool =
        (struct pool_totals){.live_bytes = live, .peak_bytes = peak, .reserved_bytes = -1};
}

static void add_counter(struct fixture *f, int64_t time_ns, const char *name, int64_t value)
{
    memory_source_add(f->memory, EVENT_COUNTER, time_ns)->counter =
        (struct counter){text_of(name), text_of("bytes"), value};
}

/* Four steps of 100 ns. Only the first and last change the totals, and the third is detailed. */
static void add_steps_with_memory(struct fixture *f)
{
    add_counter(f, 50, "rss", 7000);
    add_counter(f, 50, "memory_limit", 9000);
    add_totals(f, 100, 40, 70);
    memory_source_step(f->memory, 0, 100);
    memory_source_step(f->memory, 100, 200);
    memory_source_add(f->memory, EVENT_ALLOCATE, 210)->allocation.bytes = 30;
    memory_source_add(f->memory, EVENT_FREE, 220)->allocation.bytes = 20;
    memory_source_step(f->memory, 200, 300);
    add_totals(f, 400, 45, 90);
    memory_source_step(f->memory, 300, 400);
}

static void test_counters_follow_allocations_and_totals(void **state)
{
    struct fixture *f = *state;
    add_steps_with_memory(f);
    expect_points(f, "50 RSS=7000\n"
                     "100 cpu tensor live=40\n"
                     "0 cpu tensor step peak=70\n"
                     "210 cpu tensor live=70\n"
                     "220 cpu tensor live=50\n"
                     "300 cpu tensor live=40\n"
                     "400 cpu tensor live=45\n"
                     "300 cpu tensor step peak=90\n");
}

static void test_a_part_starts_with_the_values_from_before_it(void **state)
{
    struct fixture *f = *state;
    add_steps_with_memory(f);
    choose(&f->selection.steps, "2");
    expect_points(f, "100 RSS=7000\n"
                     "100 cpu tensor live=40\n"
                     "100 cpu tensor step peak=70\n");

    f->selection = (struct selection){.from_ns = 215, .to_ns = 250};
    expect_points(f, "215 RSS=7000\n"
                     "215 cpu tensor live=70\n"
                     "220 cpu tensor live=50\n"
                     "215 cpu tensor step peak=70\n");
}

static void test_a_workers_counters_last_as_long_as_it_does(void **state)
{
    struct fixture *f = *state;
    for (int64_t at = 0; at < 400; at += 100)
        memory_source_step(f->memory, at, at + 100);
    struct process *worker = memory_source_process(f->memory, ROLE_LOADER_WORKER, 0, 11);
    worker->ended = true;
    worker->end_ns = 250;
    add_counter(f, 10, "pss", 5);
    add_counter(f, 20, "pss", 6);
    choose(&f->selection.steps, "2");
    expect_points(f, "100 loader worker (pid 11) PSS=6\n");
    choose(&f->selection.steps, "3");
    expect_points(f, "200 loader worker (pid 11) PSS=6\n"
                     "250 loader worker (pid 11) PSS=0\n");
    choose(&f->selection.steps, "4");
    expect_points(f, "");
}

static void test_rates_lie_over_their_interval_and_end_at_zero(void **state)
{
    struct fixture *f = *state;
    f->memory->source.processes[0].facts.host.sources = 1U << HOST_CPU;
    const int64_t used_ns[] = {500, 500, 550, 750};
    for (int64_t i = 0; i < 4; i++) {
        add_counter(f, i * 100, "cpu", used_ns[i]);
        add_counter(f, i * 100, "major_faults", 3);
        add_counter(f, i * 100, HOST_READING, 100);
        memory_source_step(f->memory, i * 100 + 10, i * 100 + 20);
    }
    expect_points(f, "100 cpu=500\n"
                     "200 cpu=2000\n"
                     "300 cpu=0\n");
    choose(&f->selection.steps, "2");
    expect_points(f, "100 cpu=500\n"
                     "200 cpu=0\n");
}

static void test_a_threads_shares_drop_while_nothing_is_said_of_it(void **state)
{
    struct fixture *f = *state;
    memory_source_add(f->memory, EVENT_THREAD_TIME, 100)->thread_time =
        (struct thread_time){100, 75, 0};
    memory_source_add(f->memory, EVENT_THREAD_TIME, 400)->thread_time =
        (struct thread_time){100, 50, 25};
    expect_points(f, "0 thread (tid 10) on CPU=75000\n"
                     "100 thread (tid 10) on CPU=0\n"
                     "300 thread (tid 10) on CPU=50000\n"
                     "300 thread (tid 10) waiting for a CPU=25000\n"
                     "400 thread (tid 10) on CPU=0\n"
                     "400 thread (tid 10) waiting for a CPU=0\n");
}

static void test_processes_are_named_and_told_apart(void **state)
{
    struct fixture *f = *state;
    memory_source_process(f->memory, ROLE_LOADER_WORKER, 0, 11)->facts.worker = 1;
    memory_source_span(f->memory, 1, 2, range("a"));
    f->memory->thread = 12;
    memory_source_span(f->memory, 1, 2, range("b"))->thread_name = text_of("decoder");
    memory_source_process(f->memory, ROLE_LOADER_WORKER, 0, 13);
    STRING_COPY(memory_source_process(f->memory, ROLE_RANK, 1, 10)->host, "far");
    memory_source_span(f->memory, 1, 2, range("c"));
    memory_source_process(f->memory, ROLE_LAUNCHER, -1, 5);
    memory_source_span(f->memory, 1, 2, range("launcher"));
    STRING_COPY(memory_source_process(f->memory, ROLE_HELPER, -1, 6)->title, "python eval.py");
    memory_source_span(f->memory, 1, 2, range("d"));
    expect_slices(f, "11 1-2 a\n"
                     "12 1-2 b\n"
                     "4194305 1-2 c\n"
                     "6 1-2 d\n");
    assert_string_equal(buffer_string(&f->tracks), "10 rank 0 (node, pid 10)\n"
                                                   "10/11 loader worker 1 (pid 11)\n"
                                                   "10/12 loader worker 1 (pid 11) / decoder\n"
                                                   "4194305 rank 1 (far, pid 10)\n"
                                                   "4194305/4194305 thread (tid 10)\n"
                                                   "6 python eval.py (node, pid 6)\n"
                                                   "6/6 thread\n");
}

static void test_chrome_has_exact_times_and_escaped_names(void **state)
{
    struct fixture *f = *state;
    struct span span = span_named(SPAN_OPERATOR, "\"层\xff");
    span.shapes = text_of("\x0e\x02\x08\x40");
    f->memory->attempt.begin_ns = 1800000000 * NS_PER_SECOND;
    memory_source_span(f->memory, f->memory->attempt.begin_ns + 1001,
                       f->memory->attempt.begin_ns + 1051, span);
    export(f, "chrome");
    assert_non_null(strstr(buffer_string(&f->out.pending),
                           ",\n{\"ph\":\"X\",\"name\":\"\\\"层\\\\xff\",\"pid\":10,\"tid\":10,"
                           "\"cat\":\"operator\",\"ts\":1.001,\"dur\":0.050,"
                           "\"args\":{\"step\":1,\"inputs\":\"float32[8, 64]\"}}\n]}\n"));
}

static void test_protobuf_sizes_of_every_width(void **state)
{
    (void)state;
    static char filler[20000];
    memset(filler, 'x', sizeof filler);
    const size_t sizes[] = {0, 125, 126, 127, 128, 16383, 16384};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct buffer out = {0};
        struct text text = {filler, sizes[i]};
        size_t start = protobuf_begin(&out, 1);
        protobuf_string(&out, 2, text);
        protobuf_end(&out, start);

        struct scanner outer = scanner_over(buffer_text(&out));
        assert_int_equal(scan_varint(&outer), 0x0a);
        struct scanner inner = scanner_over(scan_text(&outer));
        assert_int_equal(scan_varint(&inner), 0x12);
        assert_true(text_equal(scan_text(&inner), text));
        assert_true(scanner_done(&outer) && scanner_done(&inner));
        buffer_free(&out);
    }
}

static size_t occurrences(const struct buffer *buffer, const char *needle)
{
    size_t count = 0, size = strlen(needle);
    for (size_t at = 0; at + size <= buffer->size; at++)
        count += memcmp(buffer->data + at, needle, size) == 0;
    return count;
}

static void test_perfetto_spells_a_name_once(void **state)
{
    struct fixture *f = *state;
    for (int64_t at = 0; at < 100; at++)
        memory_source_span(f->memory, at, at + 1, range("repeated"));
    export(f, "perfetto");
    assert_int_equal(occurrences(&f->out.pending, "repeated"), 1);
}

static void test_perfetto_forgets_names_when_there_are_many(void **state)
{
    struct fixture *f = *state;
    char *huge = xasprintf("%2000000s", "");
    memory_source_span(f->memory, 1, 2, range("repeated"));
    memory_source_span(f->memory, 3, 4, range(huge));
    memory_source_span(f->memory, 5, 6, range("repeated"));
    export(f, "perfetto");
    /* Only what followed the huge name is still pending. */
    const char cleared[] = {PACKET_SEQUENCE_FLAGS << 3, SEQUENCE_STATE_CLEARED, 0};
    assert_int_equal(occurrences(&f->out.pending, cleared), 1);
    assert_int_equal(occurrences(&f->out.pending, "repeated"), 1);
    free(huge);
}

static void test_every_format_streams_and_stops_at_a_full_disk(void **state)
{
    struct fixture *f = *state;
    for (int64_t at = 0; at < 100000; at++)
        memory_source_span(f->memory, at, at + 1, range("a"));
    const char *formats[] = {"chrome", "perfetto"};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        struct error err;
        output_close(&f->out);
        assert_int_equal(output_open(&f->out, "/dev/full", &err), 0);
        export(f, formats[i]);
        assert_int_equal(f->out.write_errno, ENOSPC);
        assert_in_range(f->out.pending.capacity, 1, 1 << 20);
        assert_in_range(f->out.pending.size, 0, 16);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_ties_keep_the_parent_outside),
        TEST(test_overlaps_take_the_first_free_lane),
        TEST(test_what_is_uncertain_shows),
        TEST(test_spans_show_their_stacks_and_phases_only_a_line),
        TEST(test_a_system_call_nests_unless_something_happened_in_it),
        TEST(test_samples_rivals_and_a_steps_times),
        TEST(test_arrows_need_a_source_in_the_file),
        TEST(test_waiting_arrows_are_bounded),
        TEST(test_workers_follow_the_steps_of_their_rank),
        TEST(test_counters_follow_allocations_and_totals),
        TEST(test_a_part_starts_with_the_values_from_before_it),
        TEST(test_a_workers_counters_last_as_long_as_it_does),
        TEST(test_rates_lie_over_their_interval_and_end_at_zero),
        TEST(test_a_threads_shares_drop_while_nothing_is_said_of_it),
        TEST(test_device_work_lies_on_its_stream_with_arrows_from_its_launch),
        TEST(test_processes_are_named_and_told_apart),
        TEST(test_chrome_has_exact_times_and_escaped_names),
        TEST(test_protobuf_sizes_of_every_width),
        TEST(test_perfetto_spells_a_name_once),
        TEST(test_perfetto_forgets_names_when_there_are_many),
        TEST(test_every_format_streams_and_stops_at_a_full_disk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
