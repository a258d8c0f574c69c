#include "export/tracks.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Linux gives out no larger pid or tid. */
#define LAST_SYSTEM_ID (1 << 22)

static uint32_t invent_id(struct tracks *tracks)
{
    return LAST_SYSTEM_ID + ++tracks->invented_count;
}

/* Hosts share pids and exec keeps one, but viewers merge whatever has the same number. */
static uint32_t claim_id(struct tracks *tracks, int64_t id)
{
    if (id <= 0 || id > LAST_SYSTEM_ID || map_find(&tracks->taken, (uint64_t)id))
        return invent_id(tracks);
    map_at(&tracks->taken, (uint64_t)id);
    return (uint32_t)id;
}

/* Perfetto sorts threads by number, and steps belong near the top. */
static uint32_t claim_low_id(struct tracks *tracks)
{
    do
        tracks->low_id++;
    while (map_find(&tracks->taken, tracks->low_id));
    return claim_id(tracks, tracks->low_id);
}

static bool serves_a_rank(const struct process *process)
{
    return process->role != ROLE_RANK && process->rank >= 0;
}

static void describe_process(const struct process *process, struct buffer *out)
{
    if (process->role == ROLE_MACHINE) {
        buffer_printf(out, "machine (%s)", process->host);
        return;
    }
    if (process->role == ROLE_RANK) {
        buffer_printf(out, "rank %" PRId64, process->rank);
    } else if (process->role == ROLE_LOADER_WORKER) {
        buffer_add_string(out, "loader worker");
        if (process->facts.worker >= 0)
            buffer_printf(out, " %" PRId64, process->facts.worker);
    } else {
        buffer_add_string(out, *process->title ? process->title : "helper");
    }
    buffer_add_string(out, " (");
    if (*process->host && !serves_a_rank(process))
        buffer_printf(out, "%s, ", process->host);
    buffer_printf(out, "pid %" PRId64 ")", process->id.pid);
}

static void announce_process(struct tracks *tracks)
{
    tracks->owner = tracks->process;
    tracks->pid = claim_id(tracks, tracks->process->id.pid);
    tracks->name.size = 0;
    describe_process(tracks->process, &tracks->name);
    tracks->sink->process(tracks->sink, tracks->pid, tracks->process_count++,
                          buffer_text(&tracks->name));
}

static ALWAYS_INLINE uint32_t use_process(struct tracks *tracks)
{
    if (UNLIKELY(!tracks->pid))
        announce_process(tracks);
    return tracks->pid;
}

void tracks_begin_process(struct tracks *tracks, const struct process *process)
{
    tracks->process = process;
    /* Perfetto sorts processes by their size, so only a rank's own threads stay next to it. */
    if (!serves_a_rank(process) || !tracks->owner || tracks->owner->rank != process->rank)
        tracks->pid = 0;
    /* A rank with nothing to show is worth seeing; the workers of other epochs are not. */
    if (process->role == ROLE_RANK)
        use_process(tracks);
}

void tracks_end_process(struct tracks *tracks)
{
    for (size_t i = 0; i < tracks->thread_index.count; i++)
        free(tracks->threads[i].extra.items);
    map_free(&tracks->thread_index);
    tracks->latest = NULL;
    for (size_t i = 0; i < tracks->stream_index.count; i++)
        free(tracks->streams[i].items);
    map_free(&tracks->stream_index);
    tracks->steps.count = tracks->rivals.count = tracks->calls.count = 0;
}

void tracks_free(struct tracks *tracks)
{
    map_free(&tracks->taken);
    buffer_free(&tracks->name);
    free(tracks->steps.items);
    free(tracks->rivals.items);
    free(tracks->calls.items);
    free(tracks->threads);
    free(tracks->streams);
}

static struct thread_tracks *turn_to_thread(struct tracks *tracks, uint32_t thread)
{
    uint64_t *number = map_at(&tracks->thread_index, thread);
    if (!*number) {
        *number = tracks->thread_index.count;
        ARRAY_RESERVE(tracks->threads, tracks->thread_capacity, *number);
        tracks->threads[*number - 1] = (struct thread_tracks){0};
    }
    tracks->latest_thread = thread;
    return tracks->latest = &tracks->threads[*number - 1];
}

static ALWAYS_INLINE struct thread_tracks *find_thread(struct tracks *tracks, uint32_t thread)
{
    return LIKELY(tracks->latest && tracks->latest_thread == thread)
               ? tracks->latest
               : turn_to_thread(tracks, thread);
}

int64_t tracks_begin_time(struct tracks *tracks, uint32_t thread, int64_t time_ns)
{
    struct thread_tracks *times = find_thread(tracks, thread);
    times->latest_ns = MAX(time_ns, MAX(times->latest_ns, times->next_begin_ns));
    times->next_begin_ns = times->latest_ns + 1;
    return times->latest_ns;
}

int64_t tracks_end_time(struct tracks *tracks, uint32_t thread, int64_t time_ns)
{
    struct thread_tracks *times = find_thread(tracks, thread);
    times->latest_ns = MAX(time_ns, times->latest_ns);
    return times->latest_ns;
}

static void describe_thread(const struct tracks *tracks, const struct event *event, uint32_t id,
                            struct buffer *out)
{
    if (tracks->process != tracks->owner) {
        describe_process(tracks->process, out);
        if (event->thread == tracks->process->id.pid)
            return;
        buffer_add_string(out, " / ");
    }
    if (event->thread_name.size)
        buffer_add(out, event->thread_name.data, event->thread_name.size);
    else
        buffer_add_string(out, "thread");
    if (id != event->thread)
        buffer_printf(out, " (tid %" PRIu32 ")", event->thread);
}

static void announce_thread_track(struct tracks *tracks, const struct event *event,
                                  const struct thread_tracks *thread, uint32_t id,
                                  const char *suffix)
{
    tracks->name.size = 0;
    describe_thread(tracks, event, thread->id, &tracks->name);
    buffer_add_string(&tracks->name, suffix);
    struct track track = {
        .id = id,
        .pid = tracks->pid,
        .beside = id == thread->id ? 0 : thread->id,
        .order = thread->order,
        .name = buffer_text(&tracks->name),
    };
    tracks->sink->track(tracks->sink, &track);
}

void tracks_place_on_thread(struct tracks *tracks, const struct event *event, struct slice *slice)
{
    slice->pid = use_process(tracks);
    struct thread_tracks *thread = find_thread(tracks, event->thread);
    if (!thread->id) {
        bool is_main = tracks->process == tracks->owner && event->thread == tracks->process->id.pid;
        thread->id = is_main ? tracks->pid : claim_id(tracks, event->thread);
        thread->order = ++tracks->thread_count;
        announce_thread_track(tracks, event, thread, thread->id, "");
    }
    slice->track = thread->id;
}

/* Puts the slice on the first lane that is free. True if that is a new one. */
static bool take_lane(struct tracks *tracks, struct lanes *lanes, struct slice *slice)
{
    size_t at = 0;
    while (at < lanes->count && lanes->items[at].free_ns > slice->begin_ns)
        at++;
    bool is_new = at == lanes->count;
    if (is_new) {
        ARRAY_RESERVE(lanes->items, lanes->capacity, at + 1);
        lanes->items[lanes->count++].id =
            lanes == &tracks->steps ? claim_low_id(tracks) : invent_id(tracks);
    }
    lanes->items[at].free_ns = MAX(slice->end_ns, slice->begin_ns + 1);
    slice->track = lanes->items[at].id;
    return is_new;
}

void tracks_place_beside_thread(struct tracks *tracks, const struct event *event,
                                struct slice *slice)
{
    tracks_place_on_thread(tracks, event, slice);
    struct thread_tracks *thread = find_thread(tracks, event->thread);
    if (take_lane(tracks, &thread->extra, slice)) {
        char suffix[32];
        snprintf(suffix, sizeof suffix, ", lane %zu", thread->extra.count + 1);
        announce_thread_track(tracks, event, thread, slice->track, suffix);
    }
}

void tracks_place_late(struct tracks *tracks, const struct event *event, struct slice *slice)
{
    if (slice->begin_ns < find_thread(tracks, event->thread)->latest_ns) {
        tracks_place_beside_thread(tracks, event, slice);
        return;
    }
    slice->begin_ns = tracks_begin_time(tracks, event->thread, slice->begin_ns);
    slice->end_ns = tracks_end_time(tracks, event->thread, slice->end_ns);
    tracks_place_on_thread(tracks, event, slice);
}

void tracks_place_sample(struct tracks *tracks, const struct event *event, struct slice *slice)
{
    tracks_place_on_thread(tracks, event, slice);
    struct thread_tracks *thread = find_thread(tracks, event->thread);
    struct lane *lane = &thread->samples;
    if (!lane->id) {
        lane->id = invent_id(tracks);
        announce_thread_track(tracks, event, thread, lane->id, ", samples");
    }
    slice->track = lane->id;
    slice->begin_ns = slice->end_ns = MAX(slice->begin_ns, lane->free_ns);
    lane->free_ns = slice->begin_ns + 1;
}

void tracks_place_step(struct tracks *tracks, struct slice *slice)
{
    slice->pid = use_process(tracks);
    if (take_lane(tracks, &tracks->steps, slice)) {
        struct track track = {.id = slice->track, .pid = slice->pid, .name = text_of("steps")};
        tracks->sink->track(tracks->sink, &track);
    }
}

/* In its rank's group, a worker's or helper's track must say whose it is. */
static void name_for_process(struct tracks *tracks, const char *name)
{
    tracks->name.size = 0;
    if (tracks->process != tracks->owner) {
        describe_process(tracks->process, &tracks->name);
        buffer_add_string(&tracks->name, " ");
    }
    buffer_add_string(&tracks->name, name);
}

static void announce_lane(struct tracks *tracks, const char *name, const struct slice *slice)
{
    name_for_process(tracks, name);
    struct track track = {.id = slice->track,
                          .pid = slice->pid,
                          .order = ++tracks->thread_count,
                          .name = buffer_text(&tracks->name)};
    tracks->sink->track(tracks->sink, &track);
}

static void place_on_lanes(struct tracks *tracks, struct lanes *lanes, const char *name,
                           struct slice *slice)
{
    slice->pid = use_process(tracks);
    if (take_lane(tracks, lanes, slice))
        announce_lane(tracks, name, slice);
}

void tracks_place_rival(struct tracks *tracks, struct slice *slice)
{
    place_on_lanes(tracks, &tracks->rivals, "others on its CPUs", slice);
}

void tracks_place_call(struct tracks *tracks, struct slice *slice)
{
    place_on_lanes(tracks, &tracks->calls, "collectives", slice);
}

void tracks_place_on_stream(struct tracks *tracks, struct device device, uint32_t stream,
                            struct slice *slice)
{
    uint64_t *number =
        map_at(&tracks->stream_index,
               (uint64_t)(device.index * DEVICE_KIND_COUNT + device.kind) << 32 | stream);
    if (!*number) {
        *number = tracks->stream_index.count;
        ARRAY_RESERVE(tracks->streams, tracks->stream_capacity, *number);
        tracks->streams[*number - 1] = (struct lanes){0};
    }
    slice->pid = use_process(tracks);
    if (take_lane(tracks, &tracks->streams[*number - 1], slice)) {
        char name[96];
        snprintf(name, sizeof name, "%s stream %" PRIu32, device_label(device).text, stream);
        announce_lane(tracks, name, slice);
    }
}

void tracks_place_point(struct tracks *tracks, const char *name, uint32_t *track,
                        struct point *point)
{
    point->pid = use_process(tracks);
    point->name = text_of(name);
    if (tracks->process != tracks->owner) {
        name_for_process(tracks, name);
        point->name = buffer_text(&tracks->name);
    }
    bool is_new = !*track;
    point->track = *track = is_new ? invent_id(tracks) : *track;
    if (is_new && tracks->sink->counter)
        tracks->sink->counter(tracks->sink, point);
}
