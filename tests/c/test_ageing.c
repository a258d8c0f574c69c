#include "support/check.h"

#include <ftw.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "analysis/memory.h"
#include "analysis/overview.h"
#include "support/cluster.h"
#include "trace/ageing/ageing.h"
#include "trace/ageing/plan.h"
#include "trace/run.h"
#include "trace/writer.h"

#define LIMIT 1000000
#define RANKS 2
#define STEPS 25000
/* Which makes them a month. */
#define WORK_NS (100 * NS_PER_SECOND)
#define SLOW_FROM 2000
#define SLOW_TO 5000
#define STALL_STEP 8011
#define PEAK_STEP 9876
#define LEAK_FROM 1000
#define OLD_BYTES 123456
#define LEAK_BYTES 64
#define WORK_BYTES 4096

enum { OLD_STACK = 1, LEAK_STACK, WORK_STACK };

static const struct selection everything = SELECT_EVERYTHING;
static int64_t bytes_found;

static int add_size(const char *path, const struct stat *status, int kind)
{
    (void)path;
    (void)kind;
    bytes_found += MAX(status->st_size, status->st_blocks * 512);
    return 0;
}

static void assert_within_limit(const char *directory)
{
    bytes_found = 0;
    assert_int_equal(ftw(directory, add_size, 4), 0);
    assert_in_range(bytes_found, 1, LIMIT);
}

static int64_t faults(int rank, int step, enum activity *activity)
{
    if (rank == 0 && step == STALL_STEP) {
        *activity = ACTIVITY_LOADER;
        return 100 * WORK_NS;
    }
    return rank == 1 && step >= SLOW_FROM && step <= SLOW_TO ? WORK_NS / 2 : 0;
}

/* Writes a made-up cluster's events as a collector would, with memory added. */
struct recording {
    const char *directory;
    struct source *cluster;
    struct node_directory node;
    struct recorded_rank {
        struct process process;
        struct cursor *cursor;
        struct trace_writer *writer;
        uint32_t generation;
    } ranks[RANKS];
    int64_t steps, leak_period;
};

static struct recording *start(const char *directory, int64_t leak_period)
{
    struct recording *recording = xcalloc(1, sizeof *recording);
    struct error err;
    recording->directory = directory;
    recording->leak_period = leak_period;
    struct source *cluster = recording->cluster = cluster_run(
        &(struct cluster){RANKS, RANKS, STEPS, WORK_NS, NS_PER_SECOND, 0.02, .extra_ns = faults});
    for (int i = 0; i < RANKS; i++) {
        struct recorded_rank *rank = &recording->ranks[i];
        rank->process = cluster->processes[i];
        rank->process.facts.rank = i;
        rank->process.facts.storage_limit = LIMIT;
        rank->cursor = cluster->read(cluster, &cluster->processes[i], &everything);
        rank->writer = must_exist(trace_writer_open(directory, &rank->process, &err));
    }
    assert_int_equal(node_directory_open(&recording->node, directory, "node0", LIMIT, &err), 0);
    return recording;
}

static void add_memory(const struct recording *recording, struct recorded_rank *rank,
                       struct event event)
{
    bool afresh = rank->generation != trace_writer_generation(rank->writer);
    rank->generation = trace_writer_generation(rank->writer);
    for (uint32_t stack = OLD_STACK; afresh && stack <= WORK_STACK; stack++)
        trace_writer_define(rank->writer,
                            &(struct frame){stack, .line = stack, .function = text_of("train"),
                                            .file = text_of("train.py")});
    int64_t blocks = MAX(event.step - LEAK_FROM, 0) / recording->leak_period;
    int64_t leaked = blocks * LEAK_BYTES, work = event.step == PEAK_STEP ? 1 << 30 : WORK_BYTES;
    struct site sites[] = {{{.stack = OLD_STACK}, 0, 0, OLD_BYTES, 1, OLD_BYTES},
                           {{.stack = LEAK_STACK}, 0, 0, leaked, blocks, leaked},
                           {{.stack = WORK_STACK}, work, 1, 0, 0, work}};
    event.kind = EVENT_SITE;
    for (size_t i = !afresh; i < COUNT_OF(sites); i++) {
        event.site = sites[i];
        trace_writer_add(rank->writer, &event);
    }
    event.kind = EVENT_POOL;
    event.pool = (struct pool_totals){
        .allocated_bytes = work, OLD_BYTES + leaked, blocks + 1, OLD_BYTES + leaked + work, -1};
    trace_writer_add(rank->writer, &event);
}

static void record_to(struct recording *recording, int64_t last_step)
{
    while (recording->steps < last_step) {
        bool flushes = ++recording->steps % 100 == 0;
        for (struct recorded_rank *rank = recording->ranks; rank < recording->ranks + RANKS;
             rank++) {
            for (struct event event = {0};
                 event.kind != EVENT_STEP && rank->cursor->next(rank->cursor, &event);) {
                if (event.kind == EVENT_STEP)
                    add_memory(recording, rank, event);
                trace_writer_add(rank->writer, &event);
            }
            if (flushes)
                trace_writer_flush(rank->writer);
        }
        while (flushes && ageing_is_due(&recording->node))
            assert_true(ageing_round(&recording->node));
        if (flushes)
            assert_within_limit(recording->directory);
    }
}

static void finish(struct recording *recording)
{
    for (struct recorded_rank *rank = recording->ranks; rank < recording->ranks + RANKS; rank++) {
        assert_null(trace_writer_failure(rank->writer));
        trace_writer_close(rank->writer);
        rank->cursor->close(rank->cursor);
    }
    node_directory_close(&recording->node);
    source_close(recording->cluster);
    free(recording);
}

static struct source *open_run(const char *directory)
{
    struct error err;
    return must_exist(run_open(directory, (struct attempt_choice){0}, &err));
}

static const struct finding *finding_of(const struct overview *overview, enum finding_kind kind,
                                        enum cause cause)
{
    for (size_t i = 0; i < overview->findings.count; i++)
        if (overview->findings.items[i].kind == kind && overview->findings.items[i].cause == cause)
            return &overview->findings.items[i];
    fail_msg("no finding of kind %s", finding_kind_name(kind));
    abort();
}

static void assert_memory_is_kept(struct source *source, int64_t leak_period)
{
    struct memory memory;
    memory_read(&memory, source, source->processes, &everything);
    const struct pool_memory *pool = memory.pools;
    assert_int_equal(pool->peak.step, PEAK_STEP);
    assert_int_equal(pool->peak.bytes,
                     OLD_BYTES + (1 << 30) + (PEAK_STEP - LEAK_FROM) / leak_period * LEAK_BYTES);
    assert_int_equal(pool->end.items[0].bytes, OLD_BYTES);
    assert_int_equal(pool->end.items[0].since_step, 1);
    int64_t allocated = 0;
    for (size_t i = 0; i < pool->point_count; i++)
        allocated += pool->points[i].allocated_bytes;
    assert_int_equal(allocated, (STEPS - 1LL) * WORK_BYTES + (1 << 30));
    memory_free(&memory);
}

static void check_a_month(const char *directory, int64_t leak_period)
{
    struct recording *recording = start(directory, leak_period);
    record_to(recording, STEPS);
    finish(recording);
    struct source *source = open_run(directory);
    struct aged aged = source->processes->aged;
    assert_true(aged.summed_step > STEPS / 2 && aged.detail_step >= aged.summed_step);
    assert_in_range(aged.stride, 8, 256);

    struct overview overview;
    overview_make(&overview, source, &everything);
    assert_int_equal(overview.ranks[0].steps, STEPS);
    assert_int_equal(overview.ranks[1].steps, STEPS);
    assert_in_range(overview.ranks[0].median_step_ns, WORK_NS, WORK_NS * 105 / 100);
    assert_int_equal(overview.findings.count, 3);
    const struct finding *slow = finding_of(&overview, FINDING_SLOW_RANK, CAUSE_COMPUTE);
    assert_true(slow->resolved && number_set_has(&slow->ranks, 1) &&
                !number_set_has(&slow->ranks, 0));
    assert_in_range(slow->step, SLOW_FROM, SLOW_FROM + 2 * aged.stride);
    assert_in_range(slow->slowdown * 100, 144, 152);
    int64_t lost_ns = (SLOW_TO - SLOW_FROM) * WORK_NS / 2;
    assert_in_range(slow->lost_ns, lost_ns * 9 / 10, lost_ns * 11 / 10);
    assert_int_equal(finding_of(&overview, FINDING_SLOW_STEPS, CAUSE_DATALOADER)->step, STALL_STEP);
    const struct finding *leak = finding_of(&overview, FINDING_LEAK, CAUSE_NONE);
    assert_string_equal(leak->where, "train.py:2");
    assert_in_range(leak->step, LEAK_FROM, LEAK_FROM + leak_period + 2 * aged.stride);
    assert_float_equal(leak->bytes_per_step * (double)leak_period, LEAK_BYTES, 1);
    overview_free(&overview);
    assert_memory_is_kept(source, leak_period);
    source_close(source);
}

static void a_month_keeps_its_steps_findings_and_owners(void **state)
{
    check_a_month(*state, 1);
}

static void a_rare_leak_is_kept_too(void **state)
{
    check_a_month(*state, 50);
}

static void a_reader_copes_with_ageing_under_it(void **state)
{
    struct recording *recording = start(*state, 1);
    record_to(recording, 10000);
    struct source *source = open_run(*state);
    struct cursor *cursor = source->read(source, source->processes, &everything);
    int64_t last = 0, steps = 0, open_spans = 0, summed_step = source->processes->aged.summed_step;
    for (struct event event; cursor->next(cursor, &event);) {
        open_spans += (event.kind == EVENT_SPAN_BEGIN) - (event.kind == EVENT_SPAN_END);
        assert_in_range(open_spans, 0, 1);
        if (event.kind != EVENT_STEP)
            continue;
        assert_true(first_step_of(&event) > last);
        last = event.step;
        steps += event.summary.count;
        if (last > summed_step + 10)
            record_to(recording, 20000);
    }
    cursor->close(cursor);
    assert_true(last >= 10000);
    assert_in_range(last - steps, 0, 128);
    struct text note = notes_line(&source->notes, notes_count(&source->notes) - 1);
    assert_true(text_starts_with(note, "Old steps were summed up while"));
    source_close(source);
    finish(recording);
}

static void each_run_of_steps_has_one_sample_which_longer_strides_choose_from(void **state)
{
    (void)state;
    for (int64_t stride = 2; stride <= 256; stride *= 2) {
        int64_t count = 0, odd = 0;
        for (int64_t step = 0; step < 1 << 16; step++) {
            assert_true(step % stride || count == step / stride);
            if (!plan_samples(step, stride))
                continue;
            assert_true(plan_samples(step, stride / 2));
            count++;
            odd += step % 2;
        }
        assert_in_range(odd * 100 / count, 40, 60);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_DIRECTORY(a_month_keeps_its_steps_findings_and_owners),
        TEST_IN_DIRECTORY(a_rare_leak_is_kept_too),
        TEST_IN_DIRECTORY(a_reader_copes_with_ageing_under_it),
        cmocka_unit_test(each_run_of_steps_has_one_sample_which_longer_strides_choose_from),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
