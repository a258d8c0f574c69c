#include <dirent.h>
#include <glob.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/files.h"
#include "export/csv_writer.h"
#include "export/database.h"
#include "export/msprof/fitting.h"
#include "export/msprof/profile.h"
#include "support/check.h"
#include "support/memory_source.h"

static void check_cell(const char *text, const char *expected)
{
    struct buffer out = {0};
    csv_put_string(&(struct csv_writer){&out}, text);
    assert_string_equal(buffer_string(&out), expected);
    buffer_free(&out);
}

static void formulas_stay_text_and_numbers_stay_numbers(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"=1+1", "'=1+1"},    {"+x", "'+x"},       {"@SUM(A1)", "'@SUM(A1)"},
        {"-2+3", "'-2+3"},    {"-", "'-"},         {"\t=x", "'\t=x"},
        {"'=x", "''=x"},      {"'x", "'x"},        {"\uff1dx", "'\uff1dx"},
        {"-12", "-12"},       {"-0.5", "-0.5"},    {"=a,\"b\"", "\"'=a,\"\"b\"\"\""},
        {"a\nb", "\"a\nb\""}, {"a\xff", "a\\xff"}, {"", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check_cell(cases[i][0], cases[i][1]);
}

static size_t count_files(const char *directory, const char *pattern)
{
    char *path = xasprintf("%s/%s", directory, pattern);
    glob_t matches = {0};
    glob(path, 0, NULL, &matches);
    size_t count = matches.gl_pathc;
    globfree(&matches);
    free(path);
    return count;
}

static void a_database_appears_only_when_it_is_committed(void **state)
{
    char *path = xasprintf("%s/x.db", (char *)*state);
    struct error err;
    for (size_t commits = 0; commits < 2; commits++) {
        struct database *database = database_open(path, &err);
        struct database_table *table = database_add_table(database, "t", "a, \"b c\", d");
        database_put_null(table);
        database_put_text(table, text_of("x\xff"));
        database_end_row(table);
        assert_int_equal(access(path, F_OK), -1);
        assert_int_equal(commits ? database_commit(database, &err) : 0, 0);
        database_close(database);
        assert_int_equal(count_files(*state, "*"), commits);
    }
    sqlite3 *connection;
    sqlite3_stmt *select;
    sqlite3_open(path, &connection);
    sqlite3_prepare_v2(connection, "SELECT \"b c\" FROM t WHERE a IS NULL", -1, &select, NULL);
    assert_int_equal(sqlite3_step(select), SQLITE_ROW);
    assert_string_equal(sqlite3_column_text(select, 0), "x\\xff");
    sqlite3_finalize(select);
    sqlite3_close(connection);
    free(path);
}

/* Valid until the next call. */
static const char *exported(const char *directory, const char *pattern)
{
    static char content[16384];
    char *path = xasprintf("%s/" PROF_OUTPUT "/%s", directory, pattern);
    glob_t matches = {0};
    glob(path, 0, NULL, &matches);
    assert_int_equal(matches.gl_pathc, 1);
    assert_true(files_read_string(matches.gl_pathv[0], content, sizeof content) > 0);
    globfree(&matches);
    free(path);
    return content;
}

static const char *rows_of(const char *directory, const char *pattern)
{
    return strchr(exported(directory, pattern), '\n') + 1;
}

static void export(struct memory_source *memory, const char *directory,
                   struct msprof_options options)
{
    struct msprof_survey survey;
    struct error err;
    msprof_survey_make(&survey, &memory->source, &SELECT_EVERYTHING, memory->source.processes);
    assert_int_equal(prof_directory_write(directory, &survey, &options, &err), 0);
    msprof_survey_free(&survey);
    source_close(&memory->source);
}

static int64_t sum_of_slices(const char *timeline, const char *name)
{
    char *start = xasprintf("{\"name\":\"%s\",\"pid\"", name);
    double sum = 0;
    for (const char *at = timeline; (at = strstr(at, start)); at++)
        sum += strtod(strstr(at, "\"dur\":") + strlen("\"dur\":"), NULL);
    free(start);
    return (int64_t)sum;
}

static void add_task(struct memory_source *memory, const char *name, enum task_kind kind,
                     uint32_t stream, int64_t begin_us, int64_t end_us)
{
    memory_source_add(memory, EVENT_DEVICE_TASK, end_us * NS_PER_US)->device_task =
        (struct device_task){{DEVICE_NPU, 3}, stream,
                             text_of(name),   .begin_ns = begin_us * NS_PER_US,
                             .bytes = -1,     .issuing_step = memory->step,
                             .kind = kind};
}

static void tasks_come_by_start_and_the_time_between_windows_is_not_free(void **state)
{
    struct memory_source *memory = memory_source_new();
    memory_source_process(memory, ROLE_RANK, 0, 10);
    add_task(memory, "inner", TASK_KERNEL, 1, 20, 30);
    add_task(memory, "outer", TASK_KERNEL, 2, 10, 40);
    add_task(memory, "hcom_send__1_0_1", TASK_COMMUNICATION, 3, 35, 50);
    add_task(memory, "copy", TASK_COPY, 1, 52, 54);
    add_task(memory, "Free", TASK_KERNEL, 1, 60, 70);
    memory_source_step(memory, 0, 100 * NS_PER_US);
    memory_source_step(memory, 100 * NS_PER_US, 200 * NS_PER_US);
    add_task(memory, "inner", TASK_KERNEL, 1, 210, 215);
    memory_source_step(memory, 200 * NS_PER_US, 300 * NS_PER_US);
    export(memory, *state, (struct msprof_options){0});

    assert_string_equal(rows_of(*state, "task_time_*"),
                        "3,outer,N/A,2,0,30.000,10.000\t,40.000\t\n"
                        "3,inner,N/A,1,0,10.000,20.000\t,30.000\t\n"
                        "3,N/A,copy,1,1,2.000,52.000\t,54.000\t\n"
                        "3,Free,N/A,1,2,10.000,60.000\t,70.000\t\n"
                        "3,inner,N/A,1,3,5.000,210.000\t,215.000\t\n");
    assert_string_equal(rows_of(*state, "op_statistic_*"), "3,outer,N/A,1,30,30,30,30,54.545\n"
                                                           "3,inner,N/A,2,15,5,7.5,10,27.273\n"
                                                           "3,Free,N/A,1,10,10,10,10,18.182\n");
    assert_string_equal(rows_of(*state, "communication_*"), "3,hcom_send_,1,15,15,15,15,100\n");
    const char *timeline = exported(*state, "*.json");
    assert_int_equal(sum_of_slices(timeline, "Computing"), 45);
    assert_int_equal(sum_of_slices(timeline, "Communication"), 15);
    assert_int_equal(sum_of_slices(timeline, "Communication(Not Overlapped)"), 10);
    assert_int_equal(sum_of_slices(timeline, "Free"), 10);
    assert_int_equal(count_files(*state, "device_3/info.json.3"), 1);
}

static void a_custom_function_is_a_task_only_if_it_holds_none(void **state)
{
    struct memory_source *memory = memory_source_new();
    memory_source_process(memory, ROLE_RANK, 0, 10);
    uint32_t wrapper = memory_source_begin(memory, 0, span_named(SPAN_OPERATOR, "Checkpoint"));
    uint32_t outer = memory_source_begin(memory, 1000, span_named(SPAN_OPERATOR, "aten::linear"));
    memory_source_span(memory, 2000, 3000, span_named(SPAN_OPERATOR, "aten::addmm"));
    memory_source_end(memory, 4000, outer);
    memory_source_end(memory, 5000, wrapper);
    memory_source_span(memory, 6000, 7000, span_named(SPAN_OPERATOR, "=Fused"));
    memory_source_span(memory, 8000, 9000, span_named(SPAN_OPERATOR, "c10d::allreduce_"));
    export(memory, *state, (struct msprof_options){0});
    assert_string_equal(rows_of(*state, "op_statistic_*"), "0,aten::linear,CPU,1,3,3,3,3,75\n"
                                                           "0,'=Fused,CPU,1,1,1,1,1,25\n");
}

static void a_long_table_is_cut_into_slices_with_a_header_each(void **state)
{
    struct memory_source *memory = memory_source_new();
    memory_source_process(memory, ROLE_RANK, 0, 10);
    for (int64_t i = 0; i < 5; i++)
        add_task(memory, i % 2 ? "odd" : "even", TASK_KERNEL, 1, i, i + 1);
    export(memory, *state, (struct msprof_options){.slice_rows = 2});
    assert_int_equal(count_files(*state, PROF_OUTPUT "/task_time_*"), 3);
    assert_true(
        text_starts_with(text_of(rows_of(*state, "task_time_slice_0_*")), "3,even,N/A,1,0"));
    assert_string_equal(rows_of(*state, "task_time_slice_2_*"),
                        "3,even,N/A,1,4,1.000,4.000\t,5.000\t\n");
    assert_int_equal(count_files(*state, PROF_OUTPUT "/op_statistic_[0-9]*"), 1);
}

/* The first two times are those that Perfetto gave. */
static void a_slice_moves_so_that_it_holds_its_child_as_perfetto_reads_them(void **state)
{
    (void)state;
    const int64_t origin = 1798212989099000000;
    assert_int_equal(fitting_as_read(origin + 942957), origin + 943000);
    assert_int_equal(fitting_as_read(1798212995030090750), 1798212995030090752);
    struct fitting fitting = {0};
    int moved = 0;
    for (int64_t begin = origin; begin < origin + 3000 * 3007; begin += 3007) {
        struct place child = fitting_place(&fitting, 1, begin + 600, begin + 1600);
        struct place parent = fitting_place(&fitting, 1, begin, begin + 1630);
        assert_int_equal(child.lane + parent.lane, 0);
        assert_int_equal(child.begin_ns, begin + 600);
        assert_in_range(parent.begin_ns, child.begin_ns - 630, child.begin_ns);
        assert_true(fitting_as_read(parent.begin_ns) + 630 >= fitting_as_read(child.begin_ns));
        moved += parent.begin_ns != begin;
    }
    assert_in_range(moved, 1, 1500);
    assert_int_equal(fitting_place(&fitting, 1, origin + 1000, origin + NS_PER_SECOND).lane, 1);
    assert_int_equal(fitting_place(&fitting, 1, origin - 1000, origin + NS_PER_SECOND).lane, 0);
    fitting_free(&fitting);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(formulas_stay_text_and_numbers_stay_numbers),
        TEST_IN_DIRECTORY(a_database_appears_only_when_it_is_committed),
        TEST_IN_DIRECTORY(tasks_come_by_start_and_the_time_between_windows_is_not_free),
        TEST_IN_DIRECTORY(a_custom_function_is_a_task_only_if_it_holds_none),
        TEST_IN_DIRECTORY(a_long_table_is_cut_into_slices_with_a_header_each),
        cmocka_unit_test(a_slice_moves_so_that_it_holds_its_child_as_perfetto_reads_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
