/*
 * Every field of every kind of event, and of a process, with seeded values of every size. The
 * values come through the format's own tables, so a field that is appended is covered too.
 */
#include "support/check.h"

#include <stdlib.h>

#include "trace/fields.h"
#include "trace/run.h"
#include "trace/writer.h"

#define SEEDS 20
#define EVENTS 400
#define MAX_VALUES 100

static struct text names[] = {{"", 0}, {"a\0b", 3}, {"\xe5\xb1\x82\n\xff", 5}, {"aten::mm", 8}};
static const struct texts listed = {names, COUNT_OF(names)};

static uint64_t any_value(uint64_t *seed)
{
    uint64_t bits = random_below(seed, 1ULL << 32) << 32 | random_below(seed, 1ULL << 32);
    return bits >> (random_below(seed, 2) ? random_below(seed, 64) : 60);
}

static void put_values(const uint64_t *values, struct buffer *out)
{
    out->size = 0;
    for (size_t i = 0; i < MAX_VALUES; i++)
        buffer_add_varint(out, values[i]);
}

static void put_event(const struct event *event, struct buffer *out)
{
    struct table texts = {0};
    out->size = 0;
    fields_put_event(event, &texts, out);
    buffer_add(out, texts.bytes.data, texts.bytes.size);
    table_free(&texts);
}

/* Changes one stored number at a time, and keeps each change that a reader accepts. */
static void vary(struct event *event, uint64_t *seed)
{
    uint64_t values[MAX_VALUES] = {0};
    struct buffer stored = {0};
    if (event->kind == EVENT_STEP)
        event->summary.count = 1;
    put_event(event, &stored);
    size_t count = 0;
    for (struct scanner in = scanner_over(buffer_text(&stored)); !scanner_done(&in);)
        values[count++] = scan_varint(&in);
    for (size_t i = 1; i < count; i++) {
        uint64_t before = values[i];
        values[i] = any_value(seed);
        put_values(values, &stored);
        struct scanner in = scanner_over(buffer_text(&stored));
        struct event varied = {event->kind, event->thread, event->thread_name, event->time_ns,
                               event->step};
        fields_scan_event(&varied, &listed, &in);
        if (in.failed)
            values[i] = before;
        else
            *event = varied;
    }
    buffer_free(&stored);
}

static struct event any_event(uint64_t *seed)
{
    struct event event = {EVENT_STEP + random_below(seed, EVENT_KIND_COUNT - EVENT_STEP),
                          (uint32_t)any_value(seed), names[random_below(seed, COUNT_OF(names))],
                          (int64_t)(any_value(seed) >> 3), (int64_t)(any_value(seed) >> 16) - 1};
    vary(&event, seed);
    return event;
}

static void assert_same(const struct event *a, const struct event *b)
{
    struct buffer left = {0}, right = {0};
    assert_int_equal(a->kind, b->kind);
    assert_int_equal(a->thread, b->thread);
    assert_true(text_equal(a->thread_name, b->thread_name));
    assert_int_equal(a->time_ns, b->time_ns);
    assert_int_equal(a->step, b->step);
    put_event(a, &left);
    put_event(b, &right);
    assert_true(text_equal(buffer_text(&left), buffer_text(&right)));
    buffer_free(&left);
    buffer_free(&right);
}

static void round_trip(const char *directory, uint64_t seed)
{
    static struct event events[EVENTS];
    struct process process;
    struct error err;
    process_init(&process);
    struct trace_writer *writer = trace_writer_open(directory, &process, &err);
    assert_non_null(writer);
    for (size_t i = 0, per_block = 1 + random_below(&seed, EVENTS); i < EVENTS; i++) {
        events[i] = any_event(&seed);
        trace_writer_add(writer, &events[i]);
        if (!random_below(&seed, per_block))
            trace_writer_flush(writer);
    }
    trace_writer_flush(writer);
    trace_writer_close(writer);

    struct source *source = run_open(directory, (struct attempt_choice){0}, &err);
    assert_non_null(source);
    struct cursor *cursor = source->read(source, source->processes, &SELECT_EVERYTHING);
    struct event read;
    for (size_t i = 0; i < EVENTS; i++) {
        assert_true(cursor->next(cursor, &read));
        assert_same(&read, &events[i]);
    }
    assert_false(cursor->next(cursor, &read));
    cursor->close(cursor);
    assert_int_equal(notes_count(&source->notes), 0);
    source_close(source);
}

static void events_of_any_value_come_back(void **state)
{
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        char *directory = xasprintf("%s/%u", (const char *)*state, (unsigned)seed);
        round_trip(directory, seed);
        free(directory);
    }
}

static void a_process_of_any_value_comes_back(void **state)
{
    (void)state;
    struct process process, varied, read;
    struct buffer stored = {0};
    size_t accepted = 0;
    process_init(&process);
    for (uint64_t seed = 1, round = 0; round < 200 * SEEDS; round++) {
        stored.size = 0;
        fields_put_process(&process, &stored);
        /* In place of one byte, which may be a number, part of one or part of a string. */
        struct buffer changed = {0};
        size_t at = 1 + random_below(&seed, stored.size - 1);
        buffer_add(&changed, stored.data, at);
        if (random_below(&seed, 4))
            buffer_add_varint(&changed, any_value(&seed));
        else
            buffer_add_text(&changed, names[2]);
        buffer_add(&changed, stored.data + at + 1, stored.size - at - 1);
        if (fields_scan_process(&varied, buffer_text(&changed))) {
            stored.size = changed.size = 0;
            fields_put_process(&varied, &stored);
            assert_true(fields_scan_process(&read, buffer_text(&stored)));
            fields_put_process(&read, &changed);
            assert_true(text_equal(buffer_text(&stored), buffer_text(&changed)));
            process = read;
            accepted++;
        }
        buffer_free(&changed);
    }
    assert_true(accepted > 10 * SEEDS);
    buffer_free(&stored);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_DIRECTORY(events_of_any_value_come_back),
        cmocka_unit_test(a_process_of_any_value_comes_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
