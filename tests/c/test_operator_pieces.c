/* However `ops` shares out a run, and whatever its cursors skip, it gives one table. */
#include "support/check.h"

#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "analysis/packed_operators.h"
#include "support/ageing.h"
#include "trace/run.h"
#include "trace/writer.h"

#define START_NS 1700000000000000000LL
#define STEPS 40
#define SLOTS 32
#define ONE_WORKER ((struct work_sharing){1, 1})
/* A fork is slow under the sanitizers, so most tests do every piece in one process. */
#define IN_PIECES ((struct work_sharing){3, 300, INT64_MAX})
#define IN_WORKERS ((struct work_sharing){3, 300, 0})

enum oddity { NO_ODDITY, STEPS_REPEAT, HAS_TASKS, ONLY_UNFINISHED, ODDITY_COUNT };

struct job {
    struct trace_writer *writer;
    uint64_t seed;
    int64_t time_ns, step, events, calls;
    struct event open[SLOTS];
};

static void add(struct job *job, struct event event)
{
    event.time_ns = job->time_ns += (int64_t)random_below(&job->seed, 3000);
    event.step = job->step;
    event.thread_name = text_of("thread");
    trace_writer_add(job->writer, &event);
    if (++job->events % 400 == 0)
        trace_writer_flush(job->writer);
}

static void begin(struct job *job, uint32_t slot, uint32_t thread, uint32_t kind, const char *name)
{
    job->open[slot] = (struct event){
        EVENT_SPAN_BEGIN, thread,
        .span = {slot, kind, .name = text_of(name), text_of(""), random_below(&job->seed, 3)}};
    add(job, job->open[slot]);
}

static void end(struct job *job, uint32_t slot)
{
    add(job, (struct event){EVENT_SPAN_END, .span.slot = slot});
    job->open[slot].thread = 0;
}

/* Each call stays open for some steps. */
static void add_collective(struct job *job)
{
    int64_t call = job->calls / 2 - job->calls % 2 * 5;
    struct collective collective = {text_of("world"),
                                    text_of("0-1"),
                                    text_of(call % 3 ? "all_reduce" : "broadcast"),
                                    text_of("gloo"),
                                    job->calls % 2 ? COLLECTIVE_FINISHED : COLLECTIVE_ISSUED,
                                    .failed = call % 7 == 0,
                                    (uint64_t)call,
                                    .bytes = call * 8};
    job->calls++;
    add(job, (struct event){EVENT_COLLECTIVE, 1, .collective = collective});
}

static void add_operator(struct job *job, uint32_t slot, uint32_t thread, uint32_t depth)
{
    static const char *const names[] = {"aten::mm", "aten::to", "mul", "AddBackward0 at length"};
    uint64_t name = random_below(&job->seed, COUNT_OF(names));
    begin(job, slot, thread, name == 3 ? random_below(&job->seed, 2) : SPAN_OPERATOR, names[name]);
    if (depth)
        add_operator(job, slot + 1, thread, depth - 1);
    for (uint64_t what; slot < SLOTS - 1 && (what = random_below(&job->seed, 40)) < 16;) {
        if (what < 10)
            add_operator(job, slot + 1, what ? thread : 3 - thread, 0);
        else if (what < 15)
            add(job, (struct event){EVENT_ALLOCATE, thread,
                                    .allocation = {.address = job->seed >> what, .bytes = 64}});
        else
            add_collective(job);
    }
    end(job, slot);
}

static void add_step(struct job *job, enum oddity oddity, uint32_t flags)
{
    static const char *const ranges[] = {"epoch", "epoch", "ProfilerStep#7", "aten::mm"};
    int64_t begin_ns = job->time_ns;
    for (int i = 0; i < 30; i++) {
        /* These last for many steps, and overlap. */
        uint32_t slot = 1 + (uint32_t)random_below(&job->seed, 200);
        if (slot < COUNT_OF(ranges) && job->open[slot].thread)
            end(job, slot);
        else if (slot < COUNT_OF(ranges))
            begin(job, slot, 1, SPAN_RANGE, ranges[slot]);
        add_operator(job, COUNT_OF(ranges), 1 + (i % 9 == 0), i == 5 ? 20 : 0);
    }
    if (oddity == HAS_TASKS)
        add(job,
            (struct event){
                EVENT_DEVICE_TASK, 1,
                .device_task = {
                    .name = text_of("gemm"), text_of(""), 0, begin_ns, .issuing_step = job->step}});
    add(job, (struct event){EVENT_STEP, 1,
                            .summary = {1, begin_ns, job->step + 1, STEPS_BY_MARK, flags}});
}

static void write_rank(const char *directory, int64_t rank, enum oddity oddity)
{
    struct process process;
    struct error err;
    process_init(&process);
    STRING_COPY(process.host, "node");
    process.id.pid = 100 + rank;
    process.facts.rank = rank;
    process.facts.rank_source = RANK_FROM_TORCHRUN;
    process.begin_ns = START_NS;
    process.step_source = STEPS_BY_MARK;
    struct job job = {trace_writer_open(directory, &process, &err), (uint64_t)rank + 1, START_NS};
    assert_non_null(job.writer);
    begin(&job, 0, 1, SPAN_RANGE, "training");
    for (int i = 0; i < STEPS; i++) {
        job.step = oddity == STEPS_REPEAT && i > 25 ? i - 20 : i;
        uint32_t flags = i % 11 == 3 ? STEP_PARTLY_DETAILED : i % 7 == 6 ? 0 : STEP_DETAILED;
        add_step(&job, oddity,
                 i == STEPS - 1              ? STEP_DETAILED | STEP_UNFINISHED
                 : oddity == ONLY_UNFINISHED ? 0
                                             : flags | (i % 5 ? 0 : STEP_LOST_EVENTS));
    }
    trace_writer_flush(job.writer);
    trace_writer_close(job.writer);
}

/* What the source's reads are made to do, and what they saw. Workers share it. */
static struct spy {
    struct cursor *(*read)(struct source *, const struct process *, const struct selection *);
    bool forbids_shortcuts, kills_a_worker;
    pid_t parent;
    atomic_int from_the_start, from_later, killed;
    struct selection plain;
} * spy;

static struct cursor *read_spied(struct source *source, const struct process *process,
                                 const struct selection *wanted)
{
    if (spy->kills_a_worker && getpid() != spy->parent && !spy->killed++)
        raise(SIGKILL);
    for (int waited_ms = 0; spy->kills_a_worker && !spy->killed && waited_ms < 20000; waited_ms++)
        usleep(1000);
    atomic_fetch_add(wanted->skips_before_step > 0 ? &spy->from_later : &spy->from_the_start, 1);
    if (!spy->forbids_shortcuts)
        return spy->read(source, process, wanted);
    spy->plain = *wanted;
    spy->plain.skips_detail = spy->plain.skips_blocks = false;
    struct cursor *cursor = spy->read(source, process, &spy->plain);
    cursor->next_operators = NULL;
    return cursor;
}

static void put_text(struct buffer *out, struct text text)
{
    buffer_printf(out, "%.*s ", (int)text.size, text.data);
}

static void describe_operators(const struct operator_table *table, struct buffer *out)
{
    for (const struct operator_row *row = table->rows; row < table->rows + table->row_count;
         row++) {
        const struct operator_totals *sums = &row->totals;
        put_text(out, table_text(&table->names, row->name));
        buffer_printf(out, "%s %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %a\n", row->kind,
                      row->rank, sums->count, sums->total_ns, sums->self_ns,
                      row->side == SIDE_HOST ? 0 : sums->squared_deviations);
    }
    for (size_t i = 0; i < table->steps.count; i++)
        buffer_printf(out, "%" PRId64 "-%" PRId64 "\n", table->steps.ranges[i].first,
                      table->steps.ranges[i].last);
}

static void describe_collectives(const struct collective_totals *totals, struct buffer *out)
{
    for (size_t i = 0; i < totals->row_count; i++) {
        const struct collective_row *row = &totals->rows[i];
        put_text(out, table_text(&totals->texts, row->operation));
        put_text(out, table_text(&totals->texts, row->members));
        buffer_printf(out,
                      "%" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 "\n",
                      row->rank, row->count, row->failed, row->finished, row->total_ns, row->bytes);
    }
    buffer_printf(out, "%" PRId64 " %" PRId64 "\n", totals->first_step, totals->last_step);
}

/* With no workers, it reads every event, and the collectives apart. */
static char *describe(const char *directory, const struct selection *selection,
                      struct work_sharing sharing)
{
    struct error err;
    struct source *source = run_open(directory, (struct attempt_choice){0}, &err);
    assert_non_null(source);
    *spy = (struct spy){source->read, !sharing.workers, spy->kills_a_worker, getpid()};
    source->read = read_spied;
    struct operator_table table;
    struct collective_totals collectives;
    if (!sharing.workers)
        collective_totals_make(&collectives, source, selection);
    operator_table_make_with(&table, sharing.workers ? &collectives : NULL, source, selection,
                             sharing);
    struct buffer out = {0};
    if (table.row_count)
        describe_operators(&table, &out);
    describe_collectives(&collectives, &out);
    for (size_t i = 0; i < notes_count(&source->notes); i++)
        put_text(&out, notes_line(&source->notes, i));
    operator_table_free(&table);
    collective_totals_free(&collectives);
    source_close(source);
    return (char *)buffer_string(&out);
}

static void assert_one_table(const char *directory, struct selection selection, const char *part)
{
    char *expected = describe(directory, &selection, (struct work_sharing){0});
    assert_non_null(strstr(expected, part));
    const struct work_sharing ways[] = {ONE_WORKER, IN_PIECES};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        char *found = describe(directory, &selection, ways[i]);
        assert_string_equal(found, expected);
        free(found);
    }
    free(expected);
}

static void assert_same_as(const char *directory, struct work_sharing one,
                           struct work_sharing other)
{
    char *expected = describe(directory, &SELECT_EVERYTHING, one);
    char *found = describe(directory, &SELECT_EVERYTHING, other);
    assert_string_equal(found, expected);
    free(found);
    free(expected);
}

static void assert_one_table_for_every_option(const char *directory, const char *part)
{
    struct selection chosen[5];
    for (size_t i = 0; i < COUNT_OF(chosen); i++)
        chosen[i] = SELECT_EVERYTHING;
    chosen[0].steps = (struct number_list){{{3, 9}, {20, 22}, {31, INT64_MAX}}, 3};
    chosen[1].from_ns = chosen[2].from_ns = START_NS + 2 * NS_PER_MS;
    chosen[2].to_ns = START_NS + 8 * NS_PER_MS;
    chosen[3].ranks = (struct number_list){{{0, 0}}, 1};
    for (size_t i = 0; i < COUNT_OF(chosen); i++)
        assert_one_table(directory, chosen[i], part);
}

static void pieces_of_ranks_add_up(void **state)
{
    write_rank(*state, 0, NO_ODDITY);
    write_rank(*state, 1, NO_ODDITY);
    assert_one_table_for_every_option(*state, "in which events were lost");
    assert_int_equal(spy->from_the_start, 2);
    assert_int_equal(spy->from_later, 10);
    assert_same_as(*state, ONE_WORKER, IN_WORKERS);
}

static void many_ranks_are_shared_whole(void **state)
{
    for (int rank = 0; rank < 12; rank++)
        write_rank(*state, rank, rank % ODDITY_COUNT);
    assert_one_table(*state, SELECT_EVERYTHING, "gemm");
    assert_int_equal(spy->from_the_start, 12);
    assert_int_equal(spy->from_later, 0);
}

static void a_rank_whose_pieces_depend_on_each_other_is_read_whole(void **state)
{
    write_rank(*state, 0, STEPS_REPEAT);
    write_rank(*state, 1, HAS_TASKS);
    write_rank(*state, 2, ONLY_UNFINISHED);
    assert_one_table_for_every_option(*state, "aten::mm");
    assert_int_equal(spy->from_the_start, 6);
}

static void names_that_would_overflow_are_not_joined(void **state)
{
    (void)state;
    struct table earlier = {0}, own = {0};
    for (uint32_t i = 0; i < MAX_OPERATOR_NAMES - 2; i++)
        table_add(&earlier, (struct text){(const char *)&i, sizeof i});
    struct operator_remarks remarks = {0};
    struct operator_pass pass = {&own, &remarks};
    struct piece_chain chain = {&earlier};
    struct buffer packed = {0};
    for (const char *name = "aab"; *name; name++, packed.size = 0) {
        table_add(&own, (struct text){name, 1});
        operators_pack(&pass, (struct piece_seams){true, true}, &packed);
        assert_int_equal(piece_chain_add(&chain, buffer_text(&packed)), *name == 'a');
    }
    buffer_free(&packed);
    table_free(&chain.new_names);
    table_free(&own);
    table_free(&earlier);
}

static void damage_costs_the_same_in_pieces(void **state)
{
    write_rank(*state, 0, NO_ODDITY);
    char *pattern = xasprintf("%s/node/*.stt", (char *)*state);
    glob_t files;
    assert_int_equal(glob(pattern, 0, NULL, &files), 0);
    int fd = open(files.gl_pathv[0], O_WRONLY | O_CLOEXEC);
    off_t size = lseek(fd, 0, SEEK_END);
    assert_int_equal(ftruncate(fd, size - 100), 0);
    for (uint64_t seed = 1, round = 0; round < 3; round++) {
        off_t at = 1000 + (off_t)random_below(&seed, (uint64_t)size * 9 / 10);
        assert_int_equal(pwrite(fd, "damage", 6, at), 6);
        assert_one_table_for_every_option(*state, "aten::mm");
    }
    assert_one_table(*state, SELECT_EVERYTHING, "is corrupt in places");
    close(fd);
    globfree(&files);
    free(pattern);
}

static void an_aged_run_gives_the_same_in_pieces(void **state)
{
    write_rank(*state, 0, NO_ODDITY);
    write_rank(*state, 1, NO_ODDITY);
    assert_true(age_node(*state, "node", 4));
    write_rank(*state, 2, NO_ODDITY);
    assert_one_table_for_every_option(*state, "all_reduce");
}

static void a_killed_worker_loses_nothing(void **state)
{
    write_rank(*state, 0, NO_ODDITY);
    char *expected = describe(*state, &SELECT_EVERYTHING, ONE_WORKER);
    spy->kills_a_worker = true;
    char *found = describe(*state, &SELECT_EVERYTHING, IN_WORKERS);
    spy->kills_a_worker = false;
    assert_true(spy->killed > 0);
    assert_string_equal(found, expected);
    free(found);
    free(expected);
}

int main(void)
{
    spy = mmap(NULL, sizeof *spy, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const struct CMUnitTest tests[] = {
        TEST_IN_DIRECTORY(pieces_of_ranks_add_up),
        TEST_IN_DIRECTORY(many_ranks_are_shared_whole),
        TEST_IN_DIRECTORY(a_rank_whose_pieces_depend_on_each_other_is_read_whole),
        cmocka_unit_test(names_that_would_overflow_are_not_joined),
        TEST_IN_DIRECTORY(damage_costs_the_same_in_pieces),
        TEST_IN_DIRECTORY(an_aged_run_gives_the_same_in_pieces),
        TEST_IN_DIRECTORY(a_killed_worker_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
