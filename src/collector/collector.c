#include "collector/collector.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/alloc.h"
#include "collector/admission.h"
#include "collector/beat.h"
#include "collector/control.h"
#include "collector/devices/reader.h"
#include "collector/identity.h"
#include "collector/kept_files.h"
#include "collector/storage.h"
#include "collector/stream.h"
#include "ring/segment.h"
#include "ring/ticks.h"

/* Between beats, there are as many more passes as keep what waits in a ring to this size. */
#define PASS_BYTES (64 << 10)
#define SHORTEST_PAUSE_NS (2 * NS_PER_MS)
#define CAREFUL_PAUSE_NS (20 * NS_PER_MS)
#define LONGEST_PAUSE_NS (64 * NS_PER_MS)
#define UPKEEP_INTERVAL_NS (2 * NS_PER_SECOND)
#define FLUSH_INTERVAL_NS (200 * NS_PER_MS)
#define LINGER_NS (200 * NS_PER_MS)

enum { LISTENER, OBSERVERS, FIRST_CONNECTION };

struct collector {
    const char *run_directory;
    struct timebase timebase;
    struct pollfd *sockets;
    struct observer *machine, *storage;
    size_t socket_count, socket_capacity;
    struct stream **streams;
    int *segments; /* of each stream's ring */
    size_t stream_count, stream_capacity, segment_capacity;
    struct error write_failure;
    bool has_warned;
    int64_t passed_ns, pause_ns, pass_due_ns, kept_up_ns, flushed_ns, needed_ns;
};

static void add_socket(struct collector *collector, int fd)
{
    ARRAY_RESERVE(collector->sockets, collector->socket_capacity, collector->socket_count + 1);
    collector->sockets[collector->socket_count++] = (struct pollfd){fd, POLLIN};
}

static void close_node_observers(struct collector *collector)
{
    if (collector->machine)
        collector->machine->close(collector->machine, collector->timebase.now.ns);
    if (collector->storage)
        collector->storage->close(collector->storage, collector->timebase.now.ns);
    collector->machine = collector->storage = NULL;
}

/* `replaced` has called exec or is leaving, so its ring is finished although it lives. */
static void close_ended_streams(struct collector *collector, int64_t replaced, bool asks_all)
{
    for (size_t i = collector->stream_count; i-- > 0;) {
        struct process_id id = stream_process_id(collector->streams[i]);
        bool asks = asks_all || stream_may_have_ended(collector->streams[i]);
        if (id.pid != replaced && (!asks || identity_is_alive(id)))
            continue;
        timebase_advance(&collector->timebase);
        stream_close(collector->streams[i], &collector->timebase, true, &collector->write_failure);
        collector->streams[i] = collector->streams[--collector->stream_count];
        collector->segments[i] = collector->segments[collector->stream_count];
    }
    if (!collector->stream_count)
        close_node_observers(collector);
}

/* Gives the most that any ring held. */
static size_t drain_streams(struct collector *collector)
{
    size_t most = 0;
    for (size_t i = 0; i < collector->stream_count; i++) {
        timebase_advance(&collector->timebase);
        size_t size = stream_drain(collector->streams[i], &collector->timebase);
        most = MAX(most, size);
        timebase_advance(&collector->timebase);
        stream_glance(collector->streams[i], collector->timebase.now.ns);
    }
    return most;
}

static void flush_streams(struct collector *collector)
{
    for (size_t i = 0; i < collector->stream_count; i++)
        stream_flush(collector->streams[i], &collector->write_failure);
    bool has_launcher = collector->socket_count > FIRST_CONNECTION;
    if (*collector->write_failure.message && !collector->has_warned && !has_launcher &&
        collector->stream_count) {
        stream_warn(collector->streams[0], &collector->write_failure);
        collector->has_warned = true;
    }
}

/* Takes over the ring and `memory_fd`, even on failure. */
static struct stream *open_stream(struct collector *collector, const struct applicant *applicant,
                                  int segment, int memory_fd, struct error *err)
{
    const struct process *process = &applicant->process;
    if (!collector->storage)
        collector->storage = storage_open(collector->run_directory, process);
    struct stream *stream =
        stream_open(collector->run_directory, process, applicant->ring, memory_fd, err);
    if (!stream)
        return NULL;
    ARRAY_RESERVE(collector->streams, collector->stream_capacity, collector->stream_count + 1);
    ARRAY_RESERVE(collector->segments, collector->segment_capacity, collector->stream_count + 1);
    collector->segments[collector->stream_count] = segment;
    collector->streams[collector->stream_count++] = stream;
    for (struct observer *const *at = stream_observers(stream); *at; at++)
        if ((*at)->fd >= 0)
            epoll_ctl(collector->sockets[OBSERVERS].fd, EPOLL_CTL_ADD, (*at)->fd,
                      &(struct epoll_event){EPOLLIN, {.ptr = *at}});
    if (!collector->machine)
        collector->machine = control_open_node(collector->run_directory);
    return stream;
}

/* A process that hangs would never ask again. Its memory is read if the system allows it. */
static void adopt_orphans(struct collector *collector)
{
    struct applicant applicant;
    for (int cursor = 0, segment; admit_orphan(&applicant, &cursor, &segment,
                                               collector->run_directory, &collector->timebase);) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%" PRId64 "/mem", applicant.process.id.pid);
        applicant.ring->link.introduced = false;
        open_stream(collector, &applicant, segment, open(path, O_RDONLY | O_CLOEXEC),
                    &collector->write_failure);
    }
}

static struct stream *find_stream(const struct collector *collector, int64_t pid, int segment)
{
    for (size_t i = 0; segment != NO_SEGMENT && i < collector->stream_count; i++)
        if (collector->segments[i] == segment &&
            stream_process_id(collector->streams[i]).pid == pid)
            return collector->streams[i];
    return NULL;
}

/* A caller that still waits asks for a ring instead. */
static void turn_down(struct collector *collector, int connection, const struct request *request)
{
    struct pollfd caller = {connection};
    struct applicant applicant;
    struct error ignored;
    if (request->kind != REQUEST_ADOPT || poll(&caller, 1, 0) <= 0 ||
        admit_too_late(&applicant, socket_own_peer(connection), request, &collector->timebase,
                       &ignored) < 0)
        return;
    close(applicant.ring_fd);
    open_stream(collector, &applicant, NO_SEGMENT, -1, &ignored);
}

/* Takes over `memory_fd`. Gives the descriptor of a ring for the caller, or -1. */
static int admit(struct collector *collector, int connection, const struct request *request,
                 int memory_fd, struct reply *reply)
{
    int64_t pid = socket_own_peer(connection);
    struct stream *stream = find_stream(collector, pid, request->segment);
    if (stream) {
        stream_introduce(stream, memory_fd);
        return -1;
    }
    struct applicant applicant;
    timebase_advance(&collector->timebase);
    bool is_admitted = request->kind == REQUEST_RING
                           ? admit_with_new_ring(&applicant, pid, request, &collector->timebase,
                                                 &reply->failure) == 0
                           : admit_with_own_ring(&applicant, pid, request, collector->run_directory,
                                                 &collector->timebase);
    if (!is_admitted) {
        if (memory_fd >= 0)
            close(memory_fd);
        reply->cannot_adopt = request->kind != REQUEST_RING;
        turn_down(collector, connection, request);
        return -1;
    }
    close_ended_streams(collector, pid, false);
    stream = open_stream(collector, &applicant, request->segment, memory_fd, &reply->failure);
    if (stream)
        stream_introduce(stream, -1);
    collector->pass_due_ns =
        MIN(collector->pass_due_ns, collector->timebase.now.ns + CAREFUL_PAUSE_NS);
    return applicant.ring_fd;
}

static void catch_up(struct collector *collector, int64_t leaving)
{
    close_ended_streams(collector, leaving, true);
    drain_streams(collector);
    flush_streams(collector);
    if (collector->machine)
        collector->machine->due_ns = 0;
}

/* False once the connection is over. */
static bool answer(struct collector *collector, int connection)
{
    struct request request;
    int memory_fd;
    if (socket_receive(connection, &request, sizeof request, &memory_fd) < 0)
        return errno == EAGAIN || errno == EINTR;
    struct reply reply = {0};
    int fd = -1;
    if (request_is_about_a_ring(&request)) {
        fd = admit(collector, connection, &request, memory_fd, &reply);
        if (*reply.failure.message)
            collector->write_failure = reply.failure;
    } else {
        if (memory_fd >= 0)
            close(memory_fd);
        if (request.kind != REQUEST_STALLS)
            catch_up(collector, request.kind == REQUEST_END ? socket_own_peer(connection) : -1);
        for (size_t i = 0; i < collector->stream_count; i++)
            reply.stalls += (uint64_t)stream_trouble_ns(collector->streams[i]);
        reply.failure = collector->write_failure;
    }
    int sent = socket_send(connection, &reply, sizeof reply, fd);
    if (fd >= 0)
        close(fd);
    /* A fork in the job may have copied its end, so it is not waited for. */
    return sent == 0 && !request_is_about_a_ring(&request);
}

static void serve_sockets(struct collector *collector)
{
    for (size_t i = collector->socket_count; i-- > FIRST_CONNECTION;) {
        if (collector->sockets[i].revents && !answer(collector, collector->sockets[i].fd)) {
            close(collector->sockets[i].fd);
            collector->sockets[i] = collector->sockets[--collector->socket_count];
        }
    }
    while (collector->sockets[LISTENER].revents) {
        int fd = accept4(collector->sockets[LISTENER].fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0)
            break;
        if (socket_own_peer(fd) >= 0)
            add_socket(collector, fd);
        else
            close(fd);
    }
}

static void look_if_due(struct collector *collector, struct observer *observer, int64_t *next_ns)
{
    if (observer->due_ns <= collector->timebase.now.ns) {
        timebase_advance(&collector->timebase);
        observer->look(observer, collector->timebase.now.ns);
    }
    *next_ns = MIN(*next_ns, observer->due_ns);
}

/* Gives the time at which the next is due. */
static int64_t run_observers(struct collector *collector)
{
    struct epoll_event ready[64];
    int count = collector->sockets[OBSERVERS].revents
                    ? epoll_wait(collector->sockets[OBSERVERS].fd, ready, COUNT_OF(ready), 0)
                    : 0;
    for (int i = 0; i < count; i++) {
        struct observer *observer = ready[i].data.ptr;
        timebase_advance(&collector->timebase);
        observer->look(observer, collector->timebase.now.ns);
    }
    timebase_advance(&collector->timebase);
    int64_t next_ns = INT64_MAX;
    for (size_t i = 0; i < collector->stream_count; i++)
        for (struct observer *const *at = stream_observers(collector->streams[i]); *at; at++)
            look_if_due(collector, *at, &next_ns);
    if (collector->machine)
        look_if_due(collector, collector->machine, &next_ns);
    if (collector->storage)
        look_if_due(collector, collector->storage, &next_ns);
    return next_ns;
}

static int wait_until(struct collector *collector, int64_t wake_ns)
{
    timebase_advance(&collector->timebase);
    int64_t left_ns = MAX(wake_ns - collector->timebase.now.ns, 0);
    struct timespec timeout = {left_ns / NS_PER_SECOND, left_ns % NS_PER_SECOND};
    return (int)TEMP_FAILURE_RETRY(
        ppoll(collector->sockets, collector->socket_count, &timeout, NULL));
}

/* After a burst the pause grows back by degrees, as another often follows. */
static void plan_next_pass(struct collector *collector, size_t most_bytes, int64_t began_ns)
{
    int64_t pause_ns = MIN(2 * collector->pause_ns, LONGEST_PAUSE_NS);
    if (most_bytes >= PASS_BYTES / 2) {
        int64_t filled_in_ns = MIN(began_ns - collector->passed_ns, NS_PER_SECOND);
        pause_ns = MIN(pause_ns, filled_in_ns * PASS_BYTES / (int64_t)most_bytes);
    }
    for (size_t i = 0; i < collector->stream_count; i++)
        if (stream_needs_care(collector->streams[i]))
            pause_ns = MIN(pause_ns, CAREFUL_PAUSE_NS);
    collector->pause_ns = MAX(pause_ns, SHORTEST_PAUSE_NS);
    collector->passed_ns = began_ns;
    collector->pass_due_ns = collector->stream_count
                                 ? MIN(began_ns + collector->pause_ns, beat_after(began_ns))
                                 : began_ns + LINGER_NS;
}

static void make_pass(struct collector *collector)
{
    int64_t now_ns = collector->timebase.now.ns;
    size_t most_bytes = drain_streams(collector);
    bool keeps_up = now_ns - collector->kept_up_ns >= UPKEEP_INTERVAL_NS;
    close_ended_streams(collector, -1, keeps_up);
    if (keeps_up) {
        kept_files_sweep();
        collector->kept_up_ns = now_ns;
    }
    plan_next_pass(collector, most_bytes, now_ns);
    /* On the last pass that is in time. */
    if (collector->pass_due_ns - collector->flushed_ns > FLUSH_INTERVAL_NS) {
        flush_streams(collector);
        collector->flushed_ns = now_ns;
    }
}

static bool is_needed(const struct collector *collector)
{
    return collector->stream_count || collector->socket_count > FIRST_CONNECTION;
}

int collector_serve(const char *run_directory, int listener, struct error *err)
{
    struct collector collector = {run_directory, .pause_ns = LONGEST_PAUSE_NS};
    timebase_init(&collector.timebase, ticks_cycle_counter_is_stable());
    collector.needed_ns = collector.timebase.now.ns;
    kept_files_enable();
    add_socket(&collector, listener);
    add_socket(&collector, epoll_create1(EPOLL_CLOEXEC));
    adopt_orphans(&collector);
    int result = 0;
    for (int64_t look_due_ns = 0;;) {
        if (wait_until(&collector, MIN(collector.pass_due_ns, look_due_ns)) < 0) {
            result = error_from_errno(err, "cannot wait for clients");
            break;
        }
        bool was_needed = is_needed(&collector);
        look_due_ns = run_observers(&collector);
        serve_sockets(&collector);
        if (collector.timebase.now.ns >= collector.pass_due_ns)
            make_pass(&collector);
        int64_t now_ns = collector.timebase.now.ns;
        if (was_needed || is_needed(&collector))
            collector.needed_ns = now_ns;
        else if (now_ns - collector.needed_ns >= LINGER_NS)
            break;
        if (!is_needed(&collector))
            look_due_ns = MIN(look_due_ns, collector.needed_ns + LINGER_NS);
    }
    for (size_t i = 0; i < collector.stream_count; i++)
        stream_close(collector.streams[i], &collector.timebase, false, &collector.write_failure);
    close_node_observers(&collector);
    device_readers_reap();
    kept_files_disable();
    for (size_t i = 0; i < collector.socket_count; i++)
        close(collector.sockets[i].fd);
    free(collector.streams);
    free(collector.segments);
    free(collector.sockets);
    return result;
}
