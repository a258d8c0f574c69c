/*
 * Makes a run of many ranks out of a recording of two. The straggler is a copy of rank 1, and all
 * others of rank 0. Each node has a clock of its own, and each rank wavers by some microseconds.
 * Usage: multiply_run RECORDING RUN RANKS STRAGGLER
 */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/files.h"
#include "model/event_begin.h"
#include "trace/run.h"
#include "trace/writer.h"

#define RANKS_A_NODE 8
#define MOST_SKEW_NS (2 * NS_PER_SECOND)
#define WAVER_NS 20e3
#define WAVER_PERIOD_NS 7e6
/* As the collector does. */
#define FLUSH_NS (200 * NS_PER_MS)

struct original {
    struct process process;
    struct event *events;
    size_t count, capacity;
};

static void keep(struct text *text)
{
    char *copy = xcalloc(text->size + 1, 1);
    text->data = text->size ? memcpy(copy, text->data, text->size) : copy;
}

static void read_original(struct original *original, struct source *source, const char *members)
{
    struct selection everything = SELECT_EVERYTHING;
    struct cursor *cursor = source->read(source, &original->process, &everything);
    for (struct event event; cursor->next(cursor, &event);) {
        struct text *texts[MAX_EVENT_TEXTS];
        for (size_t i = event_texts(&event, texts); i-- > 0;)
            keep(texts[i]);
        keep(&event.thread_name);
        if (event.kind == EVENT_COLLECTIVE)
            event.collective.members = text_of(members);
        if (event.kind == EVENT_LAST_CALL)
            event.last_call.call.members = text_of(members);
        ARRAY_RESERVE(original->events, original->capacity, original->count + 1);
        original->events[original->count++] = event;
    }
    cursor->close(cursor);
}

static void move(int64_t *ns, int64_t rank, int64_t origin_ns)
{
    int64_t node = rank / RANKS_A_NODE;
    if (*ns)
        *ns +=
            node * 618033989 % MOST_SKEW_NS +
            (int64_t)(WAVER_NS * sin((double)(*ns - origin_ns) / WAVER_PERIOD_NS + (double)rank));
}

static int write_rank(const struct original *original, const char *run, int64_t rank, int64_t ranks,
                      struct error *err)
{
    struct process process = original->process;
    int64_t origin_ns = process.begin_ns, flushed_ns = origin_ns;
    snprintf(process.host, sizeof process.host, "node%" PRId64, rank / RANKS_A_NODE);
    process.id.pid = 1000 + rank % RANKS_A_NODE;
    process.facts.rank = rank;
    process.facts.world_size = ranks;
    process.facts.storage_limit = 0;
    process.ended = false;
    move(&process.begin_ns, rank, origin_ns);
    struct trace_writer *writer = trace_writer_open(run, &process, err);
    if (!writer)
        return -1;
    for (size_t i = 0; i < original->count; i++) {
        struct event event = original->events[i];
        if (event.kind == EVENT_FRAME) {
            trace_writer_define(writer, &event.frame);
            continue;
        }
        if (event.time_ns - flushed_ns >= FLUSH_NS) {
            trace_writer_flush(writer);
            flushed_ns = event.time_ns - (event.time_ns - flushed_ns) % FLUSH_NS;
        }
        move(&event.time_ns, rank, origin_ns);
        if (event_begin(&event))
            move(event_begin(&event), rank, origin_ns);
        trace_writer_add(writer, &event);
    }
    move(&process.end_ns, rank, origin_ns);
    move(&process.snapshot_ns, rank, origin_ns);
    process.ended = original->process.ended;
    trace_writer_flush(writer);
    const struct error *failure = trace_writer_failure(writer);
    int result = failure ? error_set(err, "%s", failure->message) : 0;
    trace_writer_close(writer);
    return result;
}

int main(int count, char **words)
{
    static struct original originals[2];
    struct error err = {"wrong usage"};
    struct source *source =
        count == 5 ? run_open(words[1], (struct attempt_choice){0}, &err) : NULL;
    int result = source ? files_make_directory(words[2], &err) : -1;
    int64_t ranks = source ? number_parse(words[3]) : 0;
    char members[32];
    snprintf(members, sizeof members, "0-%" PRId64, ranks - 1);
    for (size_t i = 0; result == 0 && i < source->process_count; i++) {
        const struct process *process = &source->processes[i];
        if (process->role == ROLE_RANK && process->rank < 2) {
            originals[process->rank].process = *process;
            read_original(&originals[process->rank], source, members);
        }
    }
    for (int64_t rank = 0; result == 0 && rank < ranks; rank++)
        result =
            write_rank(&originals[rank == number_parse(words[4])], words[2], rank, ranks, &err);
    if (result < 0)
        fprintf(stderr, "%s\n", err.message);
    source_close(source);
    return result < 0;
}
