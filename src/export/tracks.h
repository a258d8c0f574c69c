/*
 * Numbers and names the tracks of one process after another, and finds each slice a track on which
 * it fits. The sink hears of a track when it is first used. Zeroed but for `sink` is empty.
 */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "export/sink.h"
#include "model/process.h"

/* Tracks side by side, each with one slice at a time. */
struct lanes {
    struct lane {
        uint32_t id;
        int64_t free_ns;
    } * items;
    size_t count, capacity;
};

struct thread_tracks {
    uint32_t id, order; /* 0 until it is used */
    int64_t next_begin_ns, latest_ns;
    struct lanes extra;
    struct lane samples;
};

struct tracks {
    struct sink *sink;
    struct map taken; /* the system's ids that are in the file already */
    uint32_t low_id, invented_count, process_count, thread_count;
    struct buffer name;

    const struct process *process;
    const struct process *owner; /* whose group shows it: its rank, or itself */
    uint32_t pid;                /* of that group; 0 until it is used */
    struct lanes steps, rivals, calls;
    struct map stream_index;
    struct lanes *streams;
    size_t stream_capacity;
    struct map thread_index;
    struct thread_tracks *threads;
    size_t thread_capacity;
    struct thread_tracks *latest; /* NULL, or that of `latest_thread` */
    uint32_t latest_thread;
};

void tracks_begin_process(struct tracks *tracks, const struct process *process);
void tracks_end_process(struct tracks *tracks);
void tracks_free(struct tracks *tracks);

/* From the start of the attempt, with room to move even a damaged time by some nanoseconds. */
static inline int64_t shown_time(int64_t origin_ns, int64_t time_ns)
{
    if (time_ns <= origin_ns)
        return 0;
    return (int64_t)MIN((uint64_t)time_ns - (uint64_t)origin_ns, UINT64_C(1) << 62);
}

/*
 * The times to show for a thread's begins and ends, asked in the order in which they happened.
 * Viewers order by time alone, so a tie could swap parent and child: begins move 1 ns apart.
 */
int64_t tracks_begin_time(struct tracks *tracks, uint32_t thread, int64_t time_ns);
int64_t tracks_end_time(struct tracks *tracks, uint32_t thread, int64_t time_ns);

/* Each sets the slice's `pid` and `track`. `event` names the thread. */
void tracks_place_on_thread(struct tracks *tracks, const struct event *event, struct slice *slice);
void tracks_place_beside_thread(struct tracks *tracks, const struct event *event,
                                struct slice *slice);
/* For a slice that is heard of only at its end: on the thread if it is sure to nest there. */
void tracks_place_late(struct tracks *tracks, const struct event *event, struct slice *slice);
void tracks_place_sample(struct tracks *tracks, const struct event *event, struct slice *slice);
void tracks_place_step(struct tracks *tracks, struct slice *slice);
void tracks_place_rival(struct tracks *tracks, struct slice *slice);
void tracks_place_call(struct tracks *tracks, struct slice *slice);
void tracks_place_on_stream(struct tracks *tracks, struct device device, uint32_t stream,
                            struct slice *slice);
/* Sets the point's `pid`, `track` and `name`. `*track` is the counter's, and 0 at first. */
void tracks_place_point(struct tracks *tracks, const char *name, uint32_t *track,
                        struct point *point);
