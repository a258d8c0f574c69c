/* Moves a stream through time, and ends its steps. */
#include "base/number_list.h"
#include "collector/stream_parts.h"

bool stream_is_in_detail(const struct stream *stream)
{
    const struct process_facts *facts = &stream->watched.process.facts;
    return stream->detail_is_told ? stream->detail_wanted && facts->can_record_operators
                                  : facts->detailed_from_start;
}

void stream_settle_threads(struct stream *stream)
{
    stream->fold.step.thread = step_fold_thread(&stream->fold);
    scheduler_settle(&stream->scheduler, stream->timebase, &stream->fold.step);
    stream->settled_ns = stream->watched.now.time_ns;
}

/* Takes the process's totals so far. */
static void take_costs(struct stream *stream, const uint64_t total_ns[COST_COUNT])
{
    for (size_t i = 0; i < COST_COUNT; i++) {
        uint64_t ns = total_ns[i] - stream->cost_at_boundary[i];
        if (ns < (uint64_t)NUMBER_MAX) {
            stream->fold.step.cost_ns[i] = (int64_t)ns;
            stream->cost_at_boundary[i] = total_ns[i];
        }
    }
}

void stream_end_step(struct stream *stream, int64_t next, uint32_t flags, bool afresh)
{
    stream_settle_threads(stream);
    stream_memory_end_step(&stream->memory, afresh ? FOLD_ALL_STEPS : FOLD_THIS_STEP);
    flags |= stream->detail_flags;
    stream->detail_flags = 0;
    if (stream_is_in_detail(stream) && !(flags & STEP_PARTLY_DETAILED))
        flags |= STEP_DETAILED;
    /* No record of the job's ends this step. */
    if (stream->watched.process.step_source == STEPS_BY_TIME || flags & STEP_UNFINISHED) {
        const struct control_words *words = &stream->watched.ring->control;
        take_costs(stream, (uint64_t[]){words->cost_ns[COST_ALWAYS], words->cost_ns[COST_DETAIL]});
    }
    if (stream->lost_in_step)
        flags |= STEP_LOST_EVENTS;
    stream->lost_in_step = false;
    struct event *event = &stream->watched.now;
    event->summary = step_fold_close(&stream->fold, event->time_ns, flags, afresh);
    event->summary.next = next;
    event->summary.source = stream->watched.process.step_source;
    stream_emit(stream, EVENT_STEP);
    event->step = next;
}

/* Times never run backwards, though a record that was committed late may then move a little. */
void stream_advance_time(struct stream *stream, int64_t ns)
{
    while (UNLIKELY(stream->watched.process.step_source == STEPS_BY_TIME) &&
           ns >= stream->fold.step.begin_ns + TIME_SLICE_NS) {
        stream->watched.now.time_ns = stream->fold.step.begin_ns + TIME_SLICE_NS;
        stream_end_step(stream, stream->watched.now.step + 1, 0, false);
    }
    stream->watched.now.time_ns = MAX(stream->watched.now.time_ns, ns);
}

void stream_take_step(struct stream *stream, const struct drained *record)
{
    struct record_step step;
    if (record->head.size < sizeof step)
        return stream_count_unusable(stream);
    memcpy(&step, record->data, sizeof step);
    if (!step_is_plausible(step.ended) || !step_is_plausible(step.next) ||
        record->head.value <= STEPS_BY_TIME || record->head.value >= STEP_SOURCE_COUNT)
        return stream_count_unusable(stream);
    bool afresh = record->head.small & BOUNDARY_RESTARTS;
    stream->fold.counting_thread = record->thread;
    stream->watched.process.step_source = record->head.value;
    stream->watched.process.provisional = (record->head.small & BOUNDARY_PROVISIONAL) != 0;
    stream->lost_in_step |= step.lost_events != stream->lost_at_boundary;
    stream->lost_at_boundary = step.lost_events;
    /* Steps whose ends were lost are summed up with this one. */
    if (stream->lost_in_step && stream->watched.process.numbering && !afresh &&
        stream->watched.now.step != NO_STEP && step.ended > stream->watched.now.step)
        stream->fold.step.count = MIN(step.ended - stream->watched.now.step + 1, INT32_MAX);
    if (afresh)
        trace_writer_restart_steps(stream->watched.writer, step.ended);
    stream->watched.now.step = step.ended;
    take_costs(stream, step.cost_ns);
    stream_end_step(stream, step.next, 0, afresh);
    stream_memory_review_folding(&stream->memory);
    stalls_take_step(&stream->stalls, afresh);
    endings_take_work(&stream->endings);
    stream->detail_is_told = true;
    stream->detail_wanted = record->head.small & BOUNDARY_NEXT_DETAILED;
    if (record->head.small & BOUNDARY_NEXT_FOLLOWS_ANOMALY)
        stream->detail_flags |= STEP_FOLLOWS_ANOMALY;
}
