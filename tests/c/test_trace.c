#include "support/check.h"

#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

#include "analysis/operators.h"
#include "analysis/overview.h"
#include "base/files.h"
#include "trace/block.h"
#include "trace/run.h"
#include "trace/writer.h"

#define MAX_DEPTH 8
#define START_NS 1700000000000000000LL

static const char *const names[] = {"", "aten::mm", "\xff\"", "a longer name than the others"};

/* Makes the same events again from the same seed. */
struct generator {
    uint64_t seed;
    int64_t time_ns, step, step_begin_ns;
    struct event open[MAX_DEPTH];
};

static struct text random_name(struct generator *from)
{
    return text_of(names[random_below(&from->seed, COUNT_OF(names))]);
}

static void make_span_event(struct generator *from, struct event *event)
{
    uint32_t slot = (uint32_t)random_below(&from->seed, MAX_DEPTH);
    struct event *open = &from->open[slot];
    if (open->time_ns) {
        open->kind = EVENT_SPAN_END;
        open->time_ns = event->time_ns;
        open->step = event->step;
        open->span.flags = (uint32_t)random_below(&from->seed, 2);
        *event = *open;
        open->time_ns = 0;
        return;
    }
    event->kind = EVENT_SPAN_BEGIN;
    event->span = (struct span){slot, slot % SPAN_KIND_COUNT, slot % PHASE_COUNT,
                                .begin_ns = event->time_ns, .begin_step = event->step};
    event->span.name = random_name(from);
    event->span.shapes = random_name(from);
    event->span.link = slot % 2 ? from->seed : 0;
    *open = *event;
}

static struct event generate(struct generator *from)
{
    from->time_ns += (int64_t)random_below(&from->seed, 5000);
    struct event event = {.thread = (uint32_t)random_below(&from->seed, 3),
                          .time_ns = START_NS + from->time_ns,
                          .step = from->step};
    event.thread_name = text_of(names[event.thread]);
    event.kind = (enum event_kind)random_below(&from->seed, 4ULL * EVENT_KIND_COUNT);
    struct text name = random_name(from);
    int64_t any = (int64_t)from->seed;
    if (event.kind == EVENT_STEP) {
        event.summary = (struct step){1,
                                      START_NS + from->step_begin_ns,
                                      ++from->step,
                                      STEPS_BY_MARK,
                                      STEP_DETAILED,
                                      {1, 2, 3, 4, 5, 6},
                                      7,
                                      {6, 5, 4, 3, 2, 1},
                                      8,
                                      9,
                                      10};
        from->step_begin_ns = from->time_ns;
    } else if (event.kind == EVENT_MARK) {
        event.mark.name = name;
    } else if (event.kind == EVENT_GAP) {
        event.gap = (struct gap){START_NS, any, PRIORITY_VITAL};
    } else if (event.kind >= EVENT_ALLOCATE && event.kind <= EVENT_OUT_OF_MEMORY) {
        event.allocation = (struct allocation){{{DEVICE_NPU, 7}, POOL_HEAP}, 9, from->seed, 2};
    } else if (event.kind == EVENT_COLLECTIVE) {
        event.collective =
            (struct collective){name, name, name, name, 1, 2, 3, 1, 4, any, -1, 5, 6, 7};
    } else if (event.kind == EVENT_DEVICE_TASK) {
        event.device_task =
            (struct device_task){{DEVICE_CUDA, 1}, 2, name, name, 3, START_NS, any, 6};
    } else if (event.kind == EVENT_COUNTER) {
        event.counter = (struct counter){name, name, any};
    } else if (event.kind == EVENT_FRAME) {
        event.frame = (struct frame){5, 4, 3, 1, name, name};
    } else if (event.kind == EVENT_SITE) {
        event.site =
            (struct site){{{{DEVICE_CUDA, 1}, POOL_DRIVER}, 5, PHASE_LOADER, 1}, 1, 2, 3, 4, 5};
    } else if (event.kind == EVENT_POOL) {
        event.pool = (struct pool_totals){{{DEVICE_CUDA, 1}, POOL_DRIVER}, 1, 2, 3, 4, any};
    } else if (event.kind == EVENT_SAMPLE) {
        event.sample = (struct sample){1, SAMPLE_GLANCE, THREAD_IN_IO, any & INT32_MAX};
    } else if (event.kind == EVENT_THREAD_TIME) {
        event.thread_time = (struct thread_time){1, 2, 3, 4, 5};
    } else if (event.kind == EVENT_RIVAL) {
        event.rival = (struct rival){name, any, 2, 3};
    } else if (event.kind == EVENT_SYSTEM_CALL) {
        event.system_call = (struct system_call){name, name, ACTIVITY_IO, 2, START_NS, any};
    } else if (event.kind == EVENT_LAST_CALL) {
        event.last_call = (struct last_call){{name, name, name, name, 1, 2, 3, 1, 4, any}, 5};
    } else if (event.kind == EVENT_ACCESS) {
        event.access.address = from->seed;
    } else {
        make_span_event(from, &event);
    }
    return event;
}

#define SAME(field) assert_int_equal(a->field, b->field)
#define SAME_TEXT(field) assert_true(text_equal(a->field, b->field))

static void assert_same_event(const struct event *a, const struct event *b)
{
    SAME(kind), SAME(thread), SAME_TEXT(thread_name), SAME(time_ns), SAME(step);
    if (a->kind <= EVENT_SPAN_END) {
        SAME(span.slot), SAME(span.kind), SAME(span.phase), SAME(span.flags), SAME(span.link);
        SAME_TEXT(span.name), SAME_TEXT(span.shapes), SAME(span.begin_ns), SAME(span.begin_step);
    } else if (a->kind == EVENT_STEP) {
        SAME(summary.begin_ns), SAME(summary.next), SAME(summary.source), SAME(summary.flags);
        SAME(summary.phase_ns[5]), SAME(summary.activity_ns[5]), SAME(summary.throttled_ns);
    } else if (a->kind == EVENT_MARK) {
        SAME_TEXT(mark.name);
    } else if (a->kind == EVENT_GAP) {
        SAME(gap.begin_ns), SAME(gap.count), SAME(gap.priority);
    } else if (a->kind <= EVENT_OUT_OF_MEMORY) {
        assert_memory_equal(&a->allocation, &b->allocation, sizeof a->allocation);
    } else if (a->kind == EVENT_COLLECTIVE) {
        SAME_TEXT(collective.group), SAME(collective.sequence), SAME(collective.peer);
    } else if (a->kind == EVENT_DEVICE_TASK) {
        SAME_TEXT(device_task.type), SAME(device_task.begin_ns), SAME(device_task.issuing_step);
    } else if (a->kind == EVENT_COUNTER) {
        SAME_TEXT(counter.unit), SAME(counter.value);
    } else if (a->kind == EVENT_FRAME) {
        SAME(frame.stack), SAME(frame.caller), SAME(frame.line), SAME_TEXT(frame.file);
    } else if (a->kind == EVENT_SITE) {
        assert_memory_equal(&a->site, &b->site, sizeof a->site);
    } else if (a->kind == EVENT_POOL) {
        SAME(pool.id.kind), SAME(pool.peak_bytes), SAME(pool.reserved_bytes);
    } else if (a->kind == EVENT_THREAD_TIME) {
        assert_memory_equal(&a->thread_time, &b->thread_time, sizeof a->thread_time);
    } else if (a->kind == EVENT_RIVAL) {
        SAME_TEXT(rival.name), SAME(rival.pid), SAME(rival.cpu_ns);
    } else if (a->kind == EVENT_SYSTEM_CALL) {
        SAME_TEXT(system_call.file), SAME(system_call.begin_ns), SAME(system_call.bytes);
    } else if (a->kind == EVENT_ACCESS) {
        SAME(access.address);
    } else if (a->kind == EVENT_LAST_CALL) {
        SAME_TEXT(last_call.call.members), SAME(last_call.call.sequence);
        SAME(last_call.earlier_uses);
    } else {
        SAME(sample.stack), SAME(sample.state), SAME(sample.weight_ns);
    }
}

static void write_run(const char *directory, int events, int events_per_block)
{
    struct process process;
    struct error err;
    process_init(&process);
    process.begin_ns = START_NS;
    process.step_source = STEPS_BY_MARK;
    struct trace_writer *writer = trace_writer_open(directory, &process, &err);
    assert_non_null(writer);
    struct generator generator = {.seed = 7, .step = 1};
    for (int i = 1; i <= events; i++) {
        struct event event = generate(&generator);
        trace_writer_add(writer, &event);
        if (i % events_per_block == 0)
            trace_writer_flush(writer);
    }
    trace_writer_flush(writer);
    assert_null(trace_writer_failure(writer));
    trace_writer_close(writer);
}

static struct source *open_run(const char *directory)
{
    struct error err;
    struct source *source = run_open(directory, (struct attempt_choice){0}, &err);
    assert_non_null(source);
    return source;
}

static char *first_file(const char *directory, size_t expected_files)
{
    char *pattern = xasprintf("%s/*/*" TRACE_SUFFIX, directory);
    glob_t found;
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, expected_files);
    char *path = xstrdup(found.gl_pathv[0]);
    globfree(&found);
    free(pattern);
    return path;
}

/* Reads all, checks that every span begins and then ends, and counts the events in `step`. */
static int64_t read_balanced(struct source *source, const struct selection *wanted, int64_t step)
{
    bool *open = xcalloc(MAX_OPEN_SPANS, sizeof *open);
    int64_t in_step = 0, depth = 0;
    struct cursor *cursor = source->read(source, source->processes, wanted);
    for (struct event event; cursor->next(cursor, &event);) {
        bool ends = event.kind == EVENT_SPAN_END;
        if (event.kind <= EVENT_SPAN_END) {
            assert_int_equal(open[event.span.slot], ends);
            open[event.span.slot] = !ends;
            depth += ends ? -1 : 1;
        }
        if (step == NO_STEP || (ends ? event.span.begin_step : event.step) == step)
            in_step += !ends || !(event.span.flags & SPAN_END_LOST);
    }
    cursor->close(cursor);
    assert_int_equal(depth, 0);
    free(open);
    return in_step;
}

static void every_event_comes_back_across_blocks_and_files(void **state)
{
    enum { EVENTS = 30000 };
    write_run(*state, EVENTS, 5);
    char *oldest = first_file(*state, 2);
    const struct selection everything = SELECT_EVERYTHING;
    struct source *source = open_run(*state);
    struct cursor *cursor = source->read(source, source->processes, &everything);
    struct generator generator = {.seed = 7, .step = 1};
    struct event read;
    for (int i = 0; i < EVENTS; i++) {
        struct event written = generate(&generator);
        assert_true(cursor->next(cursor, &read));
        assert_same_event(&read, &written);
    }
    while (cursor->next(cursor, &read))
        assert_int_equal(read.span.flags, SPAN_STILL_OPEN);
    cursor->close(cursor);
    int64_t late_step = generator.step - 3, late = read_balanced(source, &everything, late_step);
    source_close(source);

    /* A file reads without those before it. */
    assert_int_equal(unlink(oldest), 0);
    source = open_run(*state);
    assert_int_equal(read_balanced(source, &everything, late_step), late);
    assert_int_equal(notes_count(&source->notes), 1);
    assert_true(text_starts_with(notes_line(&source->notes, 0), "Some files of rank 0"));
    source_close(source);
    free(oldest);
}

static bool is_detail(const struct event *event)
{
    return event->kind <= EVENT_SPAN_END
               ? event->span.kind <= SPAN_BACKWARD_NODE && !(event->span.flags & SPAN_STILL_OPEN)
               : event->kind == EVENT_ALLOCATE || event->kind == EVENT_FREE ||
                     event->kind == EVENT_ACCESS;
}

static bool next_but_detail(struct cursor *cursor, struct event *event, int64_t *detail)
{
    while (cursor->next(cursor, event)) {
        if (!is_detail(event))
            return true;
        ++*detail;
    }
    return false;
}

static void skipping_detail_keeps_all_else_and_the_operators_that_never_end(void **state)
{
    write_run(*state, 16000, 20);
    struct source *source = open_run(*state);
    struct selection everything = SELECT_EVERYTHING, brief = SELECT_EVERYTHING;
    brief.skips_detail = true;
    struct cursor *whole = source->read(source, source->processes, &everything);
    struct cursor *skipping = source->read(source, source->processes, &brief);
    int64_t all_detail = 0, detail_left = 0;
    struct event expected, read;
    while (next_but_detail(whole, &expected, &all_detail)) {
        assert_true(next_but_detail(skipping, &read, &detail_left));
        assert_same_event(&read, &expected);
    }
    assert_false(next_but_detail(skipping, &read, &detail_left));
    assert_in_range(detail_left, 0, all_detail / 20);
    whole->close(whole);
    skipping->close(skipping);
    source_close(source);
}

static void integers_of_every_length_read_back_wherever_the_bytes_end(void **state)
{
    (void)state;
    for (unsigned bits = 0; bits < 64; bits++) {
        uint64_t value = 0xdeadbeefcafef00dULL >> bits;
        uint8_t bytes[2 * VARINT_MAX_SIZE];
        memset(bytes, 0xff, sizeof bytes);
        const uint8_t *end = varint_put(bytes, value);
        for (size_t size = 0; size <= sizeof bytes; size++) {
            struct scanner in = {bytes, bytes + size};
            bool is_whole = bytes + size >= end;
            assert_int_equal(scan_varint(&in), is_whole ? value : 0);
            assert_int_equal(in.failed, !is_whole);
            assert_ptr_equal(in.at, is_whole ? end : in.end);
        }
    }
}

static void the_index_skips_blocks_and_loses_nothing_of_a_step(void **state)
{
    write_run(*state, 16000, 20);
    struct source *source = open_run(*state);
    struct selection everything = SELECT_EVERYTHING, one = SELECT_EVERYTHING;
    for (int64_t step = 1; step < 200; step += 17) {
        one.steps = (struct number_list){{{step, step}}, 1};
        assert_int_equal(read_balanced(source, &one, step),
                         read_balanced(source, &everything, step));
        assert_in_range(read_balanced(source, &one, NO_STEP), 1, 1000);
    }
    source_close(source);
}

static void replace_file(const char *path, const void *bytes, size_t size)
{
    int fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
    assert_int_equal(files_write_all(fd, bytes, size), 0);
    close(fd);
}

static void damage_anywhere_costs_one_block_and_is_noted(void **state)
{
    enum { EVENTS = 400, PER_BLOCK = 40 };
    static char bytes[1 << 16];
    write_run(*state, EVENTS, PER_BLOCK);
    char *path = first_file(*state, 1);
    size_t size = (size_t)files_read_string(path, bytes, sizeof bytes);
    size_t first_events = sizeof(struct block_header) + ((struct block_header *)bytes)->stored_size;
    const struct selection everything = SELECT_EVERYTHING;
    for (size_t at = first_events + 1; at < size; at += 13) {
        bytes[at] ^= 0x5a;
        replace_file(path, bytes, size);
        bytes[at] ^= 0x5a;
        struct source *source = open_run(*state);
        int64_t read = read_balanced(source, &everything, NO_STEP);
        assert_true(read >= EVENTS - PER_BLOCK - MAX_DEPTH);
        assert_true(notes_count(&source->notes) == 1 || read >= EVENTS);
        source_close(source);

        replace_file(path, bytes, at);
        source = open_run(*state);
        assert_true(read_balanced(source, &everything, NO_STEP) < EVENTS);
        source_close(source);
    }
    free(path);
}

/* Past the checksums, as a file that was made to mislead would get. */
static void malformed_payloads_are_survived(void **state)
{
    write_run(*state, 300, 100);
    char *path = first_file(*state, 1);
    struct block_file file;
    struct block_header headers[4];
    struct buffer payloads[4] = {0}, packed = {0}, all = {0}, changed = {0};
    struct error err;
    assert_int_equal(block_file_open(&file, path, &err), 0);
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        assert_true(block_file_next(&file, &headers[i]) &&
                    block_file_read(&file, &headers[i], &payloads[i]));
    block_file_close(&file);

    const struct selection everything = SELECT_EVERYTHING;
    for (uint64_t seed = 3, round = 0; round < 1500; round++) {
        all.size = 0;
        for (size_t i = 0; i < COUNT_OF(headers); i++) {
            changed.size = 0;
            buffer_add(&changed, payloads[i].data, payloads[i].size);
            if (i > 0)
                changed.data[random_below(&seed, changed.size)] ^= 1 << random_below(&seed, 8);
            block_pack(&headers[i], buffer_text(&changed), &packed);
            buffer_add(&all, packed.data, packed.size);
        }
        replace_file(path, all.data, all.size);
        struct source *source = open_run(*state);
        struct overview overview;
        struct operator_table table;
        read_balanced(source, &everything, NO_STEP);
        overview_make(&overview, source, &everything);
        operator_table_make(&table, source, &everything);
        assert_int_equal(overview.rank_count, 1);
        overview_free(&overview);
        operator_table_free(&table);
        source_close(source);
    }
    for (size_t i = 0; i < COUNT_OF(payloads); i++)
        buffer_free(&payloads[i]);
    buffer_free(&packed);
    buffer_free(&all);
    buffer_free(&changed);
    free(path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_DIRECTORY(every_event_comes_back_across_blocks_and_files),
        TEST_IN_DIRECTORY(the_index_skips_blocks_and_loses_nothing_of_a_step),
        TEST_IN_DIRECTORY(skipping_detail_keeps_all_else_and_the_operators_that_never_end),
        cmocka_unit_test(integers_of_every_length_read_back_wherever_the_bytes_end),
        TEST_IN_DIRECTORY(damage_anywhere_costs_one_block_and_is_noted),
        TEST_IN_DIRECTORY(malformed_payloads_are_survived),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
