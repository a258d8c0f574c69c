#include "troubled_runs.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

#include "../../c/support/cluster.h"
#include "fuzz.h"
#include "trace/ageing/rewrite.h"
#include "trace/writer.h"

#define RANKS 2
#define STEPS 12
#define AGED_STEPS 40
#define AGED_STRIDE 8
#define STACK 1

static int64_t slow_rank(int rank, int step, enum activity *activity)
{
    *activity = ACTIVITY_LOADER;
    return rank == 1 && step > 4 ? NS_PER_SECOND : 0;
}

/* A line leaks a block in each step. */
static void add_memory(struct trace_writer *writer, struct event event)
{
    int64_t bytes = event.step << 20;
    event.kind = EVENT_SITE;
    event.site = (struct site){{.stack = STACK}, 1 << 20, 1, bytes, event.step, bytes};
    trace_writer_add(writer, &event);
    event.kind = EVENT_POOL;
    event.pool = (struct pool_totals){.allocated_bytes = 1 << 20, bytes, event.step, bytes, -1};
    trace_writer_add(writer, &event);
}

/* Rank 1 works on, or is gone, and rank 0 waits for it. */
static void add_snapshot(struct trace_writer *writer, struct process *process, struct event event)
{
    process->snapshot_ns = event.time_ns;
    event.kind = EVENT_SAMPLE;
    event.sample = (struct sample){STACK, SAMPLE_STALL, THREAD_SLEEPING};
    trace_writer_add(writer, &event);
    event.kind = EVENT_LAST_CALL;
    event.last_call = (struct last_call){
        {text_of("world"), text_of("0-1"), text_of("all_reduce"), text_of("gloo"),
         process->rank ? COLLECTIVE_FINISHED : COLLECTIVE_STARTED, PATTERN_ALL, STACK,
         .sequence = event.step - process->rank, -1, -1, 64},
        STEPS};
    trace_writer_add(writer, &event);
}

static void add_ending(struct trace_writer *writer, struct process *process, enum trouble trouble)
{
    int64_t stop_ns = process->end_ns;
    process->end_ns += 60 * NS_PER_SECOND;
    struct event event = {
        .thread = (uint32_t)process->id.pid, text_of("main"), process->end_ns, STEPS + 1};
    if (trouble == RUN_HUNG) {
        process->stall = (struct stall){stop_ns, 10 * NS_PER_SECOND, event.step,
                                        STALL_TRAINS | STALL_IN_LOOP, event.thread};
        process->stall.activity = process->rank ? ACTIVITY_NONE : ACTIVITY_COLLECTIVE_WAIT;
        return add_snapshot(writer, process, event);
    }
    process->ended = process->facts.exited = true;
    process->exit_code = process->facts.exit_code = 1;
    process->ending = (struct ending){process->end_ns, .step = event.step, .place = "train.py:7",
                                      .exception = "RuntimeError: failed"};
    process->ending.failed_ns = process->rank ? stop_ns : process->end_ns;
    process->ending.lost_peer_ns = process->rank ? 0 : stop_ns + NS_PER_SECOND;
    add_snapshot(writer, process, event);
    event.kind = EVENT_OUT_OF_MEMORY;
    event.allocation = (struct allocation){.stack = STACK, .bytes = 1 << 21};
    if (trouble == RUN_OUT_OF_MEMORY && process->rank)
        trace_writer_add(writer, &event);
}

static void age(const char *directory, struct process *process)
{
    struct node_directory node;
    FUZZ_REQUIRE(node_directory_open(&node, directory, process->host, 0, &(struct error){""}) == 0);
    char *pattern = xasprintf("%s/%d-*" TRACE_SUFFIX, node.path, (int)process->id.pid);
    glob_t files;
    FUZZ_REQUIRE(glob(pattern, 0, NULL, &files) == 0);
    FUZZ_REQUIRE(rewrite_files(&node, (struct segment_list){files.gl_pathv, 1}, process,
                               AGED_STRIDE) == REWRITTEN);
    FUZZ_REQUIRE(renameat(node.fd, AGEING_FILE, AT_FDCWD, files.gl_pathv[0]) == 0);
    globfree(&files);
    free(pattern);
    node_directory_close(&node);
}

static void write_rank(struct source *cluster, int rank, enum trouble trouble,
                       const char *directory)
{
    struct process process = cluster->processes[rank];
    process.facts.rank = rank;
    struct trace_writer *writer =
        must_exist(trace_writer_open(directory, &process, &(struct error){""}));
    trace_writer_define(writer, &(struct frame){STACK, .line = 7, .function = text_of("train"),
                                                .file = text_of("train.py")});
    const struct selection everything = SELECT_EVERYTHING;
    struct cursor *cursor = cluster->read(cluster, &cluster->processes[rank], &everything);
    for (struct event event; cursor->next(cursor, &event);) {
        if (event.kind == EVENT_STEP && trouble >= RUN_OUT_OF_MEMORY)
            add_memory(writer, event);
        trace_writer_add(writer, &event);
    }
    cursor->close(cursor);
    if (trouble != RUN_AGED)
        add_ending(writer, &process, trouble);
    trace_writer_flush(writer);
    trace_writer_close(writer);
    if (trouble == RUN_AGED)
        age(directory, &process);
}

void troubled_run_write(enum trouble trouble, const char *directory)
{
    struct source *cluster =
        cluster_run(&(struct cluster){RANKS, RANKS, trouble == RUN_AGED ? AGED_STEPS : STEPS,
                                      NS_PER_SECOND, NS_PER_MS, 0.02, .extra_ns = slow_rank});
    for (int rank = 0; rank < RANKS; rank++)
        write_rank(cluster, rank, trouble, directory);
    source_close(cluster);
}
