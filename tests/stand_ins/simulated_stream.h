/*
 * Streams and events for the stand-ins of AscendCL and CUDA. A stream is a thread that works
 * through its queue behind the host. Its times are reckoned, not read, so a loaded machine changes
 * no length.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"

enum { GLOBAL_CAPTURE, THREAD_CAPTURE, RELAXED_CAPTURE };

/* Gets the time at which its stream reaches it, and gives that of its end. */
typedef int64_t (*task_function)(void *argument, int64_t reached_ns);

struct simulated_stream {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct task {
        task_function run;
        void *argument;
        int64_t queued_ns;
        struct task *next;
    } * first, *last;
    int id;
    _Atomic bool is_capturing, is_destroyed;
};

struct simulated_event {
    struct simulated_stream *stream;
    _Atomic int64_t passed_ns;
    _Atomic int pending;
};

/* What a test asks afterwards. */
static struct {
    _Atomic int synchronisations, live_events, most_events, queries_by_job, spoilt_captures;
} tally;

static _Atomic int open_captures, stream_count;
static _Atomic bool is_reset;
static __thread int capture_mode;
static __thread bool queues_work;

static void *run_stream(void *argument)
{
    struct simulated_stream *stream = argument;
    pthread_mutex_lock(&stream->lock);
    for (int64_t ns = 0;;) {
        while (!stream->first)
            pthread_cond_wait(&stream->changed, &stream->lock);
        struct task *task = stream->first;
        pthread_mutex_unlock(&stream->lock);
        ns = task->run(task->argument, MAX(ns, task->queued_ns));
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                        &(struct timespec){ns / NS_PER_SECOND, ns % NS_PER_SECOND}, NULL);
        pthread_mutex_lock(&stream->lock);
        stream->first = task->next;
        free(task);
        if (!stream->first)
            pthread_cond_broadcast(&stream->changed);
    }
    return NULL;
}

static struct simulated_stream *stream_create(void)
{
    struct simulated_stream *stream = malloc(sizeof *stream);
    *stream = (struct simulated_stream){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                                        .id = ++stream_count};
    pthread_create(&(pthread_t){0}, NULL, run_stream, stream);
    return stream;
}

/* A captured task would run at a replay, of which there is none here. */
static void stream_queue(struct simulated_stream *stream, task_function run, void *argument)
{
    queues_work = true;
    if (stream->is_capturing)
        return;
    struct task *task = malloc(sizeof *task);
    *task = (struct task){run, argument, clock_ns(CLOCK_MONOTONIC)};
    pthread_mutex_lock(&stream->lock);
    *(stream->first ? &stream->last->next : &stream->first) = task;
    stream->last = task;
    pthread_cond_broadcast(&stream->changed);
    pthread_mutex_unlock(&stream->lock);
}

static int stream_synchronise(struct simulated_stream *stream)
{
    tally.synchronisations++;
    pthread_mutex_lock(&stream->lock);
    while (stream->first)
        pthread_cond_wait(&stream->changed, &stream->lock);
    pthread_mutex_unlock(&stream->lock);
    return 0;
}

static int stream_capture(struct simulated_stream *stream, bool begins)
{
    stream->is_capturing = begins;
    open_captures += begins ? 1 : -1;
    return 0;
}

static int exchange_capture_mode(int *mode)
{
    int before = capture_mode;
    capture_mode = *mode;
    *mode = before;
    return 0;
}

static int64_t compute(void *ns, int64_t reached_ns)
{
    return reached_ns + (intptr_t)ns;
}

static int64_t pass_event(void *argument, int64_t reached_ns)
{
    struct simulated_event *event = argument;
    event->passed_ns = reached_ns;
    event->pending--;
    return reached_ns;
}

static int event_create(struct simulated_event **event)
{
    *event = calloc(1, sizeof **event);
    int live = ++tally.live_events;
    if (live > tally.most_events)
        tally.most_events = live;
    return 0;
}

/* A real runtime would read freed memory. */
static void check_alive(const struct simulated_event *event)
{
    if (is_reset || (event->stream && event->stream->is_destroyed))
        abort();
}

static int event_record(struct simulated_event *event, struct simulated_stream *stream)
{
    tally.spoilt_captures += stream->is_capturing;
    event->stream = stream;
    check_alive(event);
    event->pending++;
    stream_queue(stream, pass_event, event);
    return 0;
}

static bool event_has_passed(const struct simulated_event *event)
{
    check_alive(event);
    tally.queries_by_job += queues_work;
    tally.spoilt_captures += open_captures && capture_mode != RELAXED_CAPTURE;
    return !event->pending;
}

static bool event_elapsed(float *ms, const struct simulated_event *from,
                          const struct simulated_event *to)
{
    *ms = (float)((double)(to->passed_ns - from->passed_ns) / NS_PER_MS);
    return event_has_passed(from) && event_has_passed(to);
}

/* Its stream may yet reach it, so the memory stays. */
static int event_destroy(const struct simulated_event *event)
{
    check_alive(event);
    tally.live_events--;
    return 0;
}

/* These three are the stand-ins' own. */

void stand_in_queue(struct simulated_stream *stream, task_function run, void *argument)
{
    stream_queue(stream, run, argument);
}

void stand_in_compute(struct simulated_stream *stream, intptr_t ns)
{
    stream_queue(stream, compute, (void *)ns);
}

const void *stand_in_tally(void)
{
    return &tally;
}
