#include "memory_source.h"

#include <stdlib.h>

#include "base/map.h"

struct memory_stream {
    struct event *events;
    size_t count, capacity;
    struct map open; /* slot to the index of its begin */
};

struct memory_cursor {
    struct cursor cursor;
    const struct memory_stream *stream;
    size_t at;
};

static bool next_event(struct cursor *cursor, struct event *event)
{
    struct memory_cursor *self = (struct memory_cursor *)cursor;
    if (self->at == self->stream->count)
        return false;
    *event = self->stream->events[self->at++];
    return true;
}

static void close_cursor(struct cursor *cursor)
{
    free(cursor);
}

static struct cursor *read_process(struct source *source, const struct process *process,
                                   const struct selection *wanted)
{
    (void)wanted;
    struct memory_cursor *self = xcalloc(1, sizeof *self);
    self->cursor = (struct cursor){next_event, close_cursor};
    self->stream = &((struct memory_source *)source)->streams[process - source->processes];
    return &self->cursor;
}

static void close_source(struct source *source)
{
    struct memory_source *memory = (struct memory_source *)source;
    for (size_t i = 0; i < source->process_count; i++) {
        free(memory->streams[i].events);
        map_free(&memory->streams[i].open);
    }
    free(memory->streams);
    free(source->processes);
    notes_free(&source->notes);
    free(memory);
}

struct memory_source *memory_source_new(void)
{
    struct memory_source *memory = xcalloc(1, sizeof *memory);
    memory->attempt.ended = true;
    memory->source = (struct source){
        .attempts = &memory->attempt,
        .attempt_count = 1,
        .read = read_process,
        .close = close_source,
    };
    return memory;
}

struct process *memory_source_process(struct memory_source *memory, enum role role, int64_t rank,
                                      int64_t pid)
{
    struct source *source = &memory->source;
    ARRAY_RESERVE(source->processes, memory->process_capacity, source->process_count + 1);
    ARRAY_RESERVE(memory->streams, memory->stream_capacity, source->process_count + 1);
    struct process *process = &source->processes[source->process_count++];
    process_init(process);
    process->facts.role = process->role = role;
    process->facts.rank = process->rank = rank;
    process->id.pid = pid;
    STRING_COPY(process->host, "node");
    memory->thread = (uint32_t)pid;
    memory->step = role == ROLE_RANK ? 1 : NO_STEP;
    return process;
}

static struct memory_stream *current_stream(const struct memory_source *memory)
{
    return &memory->streams[memory->source.process_count - 1];
}

struct event *memory_source_add(struct memory_source *memory, enum event_kind kind, int64_t time_ns)
{
    struct memory_stream *stream = current_stream(memory);
    ARRAY_RESERVE(stream->events, stream->capacity, stream->count + 1);
    struct event *event = &stream->events[stream->count++];
    event->kind = kind;
    event->thread = memory->thread;
    event->time_ns = time_ns;
    event->step = memory->step;
    memory->attempt.end_ns = MAX(memory->attempt.end_ns, time_ns);
    return event;
}

uint32_t memory_source_begin(struct memory_source *memory, int64_t time_ns, struct span span)
{
    struct memory_stream *stream = current_stream(memory);
    span.slot = 0;
    while (map_find(&stream->open, span.slot))
        span.slot++;
    span.begin_ns = time_ns;
    span.begin_step = memory->step;
    *map_at(&stream->open, span.slot) = stream->count;
    memory_source_add(memory, EVENT_SPAN_BEGIN, time_ns)->span = span;
    return span.slot;
}

struct event *memory_source_end(struct memory_source *memory, int64_t time_ns, uint32_t slot)
{
    struct memory_stream *stream = current_stream(memory);
    struct event begin = stream->events[*map_find(&stream->open, slot)];
    map_remove(&stream->open, slot);
    struct event *end = memory_source_add(memory, EVENT_SPAN_END, time_ns);
    end->thread = begin.thread;
    end->span = begin.span;
    return end;
}

struct event *memory_source_span(struct memory_source *memory, int64_t begin_ns, int64_t end_ns,
                                 struct span span)
{
    return memory_source_end(memory, end_ns, memory_source_begin(memory, begin_ns, span));
}

struct event *memory_source_step(struct memory_source *memory, int64_t begin_ns, int64_t end_ns)
{
    struct event *event = memory_source_add(memory, EVENT_STEP, end_ns);
    memory->step = memory->step == NO_STEP ? 1 : memory->step + 1;
    event->summary = (struct step){
        .count = 1,
        .begin_ns = begin_ns,
        .next = memory->step,
        .source = STEPS_BY_OPTIMIZER,
        .phase_ns[PHASE_NONE] = end_ns - begin_ns,
    };
    return event;
}

static int by_time(const void *left, const void *right)
{
    const struct event *a = left, *b = right;
    return a->time_ns != b->time_ns ? (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns)
                                    : (int)(a->late_ns - b->late_ns);
}

void memory_source_sort(struct memory_source *memory, size_t process)
{
    struct memory_stream *stream = &memory->streams[process];
    /* No reader looks at `late_ns`, which breaks ties meanwhile. */
    for (size_t i = 0; i < stream->count; i++)
        stream->events[i].late_ns = (int64_t)i;
    qsort(stream->events, stream->count, sizeof *stream->events, by_time);
    int64_t step = stream->events->step;
    for (struct event *event = stream->events; event < stream->events + stream->count; event++) {
        event->late_ns = 0;
        event->step = event->kind == EVENT_STEP ? event->step : step;
        step = event->kind == EVENT_STEP ? event->summary.next : step;
    }
}
