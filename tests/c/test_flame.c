#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>

#include "export/exporter.h"
#include "support/memory_source.h"

enum { MAIN = 1, LOAD, TRAIN };

struct fixture {
    struct memory_source *run, *baseline;
    struct selection selection;
    struct export_request request;
    struct output out;
};

static void add_frame(struct memory_source *memory, uint32_t stack, uint32_t caller,
                      const char *function)
{
    memory_source_add(memory, EVENT_FRAME, 0)->frame =
        (struct frame){stack, caller, 7, .function = text_of(function), .file = text_of("a.py")};
}

static void add_rank(struct memory_source *memory, int64_t rank)
{
    memory_source_process(memory, ROLE_RANK, rank, 10 + rank)->ended = true;
    add_frame(memory, MAIN, NO_STACK, "main");
    add_frame(memory, LOAD, MAIN, "load");
    add_frame(memory, TRAIN, MAIN, "train");
}

static struct site held(uint32_t stack, int64_t live_bytes, int64_t peak_bytes)
{
    return (struct site){{.stack = stack},
                         .live_bytes = live_bytes,
                         .live_blocks = live_bytes > 0,
                         .peak_bytes = peak_bytes};
}

/* All sites are of the first one's pool. */
static void add_step(struct memory_source *memory, const struct site *sites, size_t count)
{
    int64_t end_ns = memory->step * 100;
    struct pool_totals totals = {sites->id.pool, .reserved_bytes = -1};
    for (size_t i = 0; i < count; i++) {
        memory_source_add(memory, EVENT_SITE, end_ns)->site = sites[i];
        totals.live_bytes += sites[i].live_bytes;
        totals.live_blocks += sites[i].live_blocks;
        totals.peak_bytes += sites[i].peak_bytes;
    }
    memory_source_add(memory, EVENT_POOL, end_ns)->pool = totals;
    memory_source_step(memory, end_ns - 100, end_ns);
}

static int set_up(void **state)
{
    struct fixture *f = *state = xcalloc(1, sizeof *f);
    f->run = memory_source_new();
    f->baseline = memory_source_new();
    f->selection = SELECT_EVERYTHING;
    f->request =
        (struct export_request){{"run", &f->run->source, &f->selection}, .pool = EVERY_POOL};
    add_rank(f->run, 0);
    struct error err;
    return output_open(&f->out, "/dev/null", &err);
}

static int tear_down(void **state)
{
    struct fixture *f = *state;
    source_close(&f->run->source);
    source_close(&f->baseline->source);
    output_close(&f->out);
    free(f);
    return 0;
}

static const char *export(struct fixture *f, const char *format)
{
    struct error err;
    f->out.pending.size = 0;
    assert_int_equal(exporter_find(format)->write(&f->request, &f->out, &err), 0);
    return buffer_string(&f->out.pending);
}

static void expect_note(const struct fixture *f, const char *note)
{
    assert_int_not_equal(table_find(&f->run->source.notes.lines, text_of(note)), TABLE_MISSING);
}

static void test_phases_of_one_stack_share_a_line(void **state)
{
    struct fixture *f = *state;
    struct site sites[] = {held(TRAIN, 10, 300), held(TRAIN, 0, 200), held(NO_STACK, 0, 5)};
    sites[1].id.phase = PHASE_BACKWARD;
    add_step(f->run, sites, COUNT_OF(sites));
    assert_string_equal(export(f, "folded"), "rank 0 cpu tensor;main (a.py:7);train (a.py:7) 500\n"
                                             "rank 0 cpu tensor;(no stack) 5\n");
    f->request.view = VIEW_LIVE;
    assert_string_equal(export(f, "folded"), "rank 0 cpu tensor;main (a.py:7);train (a.py:7) 10\n");
}

static void test_each_rank_and_pool_has_a_root(void **state)
{
    struct fixture *f = *state;
    struct site site = held(MAIN, 1, 1);
    add_step(f->run, &site, 1);
    add_rank(f->run, 1);
    site.id.pool = (struct pool_id){{DEVICE_NPU, 3}, POOL_WORKSPACE};
    add_step(f->run, &site, 1);
    assert_string_equal(export(f, "folded"), "rank 0 cpu tensor;main (a.py:7) 1\n"
                                             "rank 1 npu:3 workspace;main (a.py:7) 1\n");
    f->request.pool = POOL_WORKSPACE;
    assert_string_equal(export(f, "folded"), "rank 1 npu:3 workspace;main (a.py:7) 1\n");
    f->request.pool = POOL_HEAP;
    assert_string_equal(export(f, "folded"), "");
    expect_note(f, "No heap pool was recorded; the run has: tensor, workspace.");
}

static void test_runs_meet_by_name_and_not_by_number(void **state)
{
    struct fixture *f = *state;
    add_step(f->run, (struct site[]){held(LOAD, 0, 30), held(TRAIN, 0, 20)}, 2);
    add_rank(f->baseline, 0);
    add_frame(f->baseline, 9, MAIN, "load");
    add_frame(f->baseline, 10, MAIN, "gone");
    add_step(f->baseline, (struct site[]){held(9, 0, 8), held(10, 0, 4)}, 2);
    f->request.baseline = (struct run_part){"old", &f->baseline->source, &f->selection};
    assert_string_equal(export(f, "folded"), "rank 0 cpu tensor;main (a.py:7);load (a.py:7) 8 30\n"
                                             "rank 0 cpu tensor;main (a.py:7);train (a.py:7) 0 20\n"
                                             "rank 0 cpu tensor;main (a.py:7);gone (a.py:7) 4 0\n");
}

static void test_names_cannot_break_either_format(void **state)
{
    struct fixture *f = *state;
    add_frame(f->run, 9, NO_STACK, ";a;\r\n\xff</script><!--{{script}}");
    add_step(f->run, (struct site[]){held(9, 0, 8)}, 1);
    assert_string_equal(export(f, "folded"), "rank 0 cpu tensor;\\x3ba\\x3b\\x0d\\x0a\\xff</script>"
                                             "<!--{{script}} (a.py:7) 8\n");
    assert_non_null(
        strstr(export(f, "flamegraph"),
               "\";a;\\u000d\\u000a\\\\xff\\u003c/script>\\u003c!--{{script}} (a.py:7)\""));
}

static void test_an_empty_side_says_why(void **state)
{
    struct fixture *f = *state;
    add_step(f->run, (struct site[]){held(LOAD, 0, 30)}, 1);
    add_rank(f->baseline, 0);
    f->request.baseline = (struct run_part){"old", &f->baseline->source, &f->selection};
    f->request.view = VIEW_LIVE;
    assert_string_equal(export(f, "folded"), "");
    expect_note(f, "No memory was live in the chosen steps.");
    expect_note(f, "In the baseline: No allocation was recorded for the chosen ranks and steps.");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_phases_of_one_stack_share_a_line),
        TEST(test_each_rank_and_pool_has_a_root),
        TEST(test_runs_meet_by_name_and_not_by_number),
        TEST(test_names_cannot_break_either_format),
        TEST(test_an_empty_side_says_why),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
