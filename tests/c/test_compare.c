/* Comparisons of what no CPU job records: kernels, lost events, devices, other versions. */
#include <stdlib.h>

#include "analysis/compare.h"
#include "support/check.h"
#include "support/memory_source.h"

struct fixture {
    struct memory_source *runs[SIDE_COUNT], *run; /* the helpers add to `run` */
    struct selection selection;
    struct compare_request request;
    struct comparison comparison;
    struct error err;
    int64_t now_ns, step_begin_ns;
};

static int set_up(void **state)
{
    struct fixture *f = *state = xcalloc(1, sizeof *f);
    f->selection = SELECT_EVERYTHING;
    for (int side = 0; side < SIDE_COUNT; side++) {
        f->runs[side] = memory_source_new();
        f->request.runs[side] =
            (struct compared_run){&f->runs[side]->source, &f->selection, ANY_STEP};
    }
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;
    comparison_free(&f->comparison);
    for (int side = 0; side < SIDE_COUNT; side++)
        source_close(&f->runs[side]->source);
    free(f);
    return 0;
}

static struct process *begin_rank(struct fixture *f, enum side side, int64_t rank)
{
    f->run = f->runs[side];
    f->now_ns = f->step_begin_ns = 0;
    struct process *process = memory_source_process(f->run, ROLE_RANK, rank, 100 + rank);
    process->step_source = STEPS_BY_OPTIMIZER;
    return process;
}

/* Every event comes 10 ns after the last. */
static struct event *add(struct fixture *f, enum event_kind kind)
{
    return memory_source_add(f->run, kind, f->now_ns += 10);
}

static uint32_t begin(struct fixture *f, const char *name)
{
    return memory_source_begin(f->run, f->now_ns += 10, span_named(SPAN_OPERATOR, name));
}

static void end(struct fixture *f, uint32_t slot)
{
    memory_source_end(f->run, f->now_ns += 10, slot);
}

static struct allocation *block(struct fixture *f, enum event_kind kind, uint64_t address,
                                int64_t bytes)
{
    struct allocation *allocation = &add(f, kind)->allocation;
    *allocation = (struct allocation){.address = address, .bytes = bytes};
    return allocation;
}

static void call(struct fixture *f, const char *name, int64_t bytes)
{
    uint32_t slot = begin(f, name);
    block(f, EVENT_ALLOCATE, f->now_ns, bytes);
    end(f, slot);
}

static void launch(struct fixture *f, uint64_t link)
{
    f->now_ns += 10;
    memory_source_span(f->run, f->now_ns, f->now_ns,
                       (struct span){.kind = SPAN_DEVICE_API, .link = link});
}

static void kernel(struct fixture *f, const char *name, uint64_t link, int64_t ns)
{
    f->now_ns += ns;
    struct event *event = add(f, EVENT_DEVICE_TASK);
    event->device_task = (struct device_task){
        .name = text_of(name), .link = link, .begin_ns = event->time_ns - ns, .issuing_step = 1};
}

/* A stack of one frame, with blocks of 100 bytes. */
static void site(struct fixture *f, uint32_t stack, uint32_t line, int64_t allocated, int64_t live)
{
    add(f, EVENT_FRAME)->frame =
        (struct frame){stack, .line = line, .function = text_of("f"), .file = text_of("job.py")};
    add(f, EVENT_SITE)->site =
        (struct site){{.stack = stack}, allocated, allocated / 100, live, live / 100, live};
    add(f, EVENT_POOL)->pool = (struct pool_totals){.allocated_bytes = allocated};
}

static void end_step(struct fixture *f, uint32_t flags)
{
    memory_source_step(f->run, f->step_begin_ns, f->now_ns += 10)->summary.flags = flags;
    f->step_begin_ns = f->now_ns;
}

static int try_compare(struct fixture *f)
{
    comparison_free(&f->comparison);
    return comparison_make(&f->comparison, &f->request, &f->err);
}

static void compare(struct fixture *f)
{
    assert_int_equal(try_compare(f), 0);
    for (int side = 0; side < SIDE_COUNT; side++) {
        struct amounts sum = {0};
        for (size_t i = 0; i < f->comparison.rows.count; i++)
            amounts_add(&sum, f->comparison.rows.rows[i].sides[side]);
        assert_int_equal(sum.allocated_bytes, f->comparison.totals[side].allocated_bytes);
        assert_int_equal(sum.kept_bytes, f->comparison.totals[side].kept_bytes);
    }
}

static bool text_is(const struct fixture *f, uint32_t index, const char *string)
{
    return text_equal(table_text(&f->comparison.texts, index), text_of(string));
}

static const struct compare_row *row_named(const struct fixture *f, const char *name)
{
    for (size_t i = 0; i < f->comparison.rows.count; i++)
        if (text_is(f, f->comparison.rows.rows[i].name, name))
            return &f->comparison.rows.rows[i];
    fail_msg("no row is named %s", name);
    abort();
}

static bool has_note(const struct fixture *f, const char *part)
{
    const struct buffer *all = &f->comparison.notes.lines.bytes;
    return memmem(all->data, all->size, part, strlen(part)) != NULL;
}

static void assert_amounts(const struct amounts *amounts, int64_t allocated, int64_t kept)
{
    assert_int_equal(amounts->allocated_bytes, allocated);
    assert_int_equal(amounts->kept_bytes, kept);
}

static void test_blocks_and_time_count_for_the_innermost_operator(void **state)
{
    struct fixture *f = *state;
    for (int side = 0; side < SIDE_COUNT; side++) {
        begin_rank(f, side, 0);
        uint32_t outer = begin(f, "outer");
        block(f, EVENT_ALLOCATE, 1, 100);
        call(f, "inner", side == SIDE_A ? 200 : 500);
        f->run->thread++;
        block(f, EVENT_ALLOCATE, 1, 7)->pool.device = (struct device){DEVICE_NPU, 1};
        block(f, EVENT_FREE, 1, 100);
        block(f, EVENT_FREE, 2, 9999);
        block(f, EVENT_ALLOCATE, 3, 9999)->pool.kind = POOL_DRIVER;
        f->run->thread--;
        end(f, outer);
        end_step(f, STEP_DETAILED);
    }
    compare(f);
    const struct compare_row *first = f->comparison.rows.rows;
    assert_ptr_equal(first, row_named(f, "inner"));
    assert_true(first->change == CHANGE_CHANGED && text_is(f, first->within, "outer"));
    assert_amounts(&first->sides[SIDE_B], 500, 500);
    assert_amounts(row_named(f, "outer")->sides, 100, 0);
    assert_amounts(row_named(f, "outside operators")->sides, 7, 7);
    assert_int_equal(first->sides->ns, 20);
    assert_int_equal(row_named(f, "outer")->sides->ns, 70);
    assert_int_equal(row_named(f, "outside operators")->sides->ns, 20);

    f->request.by = BY_KERNEL;
    compare(f);
    assert_true(has_note(f, "rows are the innermost operators"));
}

static void test_kernels_that_end_after_their_step_get_their_operators_blocks(void **state)
{
    struct fixture *f = *state;
    for (int side = 0; side < SIDE_COUNT; side++) {
        begin_rank(f, side, 0);
        uint32_t slot = begin(f, "matmul");
        call(f, "empty", 100);
        launch(f, 1);
        end(f, slot);
        call(f, "empty", 5);
        if (side == SIDE_B) {
            slot = begin(f, "clone");
            call(f, "empty", 300);
            launch(f, 2);
            end(f, slot);
        }
        end_step(f, STEP_DETAILED);
        kernel(f, "gemm", 1, 1000 + side);
        if (side == SIDE_B)
            kernel(f, "copy", 2, 40);
        end_step(f, STEP_DETAILED);
    }
    f->request.by = BY_KERNEL;
    compare(f);
    const struct compare_row *copy = row_named(f, "copy"), *gemm = row_named(f, "gemm");
    assert_true(copy->change == CHANGE_INSERTED && text_is(f, copy->within, "clone"));
    assert_amounts(&copy->sides[SIDE_B], 300, 300);
    assert_int_equal(copy->sides[SIDE_B].ns, 40);
    assert_int_equal(gemm->change, CHANGE_NONE);
    assert_amounts(gemm->sides, 100, 100);
    assert_int_equal(amounts_difference(gemm->sides).ns, 1);
    assert_amounts(row_named(f, "operators without kernels")->sides, 5, 5);
}

static void test_the_interleaving_of_threads_is_no_difference(void **state)
{
    struct fixture *f = *state;
    static const char *const orders[] = {"aabb", "abab"};
    for (int side = 0; side < SIDE_COUNT; side++) {
        begin_rank(f, side, 0);
        for (const char *thread = orders[side]; *thread; thread++) {
            f->run->thread = (uint32_t)(*thread + side);
            call(f, *thread == 'a' ? "add" : "mul", 8);
        }
        end_step(f, STEP_DETAILED);
    }
    compare(f);
    assert_int_equal(f->comparison.ranks->entries[CHANGE_NONE], 4);
    assert_int_equal(row_named(f, "mul")->count, 2);
}

static void test_lost_blocks_get_a_row_and_a_note(void **state)
{
    struct fixture *f = *state;
    for (int side = 0; side < SIDE_COUNT; side++) {
        begin_rank(f, side, 0);
        call(f, "add", 100);
        if (side == SIDE_A)
            call(f, "mul", 200);
        site(f, 1, 10, 300, 0);
        end_step(f, STEP_DETAILED | (side == SIDE_B ? STEP_LOST_EVENTS : 0));
    }
    compare(f);
    assert_int_equal(row_named(f, "mul")->change, CHANGE_REMOVED);
    assert_int_equal(row_named(f, "operator not recorded")->sides[SIDE_B].allocated_bytes, 200);
    assert_true(has_note(f, "may come from the loss (B, rank 0)"));
}

static void test_a_steady_step_is_whole_detailed_and_usual(void **state)
{
    struct fixture *f = *state;
    for (int side = 0; side < SIDE_COUNT; side++) {
        begin_rank(f, side, 0);
        for (int step = 1; step <= 8; step++) {
            site(f, 1, 10, step == 4 ? 900 : 100, 0);
            end_step(f, (step == 1 ? STEP_HOLDS_START_UP : 0) |
                            (step == 7 || (step == 6 && side == SIDE_A) ? 0 : STEP_DETAILED) |
                            (step == 5 && side == SIDE_B ? STEP_LOST_EVENTS : 0) |
                            (step == 8 ? STEP_UNFINISHED : 0));
        }
    }
    compare(f);
    assert_memory_equal(f->comparison.ranks->steps, ((int64_t[]){3, 3}), 2 * sizeof(int64_t));
    f->request.runs[SIDE_B].step = 8;
    compare(f);
    assert_memory_equal(f->comparison.ranks->steps, ((int64_t[]){5, 8}), 2 * sizeof(int64_t));
    assert_true(has_note(f, "did not finish (B, rank 0)"));
    f->request.runs[SIDE_B].step = 9;
    assert_int_equal(try_compare(f), -1);
    assert_string_equal(f->err.message, "B: step 9 was not recorded; rank 0 has steps 1-7");
}

static void test_stacks_are_paired_by_text_when_sizes_double(void **state)
{
    struct fixture *f = *state;
    for (int side = 0; side < SIDE_COUNT; side++) {
        begin_rank(f, side, 0);
        for (uint32_t i = 0; i < 3; i++)
            site(f, side == SIDE_A ? 1 + i : 3 - i, 10 + i, 100 << (i + side), 0);
        end_step(f, 0);
    }
    compare(f);
    assert_int_equal(f->comparison.ranks->entries[CHANGE_CHANGED], 3);
    assert_true(text_is(f, f->comparison.rows.rows->where, "job.py:12"));
    assert_int_equal(amounts_difference(f->comparison.rows.rows->sides).allocated_bytes, 400);
}

static void test_lines_that_an_edit_moved_are_no_difference(void **state)
{
    struct fixture *f = *state;
    for (int side = 0; side < SIDE_COUNT; side++) {
        begin_rank(f, side, 0);
        for (int step = 1; step <= 3; step++) {
            site(f, 1, 10 + side, 100, 100);
            site(f, 2, 11 + side, 200, 0);
            if (side == SIDE_B)
                site(f, 3, 10, 700, 300 * step);
            end_step(f, 0);
        }
    }
    compare(f);
    const struct compare_row *first = f->comparison.rows.rows;
    assert_true(first->change == CHANGE_INSERTED && text_is(f, first->where, "job.py:10"));
    assert_amounts(&first->sides[SIDE_B], 700, 300);
    assert_int_equal(f->comparison.totals[SIDE_A].kept_bytes, 100);
    assert_int_equal(f->comparison.lines.count, 1);
    assert_int_equal(amounts_difference(f->comparison.lines.rows->sides).live_bytes, 900);
}

static void test_ranks_are_paired_by_number_and_settings_come_once(void **state)
{
    struct fixture *f = *state;
    static const char *const environments[] = {"CANN=8.0\ndriver=24\nGONE=a=b\n",
                                               "driver=24\nCANN=8.1"};
    for (int side = 0; side < SIDE_COUNT; side++) {
        for (int64_t rank = side; rank < 3; rank++) {
            struct process_facts *facts = &begin_rank(f, side, rank)->facts;
            STRING_COPY(facts->framework, side == SIDE_A ? "PyTorch 2.1" : "PyTorch 2.7");
            STRING_COPY(facts->environment, environments[side]);
            call(f, "add", 100 * rank);
            end_step(f, STEP_DETAILED);
        }
    }
    compare(f);
    assert_int_equal(f->comparison.rank_count, 2);
    assert_int_equal(memory_distance(f->comparison.totals), 0);
    assert_true(has_note(f, "left out (A, rank 0)"));
    static const char *const expected[][3] = {
        {"framework", "PyTorch 2.1", "PyTorch 2.7"}, {"CANN", "8.0", "8.1"}, {"GONE", "a=b", ""}};
    assert_int_equal(f->comparison.setting_count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        const struct changed_setting *setting = &f->comparison.settings[i];
        assert_true(text_is(f, setting->name, expected[i][0]));
        assert_true(text_is(f, setting->values[SIDE_A], expected[i][1]));
        assert_true(text_is(f, setting->values[SIDE_B], expected[i][2]));
    }
}

static void test_runs_with_no_common_rank_list_theirs(void **state)
{
    struct fixture *f = *state;
    begin_rank(f, SIDE_A, 0);
    begin_rank(f, SIDE_B, 4);
    assert_int_equal(try_compare(f), -1);
    assert_string_equal(f->err.message,
                        "no rank was recorded in both runs; A has rank 0, and B has rank 4");
}

static void test_time_slices_are_summed(void **state)
{
    struct fixture *f = *state;
    for (int side = 0; side < SIDE_COUNT; side++) {
        begin_rank(f, side, 0)->step_source = STEPS_BY_TIME;
        site(f, 1, 10, 500, 500);
        end_step(f, STEP_HOLDS_START_UP);
        site(f, 1, 10, 100, 200);
        for (int slice = 0; slice <= side; slice++)
            end_step(f, 0);
    }
    compare(f);
    assert_int_equal(f->comparison.ranks->steps[SIDE_A], WHOLE_RUN);
    assert_amounts(&f->comparison.totals[SIDE_A], 600, 200);
    assert_amounts(&f->comparison.totals[SIDE_B], 700, 200);
    assert_int_equal(f->comparison.totals[SIDE_B].peak_bytes, 500);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_blocks_and_time_count_for_the_innermost_operator),
        TEST(test_kernels_that_end_after_their_step_get_their_operators_blocks),
        TEST(test_the_interleaving_of_threads_is_no_difference),
        TEST(test_lost_blocks_get_a_row_and_a_note),
        TEST(test_a_steady_step_is_whole_detailed_and_usual),
        TEST(test_stacks_are_paired_by_text_when_sizes_double),
        TEST(test_lines_that_an_edit_moved_are_no_difference),
        TEST(test_ranks_are_paired_by_number_and_settings_come_once),
        TEST(test_runs_with_no_common_rank_list_theirs),
        TEST(test_time_slices_are_summed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
