/* What all parts of the collector share about one process. */
#pragma once

#include "collector/frames.h"

struct watched {
    struct process process;
    struct ring *ring;
    int memory_fd; /* its /proc/self/mem, which it opened for us; or -1 */
    struct trace_writer *writer;
    struct frames frames;
    struct event now; /* the time, thread and step that the stream has reached */
    struct python_reader *python;
    struct device device; /* the CPU until it uses another */

    struct event *posted; /* in time order */
    size_t posted_count, posted_capacity;
    char **kept_texts;
    size_t kept_count, kept_capacity;
};

/* Writes the event with the time, thread and step of `now`. Stacks are those of `frames`. */
void watched_write(struct watched *watched, const struct event *event);
/* The same with the event's own thread. */
void watched_write_for_thread(struct watched *watched, const struct event *event);
/*
 * For what the collector saw itself. The event keeps its time and thread, and is written among
 * the job's records, in the step of that time. Its texts must last: see watched_keep().
 */
void watched_post(struct watched *watched, const struct event *event);
/* A copy that lasts until all posted events have been written. */
struct text watched_keep(struct watched *watched, struct text text);
void watched_forget_posted(struct watched *watched, size_t count);
/* Frees all but the ring and `python`. */
void watched_free(struct watched *watched);

/* For a number from the job's table, which may be anything. */
static inline uint32_t watched_job_stack(struct watched *watched, uint64_t stack)
{
    if (stack >= RING_STACKS)
        return NO_STACK;
    if (LIKELY(stack < watched->frames.job_capacity && watched->frames.of_job[stack]))
        return watched->frames.of_job[stack];
    return frames_adopt(&watched->frames, &watched->ring->stacks, (uint32_t)stack,
                        watched->process.id.pid);
}
