/* What the files that make up a stream share. Others use stream.h. */
#pragma once

#include "collector/endings.h"
#include "collector/glances.h"
#include "collector/scheduler.h"
#include "collector/span_matcher.h"
#include "collector/stalls.h"
#include "collector/stream.h"
#include "collector/stream_collectives.h"
#include "collector/stream_memory.h"
#include "model/step_fold.h"
#include "trace/reader.h"
#include "trace/writer.h"

#define TIME_SLICE_NS NS_PER_SECOND

struct stream {
    struct watched watched;
    struct observer *observers[8];
    struct ring_drain drain;
    const struct timebase *timebase; /* during a drain */
    struct span_matcher spans;
    struct step_fold fold;
    struct stream_memory memory;
    struct stream_collectives collectives;
    struct scheduler scheduler;
    struct glances glances;
    struct stalls stalls;
    struct endings endings;
    int64_t settled_ns;
    bool has_inherited_spans; /* in `fold`, from a killed collector */
    bool detail_wanted, detail_is_told, lost_in_step;
    uint32_t detail_flags; /* of the open step */
    uint64_t cost_at_boundary[COST_COUNT];
    uint64_t lost_at_boundary, lost_in_gaps, lost_in_ring, corrupt_chunks;
};

static inline void stream_emit(struct stream *stream, enum event_kind kind)
{
    stream->watched.now.kind = kind;
    trace_writer_add(stream->watched.writer, &stream->watched.now);
}

static inline void stream_count_unusable(struct stream *stream)
{
    stream->watched.process.lost_events++;
    stream->lost_in_step = true;
}

/* stream_steps.c */
bool stream_is_in_detail(const struct stream *stream);
void stream_settle_threads(struct stream *stream);
void stream_end_step(struct stream *stream, int64_t next, uint32_t flags, bool afresh);
void stream_advance_time(struct stream *stream, int64_t ns);
void stream_take_step(struct stream *stream, const struct drained *record);

/* stream_spans.c */
void stream_take_named(struct stream *stream, const struct drained *record);
void stream_take_gap(struct stream *stream, const struct drained *record);
void stream_take_operator_end(struct stream *stream, const struct drained *record);

/* stream_resume.c. `files` are those that a killed collector wrote. */
void stream_resume(struct stream *stream, struct segment_list files);
/* Before each record, while there are any. */
void stream_leave_inherited_spans(struct stream *stream, const struct drained *record);

/* stream_records.c */
void stream_write_posted(struct stream *stream, int64_t until_ns);
void stream_take_record(struct stream *stream, const struct drained *record);
