/* A source that tests fill by hand. It has one attempt, which begins at time 0. */
#pragma once

#include "model/source.h"

struct memory_source {
    struct source source; /* source_close() frees everything */
    struct attempt attempt;
    struct memory_stream *streams; /* one for each process */
    size_t process_capacity, stream_capacity;

    /* Stamped on the events that the helpers below add. */
    uint32_t thread;
    int64_t step;
};

struct memory_source *memory_source_new(void);
/*
 * Later events go to this process, on its main thread. A rank starts in step 1, any other in
 * NO_STEP. The result is valid until the next process is added.
 */
struct process *memory_source_process(struct memory_source *memory, enum role role, int64_t rank,
                                      int64_t pid);

/* Texts are not copied. Results are valid until the next event is added, and may be changed. */
struct event *memory_source_add(struct memory_source *memory, enum event_kind kind,
                                int64_t time_ns);
/* Fills in the span's slot, time and step, and gives the slot. */
uint32_t memory_source_begin(struct memory_source *memory, int64_t time_ns, struct span span);
struct event *memory_source_end(struct memory_source *memory, int64_t time_ns, uint32_t slot);
/* A span with nothing inside. Gives its end. */
struct event *memory_source_span(struct memory_source *memory, int64_t begin_ns, int64_t end_ns,
                                 struct span span);
/* Ends the current step and goes on to the next. */
struct event *memory_source_step(struct memory_source *memory, int64_t begin_ns, int64_t end_ns);

/* Sorts the process's events by time, stably, and gives each the step that it then lies in. */
void memory_source_sort(struct memory_source *memory, size_t process);

static inline struct span span_named(enum span_kind kind, const char *name)
{
    return (struct span){.kind = kind, .name = text_of(name)};
}
