/*
 * The collector, on a job that writes any record and scribbles on any part of its ring. An input
 * is a byte that picks a reader, then moves. It also stands for the job's own memory.
 */
#include "support/fuzz.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/files.h"
#include "collector/stream.h"
#include "ring/collective_record.h"
#include "ring/drain.h"
#include "ring/writer.h"
#include "trace/run.h"

#define THREADS 3
#define MAX_PAUSES 8

enum action { WRITE, SCRIBBLE, PAUSE, REPLACE_COLLECTOR, ACTION_COUNT };

/* It is followed by `size` words of a record's body, or so many bytes to scribble. */
struct move {
    uint8_t action, size, type, small;
    uint32_t value;
};

struct job {
    struct process process;
    const char *directory;
    int ring_fd, memory_fd;
    struct ring *ring;
    struct ring_writer threads[THREADS];
    struct timebase clock;
    unsigned pauses;
};

static void pass_time(struct job *job, int64_t ns)
{
    job->clock.now.ticks += (uint64_t)ns;
    job->clock.now.ns += ns;
}

static void write_record(struct job *job, struct move move, struct text *input)
{
    struct ring_writer *thread = &job->threads[move.action / ACTION_COUNT % THREADS];
    uint16_t size = (uint16_t)(sizeof(struct record) + 8 * move.size);
    struct record *record = ring_reserve(thread, size, PRIORITY_VITAL);
    if (!record)
        return;
    fuzz_take(input, record + 1, size - sizeof *record);
    ring_commit(thread, (struct record){size, move.type, move.small, move.value});
    pass_time(job, 1000);
    record->ticks = job->clock.now.ticks;
}

/* Chance alone would seldom hit a part that is in use. */
static void scribble(struct job *job, struct move move, struct text *input)
{
    static const size_t parts[] = {
        0,
        offsetof(struct ring, facts.restart),
        offsetof(struct ring, facts.host),
        offsetof(struct ring, python),
        offsetof(struct ring, control),
        offsetof(struct ring, link),
        offsetof(struct ring, bookmark.step),
        offsetof(struct ring, taken),
        offsetof(struct ring, chunks[0]),
        offsetof(struct ring, chunks[1]),
        offsetof(struct ring, stacks.frames),
        offsetof(struct ring, stacks.texts),
    };
    size_t at = (parts[move.type % COUNT_OF(parts)] + move.value) % sizeof *job->ring;
    fuzz_take(input, (char *)job->ring + at, MIN(move.size, sizeof *job->ring - at));
    job->ring->facts_version += move.small % 2 * 2;
    /* What the damage does to the job's own writers is the job's affair. */
    memset(job->ring->on_offer, 0, sizeof job->ring->on_offer);
}

static void let_collector_work(struct job *job, struct stream *stream, struct move move)
{
    pass_time(job, move.small * (50 * NS_PER_MS));
    for (struct observer *const *at = stream_observers(stream); *at; at++)
        if ((*at)->due_ns <= job->clock.now.ns)
            (*at)->look(*at, job->clock.now.ns);
    stream_drain(stream, &job->clock);
}

static struct stream *start_collector(struct job *job)
{
    struct error err;
    struct ring *ring =
        mmap(NULL, sizeof *ring, PROT_READ | PROT_WRITE, MAP_SHARED, job->ring_fd, 0);
    FUZZ_REQUIRE(ring != MAP_FAILED);
    struct stream *stream =
        stream_open(job->directory, &job->process, ring, dup(job->memory_fd), &err);
    FUZZ_REQUIRE(stream);
    return stream;
}

/* The next one goes by the bookmark as the job left it. */
static struct stream *replace_collector(struct job *job, struct stream *stream)
{
    struct ring_bookmark bookmark = job->ring->bookmark;
    stream_close(stream, &job->clock, false, &(struct error){""});
    job->ring->bookmark = bookmark;
    /* A ring that names no files is that of a new process. */
    job->process.begin_ns += !bookmark.begin_ns;
    return start_collector(job);
}

/* Whatever the job did, the collector writes nothing that a reader must refuse. */
static void require_sound_run(const char *directory)
{
    struct error err;
    struct source *source = run_open(directory, (struct attempt_choice){0}, &err);
    FUZZ_REQUIRE(source || strstr(err.message, "only a machine's counters"));
    for (size_t i = 0; source && i < source->process_count; i++) {
        struct cursor *cursor = source->read(source, &source->processes[i], &SELECT_EVERYTHING);
        for (struct event event; cursor->next(cursor, &event);)
            continue;
        cursor->close(cursor);
        struct text notes = buffer_text(&source->notes.lines.bytes);
        FUZZ_REQUIRE(!notes.size || !memmem(notes.data, notes.size, "corrupt", 7));
    }
    source_close(source);
}

void fuzz_one(struct text input, const char *directory)
{
    struct job job = {.directory = directory,
                      .memory_fd = memfd_create("job", MFD_CLOEXEC),
                      .clock = {.now = {1, clock_ns(CLOCK_REALTIME)}, .ns_per_tick = 1}};
    struct error err;
    process_init(&job.process);
    STRING_COPY(job.process.host, "node");
    job.process.id.pid = getpid();
    job.process.begin_ns = job.clock.now.ns;
    job.ring_fd = ring_create(&job.ring, false, &err);
    FUZZ_REQUIRE(job.ring && files_write_all(job.memory_fd, input.data, input.size) == 0);
    ring_publish_facts(job.ring, &job.process.facts);
    for (uint32_t i = 0; i < THREADS; i++)
        ring_writer_init(&job.threads[i], job.ring, (uint32_t)job.process.id.pid + i, "thread");
    struct stream *stream = start_collector(&job);

    uint8_t reader;
    fuzz_take(&input, &reader, 1);
    for (struct move move; input.size;) {
        fuzz_take(&input, &move, sizeof move);
        if (move.action % ACTION_COUNT == WRITE)
            write_record(&job, move, &input);
        else if (move.action % ACTION_COUNT == SCRIBBLE)
            scribble(&job, move, &input);
        else if (job.pauses++ >= MAX_PAUSES)
            continue;
        else if (move.action % ACTION_COUNT == PAUSE)
            let_collector_work(&job, stream, move);
        else
            stream = replace_collector(&job, stream);
    }
    stream_close(stream, &job.clock, true, &err);
    ring_destroy(job.ring);
    close(job.ring_fd);
    close(job.memory_fd);
    require_sound_run(directory);
    fuzz_run_reader(directory, reader);
}

#define ADD(seed, action, type, small, value, ...)                                               \
    do {                                                                                         \
        const uint64_t body[] = {__VA_ARGS__};                                                   \
        uint8_t size = (uint8_t)((action) == WRITE ? COUNT_OF(body) : sizeof body);              \
        buffer_add(seed, &(struct move){action, size, type, small, value}, sizeof(struct move)); \
        buffer_add(seed, body, sizeof body);                                                     \
    } while (0)

static void add_step(struct buffer *seed, uint64_t step)
{
    ADD(seed, WRITE, RECORD_SPAN_BEGIN, SPAN_PHASE | PHASE_FORWARD << 4, 8 << 16, step, 1ULL << 32);
    ADD(seed, WRITE, RECORD_OPERATOR_BEGIN, SPAN_OPERATOR, 1, step, 'o');
    ADD(seed, WRITE, RECORD_ALLOCATE, POOL_TENSOR, 1, 64 * step, 1 << 20);
    ADD(seed, WRITE, RECORD_OPERATOR_END, 0, 0, 0);
    ADD(seed, WRITE, RECORD_SPAN_END, 0, 0, step);
    ADD(seed, WRITE, step % 2 ? RECORD_FREE : RECORD_WEIGHTS, POOL_TENSOR, 0, 64 * step);
    for (unsigned stage = 0; stage <= COLLECTIVE_FINISHED; stage += 2)
        ADD(seed, WRITE, RECORD_COLLECTIVE, (uint8_t)stage, 1, step, step, 4, UINT64_MAX,
            0x0001000100010001, 0, 0x61673030);
    ADD(seed, WRITE, RECORD_STEP, BOUNDARY_NEXT_DETAILED, STEPS_BY_MARK, step, step + 1,
        [2 + COST_COUNT] = 0);
}

void fuzz_make_seeds(void)
{
    struct buffer seed = {0};
    buffer_add(&seed, "", 1);
    ADD(&seed, SCRIBBLE, 1, 1, 0, 0, 0, 2, UINT64_MAX, 1, 0, 1ULL << 32 | LEVEL_OP);
    ADD(&seed, SCRIBBLE, 3, 0, 0, 1, 11, 0, 0, 0, 0, 0, 0, 0, 0, 8, 0, 0);
    ADD(&seed, SCRIBBLE, 10, 0, sizeof(struct shared_frame), 7ULL << 32, 2ULL << 32 | 2);
    ADD(&seed, SCRIBBLE, 11, 0, 0, 0x660001);
    for (uint64_t step = 1; step <= 3; step++)
        add_step(&seed, step);
    buffer_add(&seed, &(struct move){PAUSE, 0, 0, 250}, sizeof(struct move));
    ADD(&seed, SCRIBBLE, 6, 0, 0, 9, 0);
    buffer_add(&seed, &(struct move){REPLACE_COLLECTOR}, sizeof(struct move));
    ADD(&seed, WRITE, RECORD_MARK, 0, 1, 0, 'm');
    ADD(&seed, WRITE, RECORD_GAP, PRIORITY_VITAL, 0, 1, 5);
    ADD(&seed, WRITE, RECORD_SYSTEM_CALL, ACTIVITY_IO, 1, 500, 9, 1, 'r');
    ADD(&seed, WRITE, RECORD_OUT_OF_MEMORY, POOL_TENSOR, 1, 0, 1 << 30);
    ADD(&seed, WRITE, RECORD_FAILURE, 0, 1, [EXCEPTION_SIZE / 8] = 0);
    fuzz_add_seed_for_each_reader(&seed);
    buffer_free(&seed);
}
