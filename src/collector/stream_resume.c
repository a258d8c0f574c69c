/*
 * Takes over from a collector that was killed. The process's files say what it had written, and
 * the ring's bookmark what it had taken. The difference is the gap.
 */
#include "analysis/ledger.h"
#include "base/clock.h"
#include "collector/stream_parts.h"

/* Brings what watches steps and stalls to where it stood, without writing anything. */
static void replay(struct stream *stream, const struct event *event)
{
    struct event *now = &stream->watched.now;
    const struct span *span = &event->span;
    now->time_ns = event->time_ns;
    now->thread = event->thread;
    if (event->kind == EVENT_STEP) {
        step_fold_close(&stream->fold, event->time_ns, 0, false);
        stream->fold.counting_thread = event->summary.thread ?: stream->fold.counting_thread;
        stream->detail_is_told = event->summary.source > STEPS_BY_TIME;
        now->step = event->summary.next;
        if (stream->detail_is_told)
            stalls_take_step(&stream->stalls, false);
    } else if (event->kind == EVENT_COLLECTIVE) {
        stalls_take_call(&stream->stalls, &event->collective);
    } else if (event->kind == EVENT_SPAN_BEGIN && span->kind >= SPAN_PHASE) {
        step_fold_span(&stream->fold, event);
        if (span->kind == SPAN_PHASE)
            stalls_take_phase(&stream->stalls, span);
    } else if (event->kind == EVENT_SPAN_END && !(span->flags & SPAN_STILL_OPEN) &&
               span->kind >= SPAN_PHASE) {
        step_fold_span(&stream->fold, event);
    }
}

static void read_back(struct stream *stream, struct segment_list files, struct ledger *ledger)
{
    const struct process *process = &stream->watched.process;
    /* Sites are written anew as each file's first step ends. Of older files, only stacks count. */
    size_t old_count = files.count - MIN(files.count, 2);
    const struct selection nothing = {.from_ns = INT64_MAX, .to_ns = INT64_MAX};
    const struct selection everything = SELECT_EVERYTHING;
    struct notes ignored = {0};
    struct cursor *cursors[] = {
        trace_reader_open((struct segment_list){files.paths, old_count}, process, &nothing,
                          &ignored),
        trace_reader_open((struct segment_list){files.paths + old_count, files.count - old_count},
                          process, &everything, &ignored),
    };
    for (size_t i = 0; i < COUNT_OF(cursors); i++) {
        for (struct event event; cursors[i]->next(cursors[i], &event);) {
            ledger_take(ledger, &event);
            if (i > 0)
                replay(stream, &event);
        }
        cursors[i]->close(cursors[i]);
    }
    notes_free(&ignored);
}

/* Which block was whose is not in the files, so their frees would never be seen. */
static void forget_memory(struct watched *watched, const struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->site_count; i++)
        watched_write(watched, &(struct event){EVENT_SITE, .site = {ledger->sites[i].id}});
    for (size_t i = 0; i < ledger->pool_count; i++) {
        struct pool_totals empty = {ledger->pools[i].id, .reserved_bytes = -1};
        watched_write(watched, &(struct event){EVENT_POOL, .pool = empty});
        watched->process.forgotten_blocks =
            saturating_add(watched->process.forgotten_blocks, ledger->pools[i].live_blocks);
    }
    if (ledger->pool_count)
        process_note(&watched->process,
                     "Memory figures start again from zero where that collector took over: they "
                     "leave out the blocks that were allocated before.");
}

/* The steps that ended in the gap become one summary, so that the count stays right. */
static void close_gap(struct stream *stream, const struct ring_bookmark *bookmark, int64_t now_ns)
{
    struct event *now = &stream->watched.now;
    int64_t begin_ns = now->time_ns;
    /* It may have been killed just as a write returned. */
    int64_t count =
        begin_ns < bookmark->taken_ns ? (int64_t)MIN(bookmark->unwritten, INT32_MAX) : 0;
    bool has_steps = now->step != NO_STEP && step_is_plausible(bookmark->step) &&
                     bookmark->step > now->step && bookmark->step_begin_ns <= now_ns;
    if (has_steps)
        now->time_ns = MAX(now->time_ns, bookmark->step_begin_ns);
    stream->watched.process.lost_events += count;
    stream->lost_in_step = true;
    if (has_steps) {
        stream->fold.step.count = MIN(bookmark->step - now->step, INT32_MAX);
        now->summary = step_fold_close(&stream->fold, now->time_ns, STEP_LOST_EVENTS, false);
        now->summary.next = bookmark->step;
        now->summary.source = stream->watched.process.step_source;
        now->step = bookmark->step - 1;
        stream_emit(stream, EVENT_STEP);
        now->step = bookmark->step;
    }
    now->time_ns = MAX(now->time_ns, MIN(bookmark->taken_ns, now_ns));
    now->gap = (struct gap){begin_ns, count, PRIORITY_VITAL};
    if (count)
        stream_emit(stream, EVENT_GAP);
}

static void skip_what_was_taken(struct stream *stream, const struct ring_bookmark *bookmark)
{
    const struct ring *ring = stream->watched.ring;
    for (size_t i = 0; i < RING_CHUNKS; i++) {
        struct chunk_place place = bookmark->places[i];
        /* A chunk that was freed and taken again is empty until it has its new ticket. */
        if (place.ticket && place.read % 8 == 0 && ring->chunks[i].used >= place.read &&
            ring->chunks[i].ticket + 1 == place.ticket)
            stream->drain.read[i] = place.read;
    }
    stream->lost_in_ring = stream->lost_at_boundary =
        MIN(bookmark->lost_written, ring->lost_events);
    stream->lost_in_gaps = bookmark->lost_in_gaps;
    memcpy(stream->cost_at_boundary, bookmark->cost_ns, sizeof bookmark->cost_ns);
}

/* A rank that hangs is still where the files leave it, unless records came after them. */
static void keep_standing(struct stream *stream, struct stall stall, bool is_current)
{
    struct step_fold *fold = &stream->fold;
    if (!is_current) {
        fold->open_count = 0;
        last_calls_free(&stream->stalls.calls);
    }
    /* No end will name them. */
    for (size_t i = 0; i < fold->open_count; i++)
        fold->open[i].slot = NO_SLOT;
    stream->has_inherited_spans = fold->open_count > 0;
    stalls_inherit(&stream->stalls, is_current ? stall : (struct stall){0});
}

void stream_leave_inherited_spans(struct stream *stream, const struct drained *record)
{
    struct step_fold *fold = &stream->fold;
    bool has_moved = record->head.type == RECORD_STEP;
    for (size_t i = 0; i < fold->open_count; i++)
        has_moved |= fold->open[i].slot == NO_SLOT && fold->open[i].thread == record->thread;
    if (!has_moved)
        return;
    step_fold_span(fold, &(struct event){EVENT_SPAN_END, .time_ns = stream->watched.now.time_ns,
                                         .span.slot = NO_SLOT});
    stream->has_inherited_spans = false;
}

void stream_resume(struct stream *stream, struct segment_list files)
{
    struct watched *watched = &stream->watched;
    struct process *process = &watched->process;
    const struct ring_bookmark bookmark = watched->ring->bookmark;
    struct stall stall = process->stall;
    struct ledger ledger = {0};
    read_back(stream, files, &ledger);
    frames_restore(&watched->frames, &ledger.stacks);

    watched->now.time_ns = process->end_ns;
    watched->now.thread = (uint32_t)process->id.pid;
    watched->now.thread_name = text_of("");
    keep_standing(stream, stall, bookmark.is_written || bookmark.taken_ns <= process->end_ns);
    process_note(process, "The collector was killed, and another took over.");
    forget_memory(watched, &ledger);
    ledger_free(&ledger);
    close_gap(stream, &bookmark, clock_ns(CLOCK_REALTIME));
    skip_what_was_taken(stream, &bookmark);
}
