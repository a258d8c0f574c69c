#include "cli/live/lease.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"

#define LAPSES_AFTER_NS (6 * NS_PER_SECOND)
#define FREE "free"
#define LARGEST_FILE (4 << 20)

struct lease {
    char *folder, *stem;
    const char *launch;
    int64_t term; /* the newest that is known; 0 for none */
    uint64_t seen;
    int64_t seen_ns; /* since when the file has been as `seen`; 0 before the first look */
    bool is_ours, beats;
    pthread_t heart;
    sem_t stop;
};

static int open_term(const struct lease *lease, int64_t term, int flags)
{
    char *path = xasprintf("%s.judge.%" PRId64, lease->stem, term);
    int fd = flags & O_CREAT ? files_create_at(AT_FDCWD, path, flags)
                             : open(path, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    int cause = errno;
    free(path);
    errno = cause;
    return fd;
}

/* NFS shows a write to those who open the file after it was closed. */
static void write_and_close(int fd, struct text text)
{
    if (fd < 0)
        return;
    files_write_all(fd, text.data, text.size);
    close(fd);
}

static void read_and_close(int fd, struct buffer *out)
{
    if (fd < 0)
        return;
    for (ssize_t got = 1; got > 0 && out->size < LARGEST_FILE; out->size += (size_t)MAX(got, 0))
        got = read(fd, buffer_room(out, 4096), 4096);
    close(fd);
}

static void *beat(void *context)
{
    struct lease *lease = context;
    struct timespec due;
    int64_t count = 0;
    do {
        char line[128];
        snprintf(line, sizeof line, "held %" PRId64 " %s\n", ++count, lease->launch);
        write_and_close(open_term(lease, lease->term, O_WRONLY), text_of(line));
        clock_gettime(CLOCK_REALTIME, &due);
        due.tv_sec++;
    } while (sem_timedwait(&lease->stop, &due) < 0);
    return NULL;
}

static void stop_beating(struct lease *lease)
{
    if (lease->beats) {
        sem_post(&lease->stop);
        pthread_join(lease->heart, NULL);
    }
    lease->is_ours = lease->beats = false;
}

struct lease *lease_open(const char *run_directory, const char *job, const char *launch)
{
    struct lease *lease = xcalloc(1, sizeof *lease);
    lease->folder = xasprintf("%s/" LIVE_FOLDER, run_directory);
    lease->stem = xasprintf("%s/%016" PRIx64, lease->folder, text_stable_hash(text_of(job)));
    lease->launch = launch;
    sem_init(&lease->stop, 0, 0);
    return lease;
}

void lease_list_launch(struct buffer *judged, const char *launch)
{
    buffer_printf(judged, " %012" PRIx64, text_stable_hash(text_of(launch)) >> 16);
}

static bool lists_us(const struct lease *lease, struct buffer *contents)
{
    struct buffer own = {0};
    lease_list_launch(&own, lease->launch);
    bool is_listed = strstr(buffer_string(contents), buffer_string(&own));
    buffer_free(&own);
    return is_listed;
}

static enum lease_state take(struct lease *lease)
{
    struct error ignored;
    files_make_directory(lease->folder, &ignored);
    int fd = open_term(lease, lease->term + 1, O_WRONLY | O_CREAT | O_EXCL);
    if (fd < 0 && errno != EEXIST)
        return LEASE_OURS;
    lease->term++;
    lease->seen_ns = 0;
    if (fd < 0)
        return LEASE_ALIVE;
    close(fd);
    lease->is_ours = true;
    lease->beats = pthread_create(&lease->heart, NULL, beat, lease) == 0;
    return LEASE_OURS;
}

enum lease_state lease_try(struct lease *lease)
{
    for (int fd; (fd = open_term(lease, lease->term + 1, O_RDONLY)) >= 0; close(fd)) {
        stop_beating(lease);
        lease->term++;
        lease->seen_ns = 0;
    }
    if (lease->is_ours)
        return LEASE_OURS;
    struct buffer contents = {0};
    read_and_close(open_term(lease, lease->term, O_RDONLY), &contents);
    bool is_free = !lease->term || text_starts_with(buffer_text(&contents), FREE);
    bool is_settled = is_free && lists_us(lease, &contents);
    uint64_t seen = text_hash(buffer_text(&contents));
    buffer_free(&contents);
    if (is_settled)
        return LEASE_SETTLED;
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    bool is_first = !lease->seen_ns, has_changed = seen != lease->seen;
    if (is_first || has_changed) {
        lease->seen = seen;
        lease->seen_ns = now_ns;
    }
    if (is_free || now_ns - lease->seen_ns >= LAPSES_AFTER_NS)
        return take(lease);
    return has_changed && !is_first ? LEASE_ALIVE : LEASE_UNPROVEN;
}

void lease_give_up(struct lease *lease, const struct buffer *judged)
{
    if (!lease->is_ours)
        return;
    stop_beating(lease);
    struct buffer line = {0};
    buffer_add_string(&line, FREE);
    if (judged)
        buffer_add(&line, judged->data, judged->size);
    write_and_close(open_term(lease, lease->term, O_WRONLY | O_TRUNC), buffer_text(&line));
    buffer_free(&line);
}

void lease_close(struct lease *lease)
{
    if (!lease)
        return;
    lease_give_up(lease, NULL);
    free(lease->folder);
    free(lease->stem);
    free(lease);
}

static int open_ends(const struct lease *lease, bool to_write)
{
    char *path = xasprintf("%s.ended", lease->stem);
    int fd = to_write ? files_create_at(AT_FDCWD, path, O_WRONLY | O_NONBLOCK)
                      : open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    free(path);
    return fd;
}

void lease_tell_of_end(const struct lease *lease)
{
    char line[64];
    snprintf(line, sizeof line, "%" PRIx64 " %s\n", clock_ns(CLOCK_REALTIME), lease->launch);
    write_and_close(open_ends(lease, true), text_of(line));
}

uint64_t lease_last_end(const struct lease *lease)
{
    struct buffer contents = {0};
    read_and_close(open_ends(lease, false), &contents);
    uint64_t hash = text_hash(buffer_text(&contents));
    buffer_free(&contents);
    return hash;
}
