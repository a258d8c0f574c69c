#include "collector/cpu_sampler.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/number_list.h"
#include "collector/libdw.h"
#include "collector/sampled_thread.h"
#include "collector/thread_look.h"

#define UPKEEP_NS (20 * NS_PER_MS)
#define SCAN_NS (500 * NS_PER_MS)
/* Scans of /proc get this part of the time at most. */
#define SCAN_SHARE 50
#define IDLE_NS NS_PER_SECOND
/* Up to so many clocks stay open on idle threads, and are opened on new ones before they work. */
#define IDLE_CLOCKS 8
#define EAGER_CLOCKS 32
#define TIME_SLICE_NS (400 * NS_PER_US)
#define LONGEST_LOOK_NS (2 * NS_PER_MS)

struct cpu_sampler {
    struct observer observer;
    struct cpu_sampler *next;
    struct sampling sampling;
    int64_t pid;
    clockid_t process_clock;
    bool paused, gone;
    bool perf_worked, perf_refused;

    struct sampled_thread *threads;
    size_t count, capacity, turn;
    struct map by_id; /* to index */
    int64_t upkeep_due_ns, scanned_ns, scan_allowed_ns;
    int64_t unwatched_ns; /* the process's CPU time that no sample has to stand for */
};

/* The first one listens to the bell, for all. */
static struct cpu_sampler *samplers;

static size_t count_clocks(const struct cpu_sampler *sampler)
{
    size_t count = 0;
    for (size_t i = 0; i < sampler->count; i++)
        count += sampler->threads[i].clock.buffer != NULL;
    return count;
}

static void note_refusal(struct cpu_sampler *sampler, int cause)
{
    struct process *process = &sampler->sampling.watched->process;
    if (cause == ENOMEM)
        process_note(process, "Some threads' CPU samples have no native frames: the limit on "
                              "locked memory (ulimit -l) or open files was reached.");
    else
        process_note(process,
                     "CPU samples have no native frames, and are less exact: perf_event_open is "
                     "refused (%s), as by a container or by kernel.perf_event_paranoid above 2.",
                     strerror(cause));
}

static void start_thread(struct cpu_sampler *sampler, struct sampled_thread *thread, bool is_active)
{
    int cause =
        sampler->perf_refused ? EPERM : sampled_thread_start_clock(&sampler->sampling, thread);
    sampler->perf_worked |= !cause;
    if (!cause || cause == ESRCH)
        return;
    if (!sampler->perf_refused && (cause == ENOMEM ? is_active : !sampler->perf_worked)) {
        sampler->perf_refused = cause != ENOMEM;
        note_refusal(sampler, cause);
    }
    if (is_active && !thread->is_polled)
        sampled_thread_start_polling(thread, thread->scanned_cpu_ns);
}

static void read_name(const struct cpu_sampler *sampler, struct sampled_thread *thread)
{
    struct thread_look look;
    if (thread_look(sampler->pid, thread->id, &look))
        STRING_COPY(thread->name, look.name);
}

/* A new thread takes the place of the oldest that has yet to work. */
static bool make_room_for_clock(struct cpu_sampler *sampler)
{
    if (count_clocks(sampler) < EAGER_CLOCKS)
        return true;
    struct sampled_thread *oldest = NULL;
    for (struct sampled_thread *at = sampler->threads; at < sampler->threads + sampler->count; at++)
        if (at->clock.buffer && at->posted_until_ns <= 0 && !task_clock_has_records(&at->clock) &&
            (!oldest || at->active_ns < oldest->active_ns))
            oldest = at;
    if (oldest)
        sampled_thread_stop(oldest);
    return oldest != NULL;
}

static void add_thread(struct cpu_sampler *sampler, uint32_t id)
{
    ARRAY_RESERVE(sampler->threads, sampler->capacity, sampler->count + 1);
    *map_at(&sampler->by_id, id) = sampler->count;
    struct sampled_thread *thread = &sampler->threads[sampler->count++];
    *thread =
        (struct sampled_thread){id, .due_ns = INT64_MAX, .active_ns = clock_ns(CLOCK_MONOTONIC)};
    if (!sampler->paused && make_room_for_clock(sampler))
        start_thread(sampler, thread, false);
    read_name(sampler, thread);
}

static void remove_ended_threads(struct cpu_sampler *sampler)
{
    for (size_t i = sampler->count; i-- > 0;) {
        if (!sampler->threads[i].ended)
            continue;
        sampled_thread_stop(&sampler->threads[i]);
        map_remove(&sampler->by_id, sampler->threads[i].id);
        if (i < --sampler->count) {
            sampler->threads[i] = sampler->threads[sampler->count];
            *map_at(&sampler->by_id, sampler->threads[i].id) = i;
        }
    }
}

static void add_new_threads(struct cpu_sampler *sampler)
{
    struct sampling *sampling = &sampler->sampling;
    for (size_t i = 0; i < sampling->new_count; i++)
        if (!map_find(&sampler->by_id, sampling->new_threads[i]))
            add_thread(sampler, sampling->new_threads[i]);
    sampling->new_count = 0;
}

static void list_threads(struct cpu_sampler *sampler)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%" PRId64 "/task", sampler->pid);
    DIR *listing = opendir(path);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        int64_t id = number_parse(entry->d_name);
        if (id > 0 && !map_find(&sampler->by_id, (uint64_t)id))
            add_thread(sampler, (uint32_t)id);
    }
    closedir(listing);
}

/* Buffers are locked memory, so among many threads only those that work get a clock. */
static void scan(struct cpu_sampler *sampler, int64_t now_ns)
{
    list_threads(sampler);
    size_t clocks = count_clocks(sampler);
    int64_t listed_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    int64_t enough_ns = sample_rate_period_ns(&sampler->sampling.rate) / 10;
    for (size_t i = 0; i < sampler->count; i++) {
        struct sampled_thread *thread = &sampler->threads[i];
        int64_t cpu_ns = thread_cpu_ns(sampler->pid, thread->id);
        if (cpu_ns < 0) {
            sampled_thread_drain(&sampler->sampling, thread);
            thread->ended = true;
        } else if (cpu_ns - thread->scanned_cpu_ns >= enough_ns) {
            thread->scanned_cpu_ns = cpu_ns;
            thread->active_ns = now_ns;
            read_name(sampler, thread);
            if (!thread->clock.buffer)
                start_thread(sampler, thread, true);
        } else if (now_ns - thread->active_ns > IDLE_NS &&
                   (thread->is_polled || (thread->clock.buffer && clocks > IDLE_CLOCKS))) {
            clocks -= !thread->is_polled;
            sampled_thread_stop(thread);
        }
    }
    sampler->scanned_ns = now_ns;
    sampler->scan_allowed_ns =
        now_ns + MIN((clock_ns(CLOCK_THREAD_CPUTIME_ID) - listed_ns) * SCAN_SHARE, SCAN_NS);
}

static int64_t process_cpu_ns(const struct cpu_sampler *sampler)
{
    struct timespec used;
    return clock_gettime(sampler->process_clock, &used) < 0
               ? 0
               : used.tv_sec * NS_PER_SECOND + used.tv_nsec;
}

/* CPU time that no sample stands for, and that no thread's next sample will. */
static int64_t missed_ns(struct cpu_sampler *sampler)
{
    int64_t cpu_ns = process_cpu_ns(sampler);
    int64_t unposted_ns = cpu_ns - sampler->unwatched_ns - sampler->sampling.posted_ns;
    int64_t period_ns = sample_rate_period_ns(&sampler->sampling.rate), pending_ns = 0;
    for (size_t i = 0; i < sampler->count; i++) {
        const struct sampled_thread *thread = &sampler->threads[i];
        if (thread->clock.buffer || thread->is_polled)
            pending_ns += period_ns;
        if (task_clock_has_records(&thread->clock))
            return 0;
        if (thread->is_polled)
            pending_ns += MAX(thread->checked_cpu_ns - thread->posted_until_ns, 0) + period_ns;
    }
    /* Task clocks also count what a hypervisor steals, which must not hide later gaps. */
    if (cpu_ns && unposted_ns < -pending_ns - UPKEEP_NS)
        sampler->unwatched_ns += unposted_ns + pending_ns + UPKEEP_NS;
    return unposted_ns - pending_ns;
}

static void forget_cpu_so_far(struct cpu_sampler *sampler)
{
    sampler->unwatched_ns = process_cpu_ns(sampler) - sampler->sampling.posted_ns;
}

static void obey_benchmark(struct cpu_sampler *sampler)
{
    struct ring *ring = sampler->sampling.watched->ring;
    uint32_t request = ring->sampling_request;
    if (request == ring->sampling_answer)
        return;
    sampler->paused = request & SAMPLING_PAUSED;
    for (size_t i = 0; i < sampler->count; i++)
        if (sampler->threads[i].clock.buffer)
            task_clock_enable(&sampler->threads[i].clock, !sampler->paused);
        else
            sampled_thread_stop(&sampler->threads[i]);
    forget_cpu_so_far(sampler);
    ring->sampling_answer = request;
}

static void keep_up(struct cpu_sampler *sampler, int64_t now_ns)
{
    struct sampling *sampling = &sampler->sampling;
    sampler->upkeep_due_ns = now_ns + UPKEEP_NS;
    obey_benchmark(sampler);
    if (sampler->paused)
        return;
    if (sample_rate_review(&sampling->rate, &sampling->watched->process, now_ns))
        for (size_t i = 0; i < sampler->count; i++)
            sampled_thread_follow_rate(sampling, &sampler->threads[i]);
    int64_t missed = missed_ns(sampler);
    if (missed >= sample_rate_period_ns(&sampling->rate)) {
        const uint64_t *first = map_find(&sampler->by_id, (uint64_t)sampler->pid);
        struct sampled_thread whole_process = {(uint32_t)sampler->pid};
        sampled_thread_post_missed(sampling, first ? &sampler->threads[*first] : &whole_process,
                                   missed);
    }
    if (now_ns >= (missed > 0 ? sampler->scan_allowed_ns : sampler->scanned_ns + SCAN_NS))
        scan(sampler, now_ns);
}

/* After exec, the threads run a program that the stream is not of. The old memory reads empty. */
static bool is_gone(const struct cpu_sampler *sampler)
{
    char byte;
    return pread(sampler->sampling.watched->memory_fd, &byte, 1, 0) == 0;
}

static void stop_all_threads(struct cpu_sampler *sampler)
{
    for (size_t i = 0; i < sampler->count; i++)
        sampler->threads[i].ended = true;
    remove_ended_threads(sampler);
    sampler->gone = true;
    sampler->observer.due_ns = INT64_MAX;
}

static bool needs_serving(const struct cpu_sampler *sampler)
{
    for (size_t i = 0; i < sampler->count; i++)
        if (task_clock_has_records(&sampler->threads[i].clock))
            return true;
    return false;
}

/* Threads take turns, and those left over wait until the rings have had theirs. */
static int64_t serve_threads(struct cpu_sampler *sampler, int64_t now_ns)
{
    for (size_t i = 0; i < sampler->count; i++) {
        struct sampled_thread *thread = &sampler->threads[sampler->turn++ % sampler->count];
        if (task_clock_has_records(&thread->clock))
            sampled_thread_drain(&sampler->sampling, thread);
        else if (thread->due_ns <= now_ns && !sampler->paused)
            sampled_thread_check(&sampler->sampling, thread);
        else
            continue;
        if (clock_ns(CLOCK_MONOTONIC) - now_ns > LONGEST_LOOK_NS)
            return now_ns;
    }
    return INT64_MAX;
}

static void serve(struct cpu_sampler *sampler, int64_t epoch_offset_ns)
{
    if (sampler->gone || is_gone(sampler))
        return stop_all_threads(sampler);
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC), work_began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    sampler->sampling.epoch_offset_ns = epoch_offset_ns;
    int64_t due_ns = serve_threads(sampler, now_ns);
    remove_ended_threads(sampler);
    add_new_threads(sampler);
    if (now_ns >= sampler->upkeep_due_ns)
        keep_up(sampler, now_ns);
    for (size_t i = 0; i < sampler->count && !sampler->paused; i++)
        due_ns = MIN(due_ns, sampler->threads[i].due_ns);
    sampler->observer.due_ns = MIN(due_ns, sampler->upkeep_due_ns) + epoch_offset_ns;
    sample_rate_count_work(clock_ns(CLOCK_THREAD_CPUTIME_ID) - work_began_ns);
}

static void look(struct observer *observer, int64_t now_ns)
{
    struct cpu_sampler *sampler = (struct cpu_sampler *)observer;
    int64_t epoch_offset_ns = now_ns - clock_ns(CLOCK_MONOTONIC);
    if (sampler == samplers)
        task_clock_silence_bell();
    serve(sampler, epoch_offset_ns);
    /* The collector's loop comes to them next. */
    for (struct cpu_sampler *other = samplers->next; sampler == samplers && other;
         other = other->next)
        if (needs_serving(other))
            other->observer.due_ns = now_ns;
}

static void listen_to_bell(const struct cpu_sampler *sampler)
{
    epoll_ctl(sampler->observer.fd, EPOLL_CTL_ADD, task_clock_bell(),
              &(struct epoll_event){EPOLLIN});
}

static void close_sampler(struct observer *observer, int64_t now_ns)
{
    (void)now_ns;
    struct cpu_sampler *sampler = (struct cpu_sampler *)observer, **link = &samplers;
    stop_all_threads(sampler);
    while (*link != sampler)
        link = &(*link)->next;
    *link = sampler->next;
    if (link == &samplers && samplers)
        listen_to_bell(samplers);
    if (observer->fd >= 0)
        close(observer->fd);
    sample_stacks_free(&sampler->sampling.stacks);
    free(sampler->sampling.new_threads);
    free(sampler->threads);
    map_free(&sampler->by_id);
    free(sampler);
}

/* From Linux 6.12, a short time slice wakes sooner on a busy core, and gets no more of it. */
static void ask_to_wake_promptly(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice_ns, deadline_ns, period_ns;
    } attributes;
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) == 0 &&
        attributes.policy == SCHED_OTHER) {
        attributes.slice_ns = TIME_SLICE_NS;
        syscall(SYS_sched_setattr, 0, &attributes, 0);
    }
}

struct observer *cpu_sampler_open(struct watched *watched)
{
    if (!watched->process.facts.host.sample_hz)
        return NULL;
    struct cpu_sampler *sampler = xcalloc(1, sizeof *sampler), **link = &samplers;
    sampler->observer = (struct observer){look, close_sampler, 0, epoll_create1(EPOLL_CLOEXEC)};
    sampler->sampling.watched = watched;
    sampler->pid = watched->process.id.pid;
    sampler->gone = clock_getcpuclockid((pid_t)sampler->pid, &sampler->process_clock) != 0;
    sample_rate_init(&sampler->sampling.rate, &watched->process, clock_ns(CLOCK_MONOTONIC));
    forget_cpu_so_far(sampler);
    if (!libdw_load())
        process_note(&watched->process,
                     "CPU samples have only their innermost native frame: callers need libdw.so.1 "
                     "(apt install libdw1, or dnf install elfutils-libs).");
    while (*link)
        link = &(*link)->next;
    *link = sampler;
    if (sampler == samplers) {
        listen_to_bell(sampler);
        ask_to_wake_promptly();
    }
    return &sampler->observer;
}
