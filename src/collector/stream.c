#include "collector/stream.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "collector/control.h"
#include "collector/own_files.h"
#include "collector/python_reader.h"
#include "collector/stream_parts.h"

#define YOUTH_NS (2 * NS_PER_SECOND)

/* A process whose collector was killed goes on as its files describe it. */
static bool open_files(struct stream *stream, const char *run_directory, struct error *err)
{
    struct process *process = &stream->watched.process, earlier;
    struct ring_bookmark *bookmark = &stream->watched.ring->bookmark;
    struct segment_list files = {0};
    if (bookmark->begin_ns)
        files = own_files_find(run_directory, process);
    if (files.count && trace_read_process(files, &earlier, err) == 0)
        *process = earlier;
    stream->watched.writer =
        trace_writer_open_at(run_directory, process, own_files_next_segment(files), err);
    if (!stream->watched.writer) {
        stream->watched.ring->link.refusal = *err;
        stream->watched.ring->link.refused = true;
    } else if (bookmark->begin_ns) {
        stream_resume(stream, files);
    } else {
        bookmark->begin_ns = process->begin_ns;
    }
    own_files_free(files);
    return stream->watched.writer != NULL;
}

struct stream *stream_open(const char *run_directory, const struct process *process,
                           struct ring *ring, int memory_fd, struct error *err)
{
    struct stream *stream = xcalloc(1, sizeof *stream);
    stream->watched.process = *process;
    stream->drain.ring = stream->watched.ring = ring;
    stream->watched.memory_fd = memory_fd;
    stream->watched.now.time_ns = process->begin_ns;
    stream->watched.now.step = NO_STEP;
    if (process->facts.role != ROLE_LOADER_WORKER) {
        stream->watched.now.step = process->facts.first_step;
        stream->watched.process.step_source = STEPS_BY_TIME;
        stream->watched.process.provisional = true;
    }
    step_fold_init(&stream->fold, (uint32_t)process->id.pid, process->begin_ns);
    stalls_init(&stream->stalls, &stream->watched, &stream->fold);
    stream->memory.watched = &stream->watched;
    if (!open_files(stream, run_directory, err)) {
        watched_free(&stream->watched);
        ring_destroy(ring);
        free(stream);
        return NULL;
    }
    memory_sampler_init(&stream->memory.sampler, process->id.pid);
    scheduler_init(&stream->scheduler, &stream->watched);
    glances_init(&stream->glances, &stream->watched, &stream->fold);
    struct observer **next = stream->observers;
    *next++ = endings_init(&stream->endings, &stream->watched, &stream->fold);
    *next = control_open(&stream->watched, &stream->fold);
    return stream;
}

void stream_introduce(struct stream *stream, int memory_fd)
{
    struct watched *watched = &stream->watched;
    if (watched->memory_fd < 0) {
        watched->memory_fd = memory_fd;
        python_reader_free(watched);
    } else if (memory_fd >= 0) {
        close(memory_fd);
    }
    watched->ring->link.introduced = true;
}

struct observer *const *stream_observers(const struct stream *stream)
{
    return stream->observers;
}

struct process_id stream_process_id(const struct stream *stream)
{
    return stream->watched.process.id;
}

bool stream_may_have_ended(const struct stream *stream)
{
    return stream->endings.observer.fd < 0;
}

bool stream_needs_care(const struct stream *stream)
{
    const struct process *process = &stream->watched.process;
    return stream_is_in_detail(stream) || stream->watched.frames.symboliser ||
           (process->facts.role != ROLE_LOADER_WORKER &&
            process->end_ns - process->begin_ns < YOUTH_NS);
}

void stream_glance(struct stream *stream, int64_t now_ns)
{
    glances_take(&stream->glances, now_ns);
}

int64_t stream_trouble_ns(const struct stream *stream)
{
    const struct process *process = &stream->watched.process;
    return process->stall.since_ns ? process->snapshot_ns : 0;
}

static void take_counts(struct stream *stream)
{
    uint64_t lost = stream->drain.ring->lost_events;
    if (lost > stream->lost_in_ring && lost - stream->lost_in_ring < INT32_MAX) {
        stream->watched.process.lost_events += (int64_t)(lost - stream->lost_in_ring);
        stream->lost_in_ring = lost;
    }
    if (stream->drain.corrupt_chunks)
        process_note(&stream->watched.process, "Something in the job wrote over steptrace's "
                                               "buffers, and events were lost uncounted.");
}

/* A spawned worker makes tensors before it is known to be one. */
static void notice_role(struct stream *stream)
{
    if (stream->watched.process.facts.role != ROLE_LOADER_WORKER ||
        stream->watched.now.step == NO_STEP)
        return;
    stream->watched.now.step = NO_STEP;
    stream->watched.process.step_source = STEPS_UNKNOWN;
    stream->watched.process.provisional = false;
    trace_writer_restart_steps(stream->watched.writer, NO_STEP);
}

/* `coming` is 1 just before a record is taken, else 0. */
static void move_bookmark(struct stream *stream, uint32_t coming)
{
    struct ring_bookmark *bookmark = &stream->drain.ring->bookmark;
    bookmark->unwritten = trace_writer_unwritten(stream->watched.writer) + coming;
    bookmark->taken_ns = stream->watched.now.time_ns + coming;
    bookmark->step = stream->watched.now.step;
    bookmark->step_begin_ns = stream->fold.step.begin_ns;
    memcpy(bookmark->cost_ns, stream->cost_at_boundary, sizeof bookmark->cost_ns);
    bookmark->lost_in_gaps = stream->lost_in_gaps;
}

/* First, so that a record which kills this collector is not met by the next. */
static void mark_as_taken(struct stream *stream, const struct drained *record)
{
    struct ring *ring = stream->drain.ring;
    size_t index = (size_t)(record->data - (const uint8_t *)ring->chunks) / sizeof *ring->chunks;
    move_bookmark(stream, 1);
    ring->bookmark.is_written = false;
    ring->bookmark.places[index].read = stream->drain.read[index];
    atomic_signal_fence(memory_order_seq_cst);
    ring->bookmark.places[index].ticket = ring->chunks[index].ticket + 1;
}

size_t stream_drain(struct stream *stream, const struct timebase *timebase)
{
    stream->timebase = timebase;
    stream->drain.ring->link.heartbeat_ns = timebase->now.ns - timebase->epoch_offset_ns;
    ring_drain_start(&stream->drain, timebase->now.ticks);
    /* These change by orders alone. */
    struct host_options host = stream->watched.process.facts.host;
    if (ring_drain_facts(&stream->drain, &stream->watched.process.facts))
        notice_role(stream);
    stream->watched.process.facts.host = host;
    scheduler_read(&stream->scheduler, step_fold_thread(&stream->fold), timebase->now.ns);
    size_t size = 0;
    for (struct drained record; ring_drain_next(&stream->drain, &record);
         size += record.head.size) {
        mark_as_taken(stream, &record);
        stream_take_record(stream, &record);
    }
    ring_drain_finish(&stream->drain);
    stream_write_posted(stream, timebase->now.ns);
    take_counts(stream);
    /* This must not overtake a record that is stamped and not yet committed. */
    stream_advance_time(stream, timebase->now.ns - 100 * NS_PER_MS);
    if (stream->watched.now.step == NO_STEP &&
        stream->watched.now.time_ns - stream->settled_ns >= TIME_SLICE_NS)
        stream_settle_threads(stream);
    stream_memory_sample(&stream->memory, timebase->now.ns, size ? SAMPLE_ACTIVE : SAMPLE_IF_STALE);
    stalls_check(&stream->stalls, timebase->now.ns);
    stream->watched.process.end_ns = timebase->now.ns;
    move_bookmark(stream, 0);
    return size;
}

void stream_flush(struct stream *stream, struct error *failure)
{
    trace_writer_flush(stream->watched.writer);
    move_bookmark(stream, 0);
    stream->drain.ring->bookmark.is_written = true;
    stream->drain.ring->bookmark.lost_written = stream->lost_in_ring;
    if (trace_writer_failure(stream->watched.writer))
        *failure = *trace_writer_failure(stream->watched.writer);
}

void stream_warn(struct stream *stream, const struct error *warning)
{
    stream->drain.ring->link.warning = *warning;
    stream->drain.ring->link.has_warning = true;
}

static void record_end(struct stream *stream)
{
    int64_t last_ns = stream->watched.now.time_ns;
    stream_advance_time(stream, stream->watched.process.end_ns);
    endings_finish(&stream->endings);
    stalls_end(&stream->stalls);
    if (stream->lost_in_ring > stream->lost_in_gaps) {
        stream->watched.now.gap = (struct gap){
            last_ns, (int64_t)(stream->lost_in_ring - stream->lost_in_gaps), PRIORITY_VITAL};
        stream_emit(stream, EVENT_GAP);
    }
    stream->lost_in_step |= stream->lost_in_ring != stream->lost_at_boundary;
    if (stream->watched.now.step != NO_STEP) {
        stream_end_step(stream, NO_STEP,
                        stream->watched.process.step_source == STEPS_BY_TIME ? 0 : STEP_UNFINISHED,
                        false);
    } else {
        stream_settle_threads(stream);
        stream_memory_end_step(&stream->memory, FOLD_ALL_STEPS);
    }
    if (!stream->watched.process.facts.exited && memory_sampler_saw_kill(&stream->memory.sampler))
        stream->watched.process.killed_at_bytes = MAX(stream->memory.sampler.values[MEMORY_RSS], 1);
    stream->watched.process.ended = true;
    stream->watched.process.provisional = false;
}

void stream_close(struct stream *stream, const struct timebase *timebase, bool ended,
                  struct error *failure)
{
    for (struct observer **at = stream->observers; *at; at++)
        (*at)->close(*at, timebase->now.ns);
    stream_drain(stream, timebase);
    if (ended)
        record_end(stream);
    stream_flush(stream, failure);
    stream->drain.ring->link.finished = ended;
    stalls_free(&stream->stalls);
    python_reader_free(&stream->watched);
    watched_free(&stream->watched);
    stream_collectives_free(&stream->collectives);
    span_matcher_free(&stream->spans);
    scheduler_free(&stream->scheduler);
    stream_memory_free(&stream->memory);
    ring_destroy(stream->drain.ring);
    free(stream);
}
