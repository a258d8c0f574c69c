/* Hangs and crashes among many ranks, and what the collector takes for progress. */
#include "support/check.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "analysis/trouble/trouble.h"
#include "collector/loops.h"
#include "collector/progress.h"
#include "support/memory_source.h"
#include "trace/run.h"
#include "trace/writer.h"

#define SECONDS(count) ((int64_t)(count)*NS_PER_SECOND)
#define SNAPSHOT_NS SECONDS(110)

enum line { WORK_LINE = 10, CALL_LINE, ODD_LINE };

static struct memory_source *run;
static struct findings findings;

static int set_up(void **state)
{
    (void)state;
    run = memory_source_new();
    run->attempt.exit_code = run->attempt.exit_signal = -1;
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    findings_free(&findings);
    source_close(&run->source);
    return 0;
}

static struct process *add_moving(int64_t rank)
{
    struct process *process = memory_source_process(run, ROLE_RANK, rank, 1000 + rank);
    process->step_source = STEPS_BY_OPTIMIZER;
    process->end_ns = SECONDS(112);
    return process;
}

/* A stack's number is its line. */
static struct process *add_stalled(int64_t rank, enum line line, enum thread_state state)
{
    struct process *process = add_moving(rank);
    process->snapshot_ns = SNAPSHOT_NS;
    process->stall =
        (struct stall){SECONDS(100), SECONDS(10), 7, STALL_TRAINS | STALL_IN_LOOP, run->thread};
    process->stall.activity = line == WORK_LINE ? ACTIVITY_NONE : ACTIVITY_COLLECTIVE_WAIT;
    for (uint32_t stack = WORK_LINE; stack <= ODD_LINE; stack++)
        memory_source_add(run, EVENT_FRAME, 0)->frame =
            (struct frame){stack, NO_STACK, stack, false, text_of("train"), text_of("train.py")};
    memory_source_add(run, EVENT_SAMPLE, SNAPSHOT_NS)->sample =
        (struct sample){line, SAMPLE_STALL, state};
    return process;
}

static struct collective *add_call(const char *members, int64_t sequence, uint32_t stage)
{
    struct last_call *last = &memory_source_add(run, EVENT_LAST_CALL, SNAPSHOT_NS)->last_call;
    *last = (struct last_call){{text_of("g"), text_of(members), text_of("all_reduce"), text_of(""),
                                stage, PATTERN_ALL, CALL_LINE},
                               sequence};
    last->call.sequence = sequence;
    last->call.peer = last->call.tag = -1;
    last->call.bytes = 64;
    return &last->call;
}

static struct collective *add_waiter(int64_t rank, const char *members, int64_t sequence)
{
    add_stalled(rank, CALL_LINE, THREAD_SLEEPING);
    return add_call(members, sequence, COLLECTIVE_STARTED);
}

static void add_receiver(int64_t rank, int64_t peer)
{
    struct collective *call = add_waiter(rank, "0-99999", 3);
    call->operation = text_of("recv");
    call->pattern = PATTERN_RECEIVE;
    call->peer = peer;
}

static void assert_ranks(const struct number_set *ranks, const char *expected)
{
    struct buffer text = {0};
    number_set_describe(ranks, "rank", &text);
    assert_string_equal(buffer_string(&text), expected);
    buffer_free(&text);
}

static const struct finding *assert_finding(enum finding_kind kind, const char *ranks,
                                            const char *words)
{
    findings_free(&findings);
    trouble_find(&run->source, &SELECT_EVERYTHING, &findings);
    assert_int_equal(findings.count, 1);
    assert_int_equal(findings.items->kind, kind);
    assert_ranks(&findings.items->ranks, ranks);
    if (!strstr(buffer_string(&findings.items->claim), words))
        fail_msg("%s", buffer_string(&findings.items->claim));
    return findings.items;
}

static void assert_no_finding(void)
{
    findings_free(&findings);
    trouble_find(&run->source, &SELECT_EVERYTHING, &findings);
    assert_int_equal(findings.count, 0);
}

static void waits_are_followed_through_groups(void **state)
{
    (void)state;
    for (int64_t rank = 0; rank < 1024; rank++) {
        if (rank == 613)
            add_stalled(rank, WORK_LINE, THREAD_RUNNABLE);
        else if (rank >= 608 && rank < 616)
            add_waiter(rank, "608-615", 90);
        else
            add_waiter(rank, "0-1023", 6);
    }
    const struct finding *hang = assert_finding(FINDING_HANG, "rank 613", "number 90");
    assert_ranks(&hang->waiting, "ranks 0-612, 614-1023");
    assert_string_equal(hang->where, "train.py:10");
    assert_int_equal(hang->group_count, 2);
    assert_ranks(&hang->groups[0].ranks, "rank 613");
}

static void a_long_ring_of_receives_is_one_deadlock(void **state)
{
    (void)state;
    for (int64_t rank = 0; rank < 3000; rank++)
        add_receiver(rank, (rank + 1) % 3000);
    assert_finding(FINDING_HANG, "ranks 0-2999", "deadlocked in recv");
}

static void the_odd_size_is_blamed(void **state)
{
    (void)state;
    for (int64_t rank = 0; rank < 8; rank++)
        add_waiter(rank, "0-7", 5)->bytes = rank == 6 ? 32 : 64;
    assert_finding(FINDING_HANG, "rank 6", "a different call");
}

static void all_may_be_inside_one_collective(void **state)
{
    (void)state;
    add_waiter(0, "0-1", 5);
    struct collective *call = add_waiter(1, "0-1", 5);
    assert_finding(FINDING_HANG, "ranks 0-1", "Every rank that it needs has entered it");
    call->stage = COLLECTIVE_FINISHED;
    add_call("0-1", 6, COLLECTIVE_STARTED);
    assert_finding(FINDING_HANG, "rank 0", "inside all_reduce number 5");
}

static void a_huge_collective_gets_its_time(void **state)
{
    (void)state;
    for (int64_t rank = 0; rank < 2; rank++)
        add_waiter(rank, "0-1", 5)->bytes = 1LL << 32;
    assert_no_finding();
}

static void one_rank_that_moves_excuses_all_who_are_awaited_with_it(void **state)
{
    (void)state;
    add_moving(0);
    add_stalled(1, WORK_LINE, THREAD_SLEEPING);
    add_waiter(2, "0-2", 5);
    assert_no_finding();
    /* Killed together, it has not left the others waiting. */
    run->source.processes[0].ended = true;
    assert_no_finding();
}

static void a_rank_that_has_left_holds_up_the_others(void **state)
{
    (void)state;
    struct process *gone = add_moving(0);
    gone->ended = true;
    gone->exit_code = 0;
    gone->end_ns = SECONDS(100);
    add_waiter(1, "0-1", 5);
    assert_finding(FINDING_HANG, "rank 0", "ended");
}

static void unrecorded_ranks_are_suspected_only_after_a_long_wait(void **state)
{
    (void)state;
    add_waiter(0, "0-3", 5);
    add_waiter(1, "0-3", 5);
    assert_no_finding();
    run->source.processes[0].end_ns = SECONDS(160);
    assert_finding(FINDING_HANG, "ranks 2-3", "no record");
}

static void a_posted_receive_does_not_make_a_sleeper_a_waiter(void **state)
{
    (void)state;
    add_receiver(0, 1);
    add_receiver(1, 0);
    run->source.processes[1].stall.activity = ACTIVITY_NONE;
    assert_finding(FINDING_HANG, "rank 1", "has not answered");
}

static void ranks_that_poll_are_no_culprits(void **state)
{
    (void)state;
    for (int64_t rank = 0; rank < 3; rank++) {
        add_stalled(rank, WORK_LINE, THREAD_RUNNABLE);
        add_call("0-2", rank == 1 ? 4 : 5, rank == 1 ? COLLECTIVE_FINISHED : COLLECTIVE_ISSUED);
    }
    assert_finding(FINDING_HANG, "rank 1", "has not entered");
}

static struct process *add_dead(int64_t rank, int64_t gone_ms, int64_t code, int64_t signal)
{
    struct process *process = add_moving(rank);
    process->ended = true;
    process->end_ns = process->ending.gone_ns = SECONDS(100) + gone_ms * NS_PER_MS;
    process->exit_code = code;
    process->exit_signal = signal;
    return process;
}

static void a_whole_node_is_killed(void **state)
{
    (void)state;
    for (int64_t rank = 0; rank < 8; rank++) {
        struct process *process =
            rank < 4 ? add_dead(rank, -3000, 1, -1) : add_dead(rank, rank, -1, SIGKILL);
        STRING_COPY(process->host, rank < 4 ? "behind" : "killed");
        process->ending.lost_peer_ns = rank < 4 ? process->end_ns - NS_PER_MS : 0;
    }
    assert_finding(FINDING_CRASH, "ranks 4-7", "signal 9");
}

static void a_fault_precedes_the_launchers_signal_on_a_slow_clock(void **state)
{
    (void)state;
    STRING_COPY(add_dead(0, -2000, -1, SIGTERM)->host, "behind");
    add_dead(1, 0, -1, SIGSEGV);
    assert_finding(FINDING_CRASH, "rank 1", "signal 11");
}

static void a_scheduler_ends_all_ranks(void **state)
{
    (void)state;
    add_dead(0, 0, -1, SIGTERM);
    add_dead(1, 5, 128 + SIGTERM, -1);
    add_dead(2, 900, 1, -1)->ending.lost_peer_ns = SECONDS(100);
    assert_no_finding();
}

static void the_launcher_ends_those_who_wait_for_a_rank_that_left(void **state)
{
    (void)state;
    add_dead(0, 0, 0, -1);
    add_dead(1, 1000, -1, SIGTERM)->snapshot_ns = SNAPSHOT_NS;
    struct collective *call = add_call("0-1", 5, COLLECTIVE_STARTED);
    assert_finding(FINDING_CRASH, "rank 0", "never came to rank 1's all_reduce number 5");
    call->stage = COLLECTIVE_FINISHED;
    assert_no_finding();
}

static void a_call_fails_after_a_stall_for_a_rank_that_left(void **state)
{
    (void)state;
    add_dead(0, 0, 0, -1);
    struct process *waiter = add_dead(1, 1000, 1, -1);
    waiter->snapshot_ns = SNAPSHOT_NS;
    waiter->ending.lost_peer_ns = waiter->end_ns - NS_PER_MS;
    add_call("0-1", 5, COLLECTIVE_STARTED);
    assert_finding(FINDING_CRASH, "rank 0", "never came to rank 1's all_reduce number 5");
}

static void without_a_status_the_others_losses_tell(void **state)
{
    (void)state;
    add_dead(0, 0, -1, -1);
    struct process *other = add_dead(1, 10, -1, -1);
    assert_no_finding();
    other->exit_code = 1;
    other->ending.lost_peer_ns = SECONDS(100);
    assert_finding(FINDING_CRASH, "rank 0", "without calling exit");
}

static void a_crash_yields_to_an_oom_of_its_rank(void **state)
{
    (void)state;
    const struct process *process = add_dead(0, 0, 1, -1);
    assert_finding(FINDING_CRASH, "rank 0", "status 1");
    findings_add(&findings, FINDING_OOM, "", process, 1);
    trouble_yield_to_memory(&findings);
    assert_int_equal(findings.count, 1);
    assert_int_equal(findings.items->kind, FINDING_OOM);
}

/* On its node's clock, which is `ahead` seconds ahead: it finished call 4 at second 99. */
static void put_on(const char *host, int64_t ahead, struct process *process)
{
    struct ending *ending = &process->ending;
    int64_t *times[] = {&process->end_ns, &process->snapshot_ns, &process->stall.since_ns,
                        &ending->gone_ns, &ending->lost_peer_ns};
    for (size_t i = 0; i < COUNT_OF(times); i++)
        *times[i] += *times[i] ? SECONDS(ahead) : 0;
    STRING_COPY(process->host, host);
    process->facts.world_size = 3;
    memory_source_add(run, EVENT_COLLECTIVE, SECONDS(99 + ahead))->collective =
        (struct collective){text_of("g"),        text_of("0-2"), text_of("all_reduce"), text_of(""),
                            COLLECTIVE_FINISHED, PATTERN_ALL,    .sequence = 4};
    memory_source_sort(run, run->source.process_count - 1);
}

static void put_last_on(const char *host)
{
    put_on(host, 0, &run->source.processes[run->source.process_count - 1]);
}

static void a_node_that_falls_silent_is_named_after_a_long_wait(void **state)
{
    (void)state;
    for (int64_t rank = 0; rank < 2; rank++) {
        add_waiter(rank, "0-2", 5);
        put_last_on("a");
    }
    struct process *silent = add_moving(2);
    silent->end_ns = SECONDS(100);
    put_on("b", 7200, silent);
    assert_no_finding();
    run->source.processes[0].end_ns = SECONDS(170);
    assert_finding(FINDING_HANG, "rank 2", "the record stops");
    /* It is at work, behind a file system that lags. */
    silent->end_ns = SECONDS(7200 + 140);
    assert_no_finding();
}

static void a_half_copied_node_does_not_hide_the_culprit(void **state)
{
    (void)state;
    add_waiter(0, "0-2", 5);
    put_last_on("a");
    put_on("a", 0, add_stalled(1, WORK_LINE, THREAD_SLEEPING));
    struct process *copied = add_moving(2);
    copied->end_ns = SECONDS(50);
    put_on("b", 7200, copied);
    assert_finding(FINDING_HANG, "rank 1", "has not entered");
}

static void a_stall_where_a_copy_stops_is_no_hang(void **state)
{
    (void)state;
    put_on("a", 0, add_stalled(0, WORK_LINE, THREAD_SLEEPING));
    add_waiter(1, "0-1", 5);
    put_last_on("a");
    put_on("b", -90, add_dead(2, 50000, 0, -1));
    assert_no_finding();
}

static void the_first_fault_is_found_across_skewed_clocks(void **state)
{
    (void)state;
    put_on("a", 0, add_dead(0, 2000, 1, -1));
    put_on("b", 7200, add_dead(1, 0, -1, SIGSEGV));
    assert_finding(FINDING_CRASH, "rank 1", "signal 11");
}

static void victims_of_a_node_that_vanished_are_not_blamed(void **state)
{
    (void)state;
    for (int64_t rank = 0; rank < 2; rank++) {
        struct process *victim = add_dead(rank, 500, 1, -1);
        victim->ending.lost_peer_ns = SECONDS(100);
        put_on("a", 0, victim);
    }
    assert_finding(FINDING_CRASH, "rank 2", "no record is in this run");
    struct process *vanished = add_moving(2);
    vanished->end_ns = SECONDS(100);
    put_on("b", 7200, vanished);
    assert_finding(FINDING_CRASH, "rank 2", "the record stops without an end");
    vanished->end_ns += SECONDS(5);
    assert_finding(FINDING_CRASH, "rank 0", "No recorded rank failed");
}

static void a_kill_of_all_is_no_crash_of_those_whose_end_was_copied(void **state)
{
    (void)state;
    put_on("a", 0, add_dead(0, 0, -1, SIGKILL));
    struct process *copied = add_moving(1);
    copied->end_ns = SECONDS(99);
    put_on("b", 7200, copied);
    assert_no_finding();
    copied->end_ns += SECONDS(2);
    assert_finding(FINDING_CRASH, "rank 0", "signal 9");
}

static void new_places_are_progress_and_a_round_of_old_ones_is_not(void **state)
{
    (void)state;
    struct progress circling = {SECONDS(1)}, advancing = {SECONDS(1)};
    for (uint32_t i = 1; i <= 1000; i++) {
        progress_take_glance(&circling, i % 50 ? i % 3 : i, SECONDS(1 + i));
        progress_take_glance(&advancing, i % 4 ? i : 0, SECONDS(1 + i));
    }
    assert_true(progress_last_ns(&circling) <= SECONDS(4));
    assert_true(progress_last_ns(&advancing) >= SECONDS(990));
}

static void a_trickle_of_output_is_no_progress(void **state)
{
    (void)state;
    struct progress logging = {SECONDS(1)}, saving = {SECONDS(1)};
    for (int64_t second = 2; second < 500; second++) {
        progress_take_counters(&logging, (struct work_counters){80 * second, 80 * second}, false,
                               SECONDS(10), SECONDS(second));
        progress_take_counters(&saving, (struct work_counters){0, second << 20}, false, SECONDS(10),
                               SECONDS(second));
    }
    assert_int_equal(progress_last_ns(&logging), SECONDS(1));
    assert_int_equal(progress_last_ns(&saving), SECONDS(499));
}

static void the_source_tells_what_is_inside_the_loop(void **state)
{
    char *path = xasprintf("%s/train.py", (char *)*state);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs("def step():\n    backward()\n    log()\n"
          "def main(\n):\n    for batch in loader:\n        step()\n\n# note\n"
          "        if rare:\n            save()\n    while True:\n        serve()\n",
          file);
    fclose(file);
    static const uint32_t callers[] = {0, 0, 1, 1, 0, 0, 0}, lines[] = {0, 7, 2, 3, 11, 6, 13};
    struct stacks stacks = {0};
    for (uint32_t i = 1; i < COUNT_OF(lines); i++)
        stacks_add(&stacks, &(struct frame){i, callers[i], lines[i], false,
                                            text_of(callers[i] ? "step" : "main"), text_of(path)});
    for (uint32_t i = 3; i < COUNT_OF(lines); i++)
        assert_int_equal(loops_hold_both(&stacks, 2, i, getpid()), lines[i] != 13);
    unlink(path);
    assert_true(loops_hold_both(&stacks, 2, 6, getpid()));
    stacks_free(&stacks);
    free(path);
}

static void old_files_are_not_opened(void **state)
{
    struct process process;
    struct error err;
    process_init(&process);
    struct trace_writer *writer = trace_writer_open(*state, &process, &err);
    assert_non_null(writer);
    int64_t time_ns = 0;
    for (; trace_writer_generation(writer) < 3; time_ns++) {
        trace_writer_define(writer, &(struct frame){1, .function = text_of(""), text_of("")});
        trace_writer_add(
            writer, &(struct event){EVENT_MARK, 1, text_of(""), time_ns, 1, .mark = {text_of("")}});
        trace_writer_flush(writer);
    }
    trace_writer_close(writer);
    struct source *source = run_open(*state, (struct attempt_choice){0}, &err);
    assert_non_null(source);
    struct selection wanted = {.from_ns = time_ns - 1, INT64_MAX, .skips_old_files = true};
    struct cursor *cursor = source->read(source, source->processes, &wanted);
    int64_t counts[EVENT_KIND_COUNT] = {0};
    for (struct event event; cursor->next(cursor, &event);)
        counts[event.kind]++;
    assert_int_equal(counts[EVENT_MARK], 1);
    assert_in_range(counts[EVENT_FRAME], 1, time_ns / 2 + 1);
    cursor->close(cursor);
    source_close(source);
}

/* Its host has run ahead up to call `last`, and now waits unseen. Its device is at call 5. */
static void add_device_rank(int64_t rank, uint32_t stage, int64_t last, const char *timed_by)
{
    add_stalled(rank, WORK_LINE, THREAD_RUNNABLE);
    for (int64_t sequence = 5; sequence <= last; sequence++) {
        struct collective *call =
            add_call("0-3", sequence, sequence == 5 ? stage : COLLECTIVE_ISSUED);
        call->device.kind = DEVICE_NPU;
        call->timed_by = text_of(timed_by);
    }
}

static void the_stream_that_never_got_there_is_blamed(void **state)
{
    (void)state;
    for (int64_t rank = 0; rank < 4; rank++)
        add_device_rank(rank, rank == 2 ? COLLECTIVE_ISSUED : COLLECTIVE_STARTED, 6 + rank,
                        "device");
    const struct finding *hang =
        assert_finding(FINDING_HANG, "rank 2", "its device has not reached");
    assert_ranks(&hang->waiting, "ranks 0-1, 3");
    assert_int_equal(hang->call.sequence, 5);
}

static void a_host_that_never_issued_holds_up_the_devices(void **state)
{
    (void)state;
    for (int64_t rank = 0; rank < 4; rank++)
        add_device_rank(rank, COLLECTIVE_STARTED, rank == 1 ? 4 : 9, "device");
    assert_finding(FINDING_HANG, "rank 1", "which rank 1 has not entered");
}

static void without_starts_no_card_is_singled_out(void **state)
{
    (void)state;
    for (int64_t rank = 0; rank < 4; rank++)
        add_device_rank(rank, COLLECTIVE_ISSUED, 6 + rank, "device");
    assert_finding(FINDING_HANG, "ranks 0-3", "which one holds it up is not known");
}

static void without_device_times_only_the_hosts_are_known(void **state)
{
    (void)state;
    for (int64_t rank = 0; rank < 4; rank++)
        add_device_rank(rank, COLLECTIVE_ISSUED, 9, "");
    const struct finding *hang = assert_finding(FINDING_HANG, "ranks 0-3", "made no progress");
    assert_true(
        text_starts_with(notes_line(&hang->evidence, 0), "Rank 0 last issued all_reduce number 9"));
}

static void a_wait_for_the_device_is_never_idleness(void **state)
{
    (void)state;
    struct stall *stall = &add_stalled(0, WORK_LINE, THREAD_SLEEPING)->stall;
    stall->flags = 0;
    assert_no_finding();
    stall->activity = ACTIVITY_DEVICE_WAIT;
    assert_finding(FINDING_HANG, "rank 0", "made no progress");
}

#define TEST_OF_RANKS(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_OF_RANKS(waits_are_followed_through_groups),
        TEST_OF_RANKS(a_long_ring_of_receives_is_one_deadlock),
        TEST_OF_RANKS(the_odd_size_is_blamed),
        TEST_OF_RANKS(all_may_be_inside_one_collective),
        TEST_OF_RANKS(a_huge_collective_gets_its_time),
        TEST_OF_RANKS(one_rank_that_moves_excuses_all_who_are_awaited_with_it),
        TEST_OF_RANKS(a_rank_that_has_left_holds_up_the_others),
        TEST_OF_RANKS(unrecorded_ranks_are_suspected_only_after_a_long_wait),
        TEST_OF_RANKS(a_posted_receive_does_not_make_a_sleeper_a_waiter),
        TEST_OF_RANKS(ranks_that_poll_are_no_culprits),
        TEST_OF_RANKS(the_stream_that_never_got_there_is_blamed),
        TEST_OF_RANKS(a_host_that_never_issued_holds_up_the_devices),
        TEST_OF_RANKS(without_starts_no_card_is_singled_out),
        TEST_OF_RANKS(without_device_times_only_the_hosts_are_known),
        TEST_OF_RANKS(a_wait_for_the_device_is_never_idleness),
        TEST_OF_RANKS(a_whole_node_is_killed),
        TEST_OF_RANKS(a_fault_precedes_the_launchers_signal_on_a_slow_clock),
        TEST_OF_RANKS(a_scheduler_ends_all_ranks),
        TEST_OF_RANKS(the_launcher_ends_those_who_wait_for_a_rank_that_left),
        TEST_OF_RANKS(a_call_fails_after_a_stall_for_a_rank_that_left),
        TEST_OF_RANKS(without_a_status_the_others_losses_tell),
        TEST_OF_RANKS(a_crash_yields_to_an_oom_of_its_rank),
        TEST_OF_RANKS(a_node_that_falls_silent_is_named_after_a_long_wait),
        TEST_OF_RANKS(a_half_copied_node_does_not_hide_the_culprit),
        TEST_OF_RANKS(a_stall_where_a_copy_stops_is_no_hang),
        TEST_OF_RANKS(the_first_fault_is_found_across_skewed_clocks),
        TEST_OF_RANKS(victims_of_a_node_that_vanished_are_not_blamed),
        TEST_OF_RANKS(a_kill_of_all_is_no_crash_of_those_whose_end_was_copied),
        cmocka_unit_test(new_places_are_progress_and_a_round_of_old_ones_is_not),
        cmocka_unit_test(a_trickle_of_output_is_no_progress),
        TEST_IN_DIRECTORY(the_source_tells_what_is_inside_the_loop),
        TEST_IN_DIRECTORY(old_files_are_not_opened),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
