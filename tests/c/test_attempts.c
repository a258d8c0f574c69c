/* Which launches on which nodes are one attempt, and Slurm's lists of hosts. */
#include "support/check.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/host_list.h"
#include "model/attempts.h"
#include "model/restarts.h"
#include "model/whereabouts.h"

#define HOURS 3600L

static struct process *processes;
static size_t count, capacity;

static int tear_down(void **state)
{
    (void)state;
    free(processes);
    processes = NULL;
    count = capacity = 0;
    return 0;
}

/* A rank in a launch of its own. Times are seconds on its host's clock. */
static struct process *add(const char *host, int64_t rank, int64_t world_size, int64_t begin,
                           int64_t end)
{
    ARRAY_RESERVE(processes, capacity, count + 1);
    struct process *process = &processes[count];
    process_init(process);
    process->stream = count++;
    snprintf(process->facts.launch, sizeof process->facts.launch, "%zu", count);
    STRING_COPY(process->host, host);
    process->facts.rank = rank;
    process->facts.world_size = world_size;
    process->facts.rank_source = rank < 0 ? RANK_BY_START_ORDER : RANK_FROM_PROCESS_GROUP;
    process->step_source = STEPS_BY_OPTIMIZER;
    process->begin_ns = (1000000 + begin) * NS_PER_SECOND;
    process->end_ns = (1000000 + end) * NS_PER_SECOND;
    process->ended = true;
    process->exit_code = 0;
    return process;
}

static struct process *in_job(struct process *process, const char *step)
{
    STRING_COPY(process->facts.job, "77");
    STRING_COPY(process->facts.job_step, step);
    return process;
}

static struct process *in_launch(struct process *process, const char *launch)
{
    STRING_COPY(process->facts.launch, launch);
    return process;
}

static struct process *add_launcher(const char *host, int64_t begin, int64_t end)
{
    struct process *launcher = add(host, -1, -1, begin, end);
    launcher->facts.role = ROLE_LAUNCHER;
    launcher->step_source = STEPS_UNKNOWN;
    return launcher;
}

static int by_begin(const void *left, const void *right)
{
    const struct process *a = left, *b = right;
    return (a->begin_ns > b->begin_ns) - (a->begin_ns < b->begin_ns);
}

/* A digit for each process as it was added: its attempt. Gives the last one's seconds. */
static int64_t assert_attempts(const char *expected)
{
    qsort(processes, count, sizeof *processes, by_begin);
    size_t *attempt_of = xcalloc(count, sizeof *attempt_of), attempt_count;
    struct attempt *attempts = attempts_find(processes, count, attempt_of, &attempt_count);
    char *found = xcalloc(count + 1, 1);
    for (size_t i = 0; i < count; i++)
        found[processes[i].stream] = (char)('1' + attempt_of[i]);
    assert_string_equal(found, expected);
    struct attempt last = attempts[attempt_count - 1];
    free(found);
    free(attempts);
    free(attempt_of);
    return (last.end_ns - last.begin_ns) / NS_PER_SECOND;
}

static void tries_are_paired_whatever_the_skew(void **state)
{
    /* Among them are those that put each try where the other node has its next. */
    for (int64_t skew = -2 * HOURS; skew <= 2 * HOURS; skew += 20) {
        for (int64_t try = 0; try < 3; try++) {
            add("a", 0, 2, 100 * try, 100 * try + 90);
            add("b", 1, 2, skew + 100 * try, skew + 100 * try + 90);
        }
        assert_int_equal(assert_attempts("112233"), 90);
        tear_down(state);
    }
}

static void a_node_that_lacks_a_try_joins_the_one_that_is_as_long(void **state)
{
    (void)state;
    add("a", 0, 2, 0, 500);
    add("a", 0, 2, 600, 650);
    add("b", 1, 2, 5 * HOURS, 5 * HOURS + 500);
    assert_attempts("121");
}

static void clocks_that_agree_are_believed(void **state)
{
    (void)state;
    add("a", 0, 2, 0, 100);
    add("a", 0, 2, 200, 305);
    add("b", 1, 2, 200, 300);
    assert_attempts("122");
}

static void one_node_joins_only_what_ran_at_once(void **state)
{
    (void)state;
    add("a", 0, 2, 0, 10);
    add("a", 1, 2, 20, 30);
    add("a", 0, 2, 21, 30);
    assert_attempts("122");
}

static void a_rank_does_not_fill_the_gap_in_an_older_try(void **state)
{
    (void)state;
    in_job(add("a", 0, 2, 0, 10), "");
    in_job(add("a", 0, 2, 20, 30), "");
    in_job(add("a", 1, 2, 21, 30), "");
    in_job(add("a", 1, 2, 40, 50), "");
    in_job(add("a", 0, 2, 41, 50), "");
    assert_attempts("12233");
}

static void whole_jobs_on_two_nodes_stay_apart(void **state)
{
    (void)state;
    for (int64_t rank = 0; rank < 4; rank++)
        in_job(add(rank < 2 ? "a" : "b", rank % 2, 2, rank, 100), "0");
    assert_attempts("1122");
}

static void a_single_process_that_moves_to_another_node_starts_anew(void **state)
{
    (void)state;
    in_job(add("a", -1, -1, 0, 100), "");
    in_job(add("b", -1, -1, 200, 300), "");
    assert_attempts("12");
}

static void steps_at_one_time_stay_apart(void **state)
{
    (void)state;
    in_job(add("a", 0, 2, 0, 100), "0");
    in_job(add("a", 0, 2, 1, 100), "1");
    in_job(add("b", 1, 2, 0, 100), "1");
    in_job(add("b", 1, 2, 1, 100), "0");
    assert_attempts("1221");
}

static void a_step_for_each_node_is_one_attempt(void **state)
{
    (void)state;
    in_job(add("a", 0, 2, 0, 100), "0")->facts.node_index = -1;
    in_job(add("b", 1, 2, HOURS, HOURS + 100), "1")->facts.node_index = -1;
    assert_attempts("11");
}

static void slurm_orders_what_shares_no_node(void **state)
{
    (void)state;
    in_job(add("a", 0, 1, 0, 10), "9");
    in_job(add("b", 0, 1, -HOURS, -HOURS + 10), "10");
    in_job(add("c", 0, 1, -2 * HOURS, -2 * HOURS + 10), "0")->facts.restart = RESTARTS_PER_REQUEUE;
    assert_attempts("123");
}

static void a_shared_attempt_orders_later_ones(void **state)
{
    (void)state;
    add("a", 0, 2, 0, 10);
    add("b", 1, 2, -HOURS, -HOURS + 10);
    add("b", -1, -1, -HOURS + 20, -HOURS + 30);
    add("a", -1, -1, 40, 50);
    assert_attempts("1123");
}

static void torchruns_count_their_restarts_apart(void **state)
{
    (void)state;
    in_launch(add("a", 0, 1, 0, 10), "a")->facts.rank_source = RANK_FROM_TORCHRUN;
    in_launch(add("a", 0, 2, 20, 30), "a");
    in_launch(add("a", 0, 2, 40, 90), "a")->facts.restart = 1;
    in_launch(add("b", 1, 2, HOURS + 20, HOURS + 30), "b");
    in_launch(add("c", 1, 2, -HOURS + 40, -HOURS + 90), "c");
    in_launch(add_launcher("a", -5, 95), "a");
    assert_attempts("123233");
}

static void a_script_that_starts_the_job_is_no_attempt(void **state)
{
    (void)state;
    in_launch(add("login", -1, -1, -9 * HOURS, -8 * HOURS), "x")->step_source = STEPS_BY_TIME;
    in_launch(in_job(add("a", 0, 2, 0, 10), "0"), "x");
    in_launch(in_job(add("b", 1, 2, HOURS, HOURS + 10), "0"), "x");
    assert_int_equal(assert_attempts("111"), 10);
}

static void a_node_without_ranks_yet_is_no_newer_attempt(void **state)
{
    for (int has_id = 0; has_id < 2; has_id++) {
        add("a", 0, 2, 0, 10)->ended = false;
        add("a", 1, 2, 0, 10)->ended = false;
        add_launcher("b", HOURS, HOURS)->ended = false;
        for (size_t i = 0; has_id && i < count; i++)
            in_job(&processes[i], "");
        assert_attempts("111");
        tear_down(state);
    }
}

static void a_launch_for_each_of_many_tasks(void **state)
{
    (void)state;
    enum { NODES = 300, TASKS = 4 };
    char expected[2 * NODES * TASKS + 1] = "", host[16];
    for (int64_t try = 0; try < 2; try++) {
        for (int rank = 0; rank < NODES * TASKS; rank++) {
            int64_t begin = 100 * try + rank / TASKS % 7 * HOURS;
            snprintf(host, sizeof host, "n%d", rank / TASKS);
            expected[count] = (char)('1' + try);
            in_job(add(host, rank, (int64_t)NODES * TASKS, begin, begin + 80), "");
        }
    }
    assert_int_equal(assert_attempts(expected), 80);
}

static void host_lists(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", ""},
        {"login,gpu[08-10,7]-ib,x", "login, gpu08-ib, gpu09-ib, gpu10-ib, gpu7-ib, x"},
        {"r[1-2]n[9-10]", "r1n9, r1n10, r2n9, r2n10"},
        {"n[1-20]", "n1, n2, n3, n4, n5, n6, n7, n8 and 12 more"},
        {"n[1-"},
        {"n[]"},
        {"n[3-1]"},
        {"n[1,]"},
        {"n[a]"},
        {"a,,b"},
        {"n[1-99999999999]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct table names = {0};
        struct buffer list = {0};
        assert_int_equal(host_list_expand(cases[i][0], &names), cases[i][1] != NULL);
        whereabouts_list(&names, &list);
        if (cases[i][1])
            assert_string_equal(buffer_string(&list), cases[i][1]);
        buffer_free(&list);
        table_free(&names);
    }
}

#define TEST(test) cmocka_unit_test_teardown(test, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(tries_are_paired_whatever_the_skew),
        TEST(a_node_that_lacks_a_try_joins_the_one_that_is_as_long),
        TEST(clocks_that_agree_are_believed),
        TEST(one_node_joins_only_what_ran_at_once),
        TEST(a_rank_does_not_fill_the_gap_in_an_older_try),
        TEST(whole_jobs_on_two_nodes_stay_apart),
        TEST(a_single_process_that_moves_to_another_node_starts_anew),
        TEST(steps_at_one_time_stay_apart),
        TEST(a_step_for_each_node_is_one_attempt),
        TEST(slurm_orders_what_shares_no_node),
        TEST(a_shared_attempt_orders_later_ones),
        TEST(torchruns_count_their_restarts_apart),
        TEST(a_script_that_starts_the_job_is_no_attempt),
        TEST(a_node_without_ranks_yet_is_no_newer_attempt),
        TEST(a_launch_for_each_of_many_tasks),
        TEST(host_lists),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
