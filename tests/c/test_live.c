#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "analysis/overview.h"
#include "base/clock.h"
#include "base/files.h"
#include "cli/live/lease.h"
#include "cli/live/peers.h"
#include "cli/live/stint.h"
#include "cli/live/tracker.h"
#include "cli/live/window.h"
#include "support/check.h"
#include "support/cluster.h"
#include "trace/run.h"
#include "trace/writer.h"

#define RANKS 3
#define STEPS 1000
#define STEPS_IN_A_BLOCK 10

/* A made-up job that is written as it goes, and looked at in between. */
static struct {
    char path[PATH_MAX];
    struct source *plan;
    struct process processes[RANKS];
    struct cursor *cursors[RANKS];
    struct trace_writer *writers[RANKS];
    struct live_view view;
    struct buffer changes;
    int64_t step;
} job;
static const struct selection everything = {.from_ns = INT64_MIN, .to_ns = INT64_MAX};

static int make_directory(void **state)
{
    (void)state;
    memset(&job, 0, sizeof job);
    snprintf(job.path, sizeof job.path, "%s/live-XXXXXX", files_temporary_directory());
    return !mkdtemp(job.path);
}

static int remove_directory(void **state)
{
    (void)state;
    for (size_t i = 0; job.plan && i < RANKS; i++) {
        job.cursors[i]->close(job.cursors[i]);
        trace_writer_close(job.writers[i]);
    }
    source_close(job.plan);
    live_view_free(&job.view);
    buffer_free(&job.changes);
    return files_remove_tree(job.path);
}

static void start(int64_t (*extra_ns)(int, int, enum activity *))
{
    job.plan = cluster_run(&(struct cluster){RANKS, 2, STEPS, NS_PER_SECOND, 10 * NS_PER_MS, 0.01,
                                             .extra_ns = extra_ns});
    job.view = (struct live_view){job.path, .judges = true};
    for (size_t i = 0; i < RANKS; i++) {
        struct error err;
        struct process *process = &job.processes[i];
        *process = job.plan->processes[i];
        STRING_COPY(process->facts.launch, "one");
        process->facts.rank = (int64_t)i;
        process->ended = false;
        process->end_ns = process->begin_ns;
        job.cursors[i] = job.plan->read(job.plan, &job.plan->processes[i], &everything);
        assert_non_null(job.writers[i] = trace_writer_open(job.path, process, &err));
    }
}

static void write_to(int64_t step)
{
    for (size_t i = 0; i < RANKS; i++) {
        for (struct event event; job.cursors[i]->next(job.cursors[i], &event);) {
            trace_writer_add(job.writers[i], &event);
            if (event.kind == EVENT_STEP && event.step % STEPS_IN_A_BLOCK == 0)
                trace_writer_flush(job.writers[i]);
            if (event.kind == EVENT_STEP && event.step == step)
                break;
        }
    }
}

/* Gives the changes on the way, as "+slow_rank -slow_rank ". */
static const char *run_to(int64_t step)
{
    job.changes.size = 0;
    while (job.step < step) {
        write_to(job.step += 50);
        live_look(&job.view);
        assert_int_equal(job.view.ranks[RANKS - 1].last_step, job.step);
        for (const struct live_finding *at = job.view.findings;
             at < job.view.findings + job.view.finding_count; at++)
            if (at->has_changed)
                buffer_printf(&job.changes, "%c%s ", at->finding.resolved ? '-' : '+',
                              finding_kind_name(at->finding.kind));
    }
    return buffer_string(&job.changes);
}

static void assert_report_agrees(void)
{
    struct error err;
    struct overview overview;
    struct source *source = run_open(job.path, (struct attempt_choice){0}, &err);
    overview_make(&overview, source, &everything);
    assert_int_equal(overview.findings.count, 1);
    assert_int_equal(job.view.finding_count, 1);
    assert_string_equal(overview.findings.items->id, job.view.findings->finding.id);
    assert_int_equal(overview.findings.items->resolved, job.view.findings->finding.resolved);
    overview_free(&overview);
    source_close(source);
}

static int64_t one_is_slow(int rank, int step, enum activity *activity)
{
    (void)activity;
    return rank == 2 && step > 300 && step <= 700 ? NS_PER_SECOND / 2 : 0;
}

static int64_t all_are_slow(int rank, int step, enum activity *activity)
{
    (void)rank;
    return one_is_slow(2, step, activity);
}

static void a_slow_rank_is_told_once_and_so_is_its_end(void **state)
{
    (void)state;
    start(one_is_slow);
    assert_string_equal(run_to(300), "");
    assert_string_equal(run_to(700), "+slow_rank ");
    assert_report_agrees();
    const struct live_rank *ranks = job.view.ranks;
    assert_in_range(ranks[0].median_step_ns, 1510 * NS_PER_MS, 1520 * NS_PER_MS);
    assert_in_range(ranks[0].part_ns[ACTIVITY_COLLECTIVE_WAIT], 500 * NS_PER_MS, 520 * NS_PER_MS);
    assert_int_equal(ranks[2].part_ns[ACTIVITY_COLLECTIVE_WAIT], 10 * NS_PER_MS);
    assert_string_equal(run_to(STEPS), "-slow_rank ");
    assert_report_agrees();
}

static void a_slowdown_outlasts_the_window_that_saw_it_begin(void **state)
{
    (void)state;
    start(all_are_slow);
    assert_string_equal(run_to(700), "+slow_steps ");
    assert_report_agrees();
    assert_string_equal(run_to(STEPS), "-slow_steps ");
}

static void a_window_reads_only_its_own_steps(void **state)
{
    (void)state;
    start(NULL);
    write_to(STEPS);
    struct error err;
    struct source *source = run_open(job.path, (struct attempt_choice){0}, &err);
    struct window *window = window_open(source, 905, 100 * NS_PER_SECOND, &job.view.is_cut);
    struct cursor *cursor = window->source.read(&window->source, source->processes, &everything);
    int steps = 0;
    for (struct event event; cursor->next(cursor, &event);)
        steps += event.kind == EVENT_STEP;
    cursor->close(cursor);
    assert_int_equal(steps, 100);
    assert_int_equal(window->first_step_read, 901);
    source_close(&window->source);
    source_close(source);
}

struct sight {
    int64_t step, live_bytes;
    bool finds;
};

/* A leak of 10 bytes a step that is seen over 100 steps. Gives -1, 0 or 1 for its change. */
static int see_leak(struct tracker *tracker, struct sight sight)
{
    struct live_rank rank = {.pools = {{.live_bytes = sight.live_bytes}}, .pool_count = 1};
    struct judgement judgement = {.kinds = ALL_KINDS,
                                  .memory_from_step = sight.step - 100,
                                  .last_step = sight.step,
                                  .mean_step_ns = NS_PER_SECOND,
                                  .ranks = &rank,
                                  .rank_count = 1};
    if (sight.finds) {
        struct finding *leak =
            findings_add(&judgement.findings, FINDING_LEAK, "line", &(struct process){0}, 1);
        leak->step = sight.step - 100;
        leak->bytes_per_step = 10;
        leak->pool = pool_name(POOL_TENSOR);
        leak->device = device_label((struct device){DEVICE_CPU});
    }
    tracker_take(tracker, &judgement);
    return !tracker->told || !tracker->items->has_changed ? 0
           : tracker->items->finding.resolved             ? -1
                                                          : 1;
}

static void a_leak_is_over_only_once_its_pool_stops_growing(void **state)
{
    (void)state;
    static const struct {
        struct sight sight;
        int change;
    } looks[] = {
        {{200, 2000, true}, 0},    {{210, 2100, false}, 0}, {{220, 2200, true}, 0},
        {{230, 2300, true}, 1},    {{240, 2400, true}, 0},  {{250, 2400, false}, 0},
        {{260, 2400, false}, 0},   {{400, 4000, false}, 0}, {{500, 5000, false}, 0},
        {{1000, 5000, false}, -1}, {{1010, 5100, true}, 0}, {{1050, 5500, true}, 0},
        {{1080, 5800, true}, 1},
    };
    struct tracker tracker = {0};
    for (size_t i = 0; i < COUNT_OF(looks); i++)
        assert_int_equal(see_leak(&tracker, looks[i].sight), looks[i].change);
    tracker_free(&tracker);
}

static void costly_work_waits_in_proportion(void **state)
{
    (void)state;
    struct stint stint = stint_begin();
    stint.cpu_ns -= 10 * NS_PER_SECOND;
    int64_t first_ns = stint_next_ns(stint, 0.01, 0);
    assert_in_range((first_ns - stint.begin_ns) / NS_PER_SECOND, 950, 1000);
    assert_in_range((stint_next_ns(stint, 0.01, first_ns) - first_ns) / NS_PER_SECOND, 1000, 1050);
}

static void one_launch_of_a_job_holds_its_lease(void **state)
{
    (void)state;
    struct lease *a = lease_open(job.path, "job", "a"), *b = lease_open(job.path, "job", "b"),
                 *c = lease_open(job.path, "job", "c"), *apart = lease_open(job.path, "other", "d");
    assert_int_equal(lease_try(a), LEASE_OURS);
    assert_int_not_equal(lease_try(b), LEASE_OURS);
    assert_int_equal(lease_try(apart), LEASE_OURS);
    uint64_t last_end = lease_last_end(a);
    lease_tell_of_end(b);
    assert_int_not_equal(lease_last_end(a), last_end);

    struct buffer judged = {0};
    lease_list_launch(&judged, "b");
    lease_give_up(a, &judged);
    assert_int_equal(lease_try(b), LEASE_SETTLED);
    assert_int_equal(lease_try(c), LEASE_OURS);
    assert_int_not_equal(lease_try(a), LEASE_OURS);
    buffer_free(&judged);
    lease_close(a);
    lease_close(b);
    lease_close(c);
    lease_close(apart);
}

static size_t told_in_brief;

static void take_brief(struct live_view *view, const struct source *source,
                       const struct overview *overview)
{
    assert_null(overview);
    assert_int_equal(source->process_count, RANKS);
    told_in_brief = view->finding_count;
}

static void the_last_look_at_a_large_run_reads_a_window(void **state)
{
    (void)state;
    start(one_is_slow);
    job.view.launch = "one";
    job.view.most_bytes = 1000;
    job.view.take_report = take_brief;
    assert_string_equal(run_to(400), "+slow_rank ");
    job.view.is_ending = true;
    assert_string_equal(run_to(450), "");
    assert_int_equal(told_in_brief, 1);
}

static void an_old_record_that_grows_is_not_silent(void **state)
{
    (void)state;
    start(one_is_slow);
    run_to(50);
    assert_true(job.view.is_unsure);
    assert_int_equal(job.view.ranks->state, LIVE_RUNNING);
    run_to(100);
    assert_false(job.view.is_unsure);
    assert_int_equal(job.view.ranks->state, LIVE_RUNNING);
}

static struct cursor *read_as_planned(struct source *source, const struct process *process,
                                      const struct selection *wanted)
{
    return job.plan->read(job.plan, &job.plan->processes[process - source->processes], wanted);
}

static void a_launch_that_was_killed_elsewhere_is_not_waited_for(void **state)
{
    (void)state;
    start(one_is_slow);
    struct process *processes = xcalloc(RANKS + 1, sizeof *processes);
    memcpy(processes, job.plan->processes, RANKS * sizeof *processes);
    struct process *rank = &processes[RANKS - 1], *launcher = &processes[RANKS];
    STRING_COPY(rank->facts.launch, "remote");
    rank->ended = false;
    *launcher = *rank;
    launcher->role = ROLE_LAUNCHER;
    struct source source = *job.plan;
    source.processes = processes;
    source.process_count = RANKS + 1;
    source.read = read_as_planned;
    assert_true(peers_still_run(&source, "own"));
    rank->end_ns -= 10 * NS_PER_SECOND;
    assert_true(peers_still_run(&source, "own"));
    rank->ended = true;
    rank->exit_code = 0;
    assert_true(peers_still_run(&source, "own"));
    rank->exit_code = -1;
    rank->exit_signal = 9;
    assert_false(peers_still_run(&source, "own"));
    rank->ended = false;
    rank->end_ns -= 30 * NS_PER_SECOND;
    assert_false(peers_still_run(&source, "own"));
    free(processes);
}

#define IN_A_DIRECTORY(test) cmocka_unit_test_setup_teardown(test, make_directory, remove_directory)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_A_DIRECTORY(a_slow_rank_is_told_once_and_so_is_its_end),
        IN_A_DIRECTORY(a_slowdown_outlasts_the_window_that_saw_it_begin),
        IN_A_DIRECTORY(a_window_reads_only_its_own_steps),
        IN_A_DIRECTORY(the_last_look_at_a_large_run_reads_a_window),
        IN_A_DIRECTORY(an_old_record_that_grows_is_not_silent),
        IN_A_DIRECTORY(a_launch_that_was_killed_elsewhere_is_not_waited_for),
        cmocka_unit_test(a_leak_is_over_only_once_its_pool_stops_growing),
        cmocka_unit_test(costly_work_waits_in_proportion),
        IN_A_DIRECTORY(one_launch_of_a_job_holds_its_lease),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
