#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>

#include "analysis/host_tables.h"
#include "support/memory_source.h"

enum { MAIN = 1, LOAD, SAVE, LOAD_AGAIN, LIBRARY_FROM_SAVE };

struct fixture {
    struct memory_source *run;
    struct selection selection;
    struct host_tables tables;
};

static int set_up(void **state)
{
    struct fixture *f = *state = xcalloc(1, sizeof *f);
    f->run = memory_source_new();
    f->selection = SELECT_EVERYTHING;
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;
    host_tables_free(&f->tables);
    source_close(&f->run->source);
    free(f);
    return 0;
}

static const struct host_group *make(struct fixture *f)
{
    host_tables_free(&f->tables);
    host_tables_make(&f->tables, &f->run->source, &f->selection);
    return f->tables.groups;
}

static void assert_text(struct text text, const char *expected)
{
    char copy[256];
    text_copy(copy, sizeof copy, text);
    assert_string_equal(copy, expected);
}

static void add_frame(struct fixture *f, uint32_t stack, uint32_t caller, const char *function,
                      const char *file, uint32_t line)
{
    memory_source_add(f->run, EVENT_FRAME, 0)->frame =
        (struct frame){stack, caller, line, .function = text_of(function), .file = text_of(file)};
}

static void add_process(struct fixture *f, enum role role, int64_t rank, int64_t pid)
{
    struct process *process = memory_source_process(f->run, role, rank, pid);
    process->ended = true;
    STRING_COPY(process->device, "cpu");
    add_frame(f, MAIN, NO_STACK, "main", "a.py", 1);
    add_frame(f, LOAD, MAIN, "load", "a.py", 2);
    add_frame(f, SAVE, MAIN, "save", "a.py", 3);
    add_frame(f, LOAD_AGAIN, LOAD, "load", "a.py", 4);
    add_frame(f, LIBRARY_FROM_SAVE, SAVE, "dump", "/usr/lib/python3/pickle.py", 5);
}

static struct event *add_function(struct fixture *f, const char *name, int64_t begin_ns,
                                  int64_t end_ns, uint32_t stack)
{
    struct span span = span_named(SPAN_FUNCTION, name);
    span.stack = stack;
    return memory_source_span(f->run, begin_ns, end_ns, span);
}

static struct system_call *add_call(struct fixture *f, const char *name, const char *file,
                                    int64_t begin_ns, int64_t end_ns, uint32_t stack)
{
    struct system_call *call = &memory_source_add(f->run, EVENT_SYSTEM_CALL, end_ns)->system_call;
    *call = (struct system_call){text_of(name), text_of(file), *file ? ACTIVITY_IO : ACTIVITY_NONE,
                                 stack,         begin_ns,      *file ? 100 : -1};
    return call;
}

static void add_sample(struct fixture *f, enum sample_kind kind, uint32_t stack, int64_t ns)
{
    memory_source_add(f->run, EVENT_SAMPLE, 1)->sample =
        (struct sample){stack, kind, .weight_ns = ns};
}

static void add_thread(struct fixture *f, uint32_t thread, int64_t end_ns, struct thread_time time)
{
    struct event *event = memory_source_add(f->run, EVENT_THREAD_TIME, end_ns);
    event->thread = thread;
    event->thread_name = text_of(thread == 10 ? "python" : "pool");
    event->thread_time = time;
}

static void functions_show_their_commonest_line(void **state)
{
    struct fixture *f = *state;
    add_process(f, ROLE_RANK, 0, 10);
    add_function(f, "g", 0, 5, NO_STACK);
    add_function(f, "f", 10, 110, LOAD);
    /* Two stacks, and one line to blame. */
    add_function(f, "f", 110, 120, SAVE);
    add_function(f, "f", 120, 140, LIBRARY_FROM_SAVE);
    memory_source_span(f->run, 140, 900, span_named(SPAN_RANGE, "f"));
    const struct call_table *table = &make(f)->functions;
    assert_int_equal(table->count, 2);
    assert_text(table->rows[0].name, "f");
    assert_int_equal(table->rows[0].count, 3);
    assert_int_equal(table->rows[0].total_ns, 130);
    assert_int_equal(table->rows[0].max_ns, 100);
    assert_int_equal(table->rows[0].min_ns, 10);
    assert_text(table->rows[0].where, "a.py:3");
    assert_text(table->rows[1].where, "");
    assert_int_equal(notes_count(&f->run->source.notes), 0);
}

static void a_call_without_an_end_is_counted_with_a_note(void **state)
{
    struct fixture *f = *state;
    add_process(f, ROLE_RANK, 0, 10);
    add_function(f, "f", 0, 50, LOAD)->span.flags = SPAN_STILL_OPEN;
    assert_int_equal(make(f)->functions.rows[0].total_ns, 50);
    assert_true(
        text_starts_with(notes_line(&f->run->source.notes, 0), "No end was recorded for 1"));
}

static void system_calls_go_by_call_and_file_and_show_their_costliest_line(void **state)
{
    struct fixture *f = *state;
    add_process(f, ROLE_RANK, 0, 10);
    add_call(f, "read", "/a", 0, 10, LOAD);
    add_call(f, "read", "/a", 10, 20, LOAD);
    add_call(f, "read", "/a", 20, 100, SAVE);
    add_call(f, "read", "/b", 100, 150, LOAD);
    add_call(f, "poll", "", 150, 151, LOAD);
    add_call(f, "poll", "", 151, 171, NO_STACK);
    const struct call_table *table = &make(f)->system_calls;
    assert_int_equal(table->count, 3);
    assert_text(table->rows[0].file, "/a");
    assert_text(table->rows[0].where, "a.py:3");
    assert_int_equal(table->rows[0].bytes, 300);
    assert_true(table->rows[0].is_io);
    assert_text(table->rows[1].file, "/b");
    assert_text(table->rows[2].name, "poll");
    assert_text(table->rows[2].where, "");
    assert_int_equal(table->rows[2].bytes, -1);
    assert_false(table->rows[2].is_io);
}

static void endless_files_share_a_row_and_keep_their_time(void **state)
{
    enum { FILES = 100100, NAME_SIZE = 16 };
    struct fixture *f = *state;
    char(*names)[NAME_SIZE] = xcalloc(FILES, NAME_SIZE);
    add_process(f, ROLE_RANK, 0, 10);
    for (int i = 0; i < FILES; i++) {
        snprintf(names[i], NAME_SIZE, "/%d", i);
        add_call(f, "read", names[i], i, i + 1, LOAD);
    }
    const struct call_table *table = &make(f)->system_calls;
    assert_int_equal(table->count, 100001);
    assert_text(table->rows[0].file, "(other files)");
    assert_int_equal(table->rows[0].total_ns, 100);
    free(names);
}

static void collections_go_by_generation(void **state)
{
    struct fixture *f = *state;
    add_process(f, ROLE_RANK, 0, 10);
    for (int64_t i = 1; i <= 2; i++) {
        struct span *span =
            &memory_source_span(f->run, 100 * i, 110 * i, span_named(SPAN_GC, "gc"))->span;
        span->flags = SPAN_HAS_GC_RESULT;
        span->gc = (struct gc_result){2, 7, 1};
    }
    memory_source_span(f->run, 300, 301, span_named(SPAN_GC, "gc"));
    const struct gc_row *rows = make(f)->gc.rows;
    assert_int_equal(rows[0].count, 0);
    assert_memory_equal(&rows[2], (&(struct gc_row){2, 30, 20, 14, 2}), sizeof *rows);
    assert_memory_equal(&rows[GC_GENERATIONS], (&(struct gc_row){1, 1, 1, -1, -1}), sizeof *rows);
}

static void samples_charge_a_recursive_function_once(void **state)
{
    struct fixture *f = *state;
    add_process(f, ROLE_RANK, 0, 10);
    add_sample(f, SAMPLE_CPU, LOAD_AGAIN, 30);
    add_sample(f, SAMPLE_CPU, LOAD, 20);
    add_sample(f, SAMPLE_CPU, MAIN, 10);
    add_sample(f, SAMPLE_CPU, NO_STACK, 5);
    add_sample(f, SAMPLE_GLANCE, SAVE, 1000);
    const struct hot_functions *hot = &make(f)->hot;
    assert_int_equal(hot->samples, 4);
    assert_int_equal(hot->sampled_ns, 65);
    assert_int_equal(hot->count, 3);
    assert_text(hot->rows[0].name, "load");
    assert_int_equal(hot->rows[0].self_ns, 50);
    assert_int_equal(hot->rows[0].total_ns, 50);
    assert_int_equal(hot->rows[1].self_ns, 10);
    assert_int_equal(hot->rows[1].total_ns, 60);
    assert_text(hot->rows[2].name, "(no stack)");
}

/* Three steps of 100 ns. */
static void add_stepping_rank(struct fixture *f, int64_t rank)
{
    add_process(f, ROLE_RANK, rank, 10);
    for (int64_t step = 1; step <= 3; step++) {
        int64_t end_ns = 100 * step;
        add_function(f, "f", end_ns - 50, end_ns - 50 + step, LOAD);
        add_thread(f, 11, end_ns, (struct thread_time){100, 1});
        add_thread(f, 10, end_ns, (struct thread_time){100, 10 * step, 5, 2, 1});
        memory_source_add(f->run, EVENT_RIVAL, end_ns)->rival =
            (struct rival){text_of(step == 1 ? "cron" : "hog"), step == 1 ? 7 : 8, end_ns - 100, 4};
        struct step *summary = &memory_source_step(f->run, end_ns - 100, end_ns)->summary;
        summary->flags = STEP_SCHEDULER_KNOWN;
        summary->throttled_ns = step;
    }
}

static void threads_add_up_over_the_run(void **state)
{
    struct fixture *f = *state;
    add_stepping_rank(f, 0);
    const struct host_group *group = make(f);
    const struct thread_row *row = group->threads.rows;
    assert_int_equal(group->threads.count, 2);
    assert_string_equal(row->name, "python");
    assert_memory_equal(&row->time, (&(struct thread_time){300, 60, 15, 6, 3}), sizeof row->time);
    assert_int_equal(thread_blocked_ns(&row->time), 225);
    assert_int_equal(row->step_count, 0);
    assert_int_equal(group->throttled_ns, 6);
    assert_int_equal(group->threads.rival_count, 2);
    assert_string_equal(group->threads.rivals[0].name, "hog");
    assert_int_equal(group->threads.rivals[0].cpu_ns, 8);
}

static void chosen_steps_keep_each_steps_figures(void **state)
{
    struct fixture *f = *state;
    add_stepping_rank(f, 0);
    f->selection.steps = (struct number_list){{{1, 1}, {3, 3}}, 2};
    const struct host_group *group = make(f);
    const struct thread_row *row = group->threads.rows;
    assert_int_equal(row->time.on_cpu_ns, 40);
    assert_int_equal(row->step_count, 2);
    assert_int_equal(row->steps[1].step, 3);
    assert_int_equal(row->steps[1].time.on_cpu_ns, 30);
    assert_int_equal(group->throttled_ns, 4);
    assert_int_equal(group->functions.rows[0].total_ns, 4);
}

static void chosen_times_count_what_lies_wholly_inside(void **state)
{
    struct fixture *f = *state;
    add_stepping_rank(f, 0);
    f->selection.from_ns = 51;
    f->selection.to_ns = 260;
    const struct host_group *group = make(f);
    assert_int_equal(group->functions.rows[0].total_ns, 2 + 3);
    assert_int_equal(group->threads.rows[0].time.on_cpu_ns, 20);
    assert_int_equal(group->throttled_ns, 2);
}

static void workers_are_summed_under_their_rank_and_go_by_its_steps(void **state)
{
    struct fixture *f = *state;
    add_stepping_rank(f, 0);
    add_process(f, ROLE_LOADER_WORKER, 0, 20);
    add_call(f, "read", "/a", 10, 20, LOAD);
    add_call(f, "read", "/a", 110, 115, LOAD);
    /* Here the same number is another stack. */
    add_process(f, ROLE_LOADER_WORKER, 0, 21);
    add_frame(f, LOAD, MAIN, "other", "b.py", 9);
    add_call(f, "read", "/a", 120, 150, LOAD);
    add_process(f, ROLE_HELPER, -1, 30);
    add_call(f, "poll", "", 120, 150, LOAD);

    const struct host_group *groups = make(f);
    assert_int_equal(f->tables.count, 3);
    assert_int_equal(groups[0].system_calls.count, 0);
    assert_int_equal(groups[1].role, ROLE_LOADER_WORKER);
    assert_int_equal(groups[1].process_count, 2);
    assert_int_equal(groups[1].system_calls.rows[0].total_ns, 45);
    assert_text(groups[1].system_calls.rows[0].where, "b.py:9");
    assert_int_equal(groups[1].throttled_ns, -1);
    assert_int_equal(groups[2].system_calls.count, 1);

    f->selection.steps = (struct number_list){{{2, 2}}, 1};
    groups = make(f);
    assert_int_equal(groups[1].system_calls.rows[0].total_ns, 35);
    assert_int_equal(groups[2].system_calls.count, 0);
}

static void only_chosen_ranks_are_read(void **state)
{
    struct fixture *f = *state;
    assert_null(make(f));
    add_stepping_rank(f, 0);
    add_stepping_rank(f, 1);
    f->selection.ranks = (struct number_list){{{1, 1}}, 1};
    assert_int_equal(make(f)->rank, 1);
    assert_int_equal(f->tables.count, 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(functions_show_their_commonest_line),
        TEST(a_call_without_an_end_is_counted_with_a_note),
        TEST(system_calls_go_by_call_and_file_and_show_their_costliest_line),
        TEST(endless_files_share_a_row_and_keep_their_time),
        TEST(collections_go_by_generation),
        TEST(samples_charge_a_recursive_function_once),
        TEST(threads_add_up_over_the_run),
        TEST(chosen_steps_keep_each_steps_figures),
        TEST(chosen_times_count_what_lies_wholly_inside),
        TEST(workers_are_summed_under_their_rank_and_go_by_its_steps),
        TEST(only_chosen_ranks_are_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
