#include "collector/scheduler.h"

#include <stdlib.h>

#include "base/clock.h"
#include "collector/identity.h"
#include "collector/tasks.h"

#define READ_INTERVAL_NS (15 * NS_PER_MS)
/* A worker has no steps, so its times are wanted only by the second. */
#define WORKER_READ_INTERVAL_NS (100 * NS_PER_MS)
#define LIST_INTERVAL_NS (100 * NS_PER_MS)
/* A thread that has not run for so long is read only when the threads are listed. */
#define IDLE_NS (5 * NS_PER_SECOND)
/* Threads other than the one that steps take at most one part in so many of a core. */
#define DUTY 400
#define WORKER_DUTY 4000
#define MAX_THREADS 4096

static bool is_worker(const struct scheduler *scheduler)
{
    return scheduler->watched->process.facts.role == ROLE_LOADER_WORKER;
}

static void tally_add(struct tally *tally, struct tally_reading reading)
{
    tally->earlier = tally->latest;
    tally->latest = reading;
}

/* The kernel posts a wait only once it is over, so one reading may bring more than its interval. */
static int64_t tally_at(const struct tally *tally, int which, int64_t time_ns)
{
    int64_t after_ns = tally->latest.time_ns - time_ns, value = tally->latest.values[which];
    int64_t interval_ns = tally->latest.time_ns - tally->earlier.time_ns;
    if (after_ns <= 0 || interval_ns <= 0)
        return value;
    double growth = (double)(value - tally->earlier.values[which]);
    int64_t after = (int64_t)(growth * MIN((double)after_ns / (double)interval_ns, 1.0));
    return value - (which <= TALLY_WAITING ? MIN(after, after_ns) : after);
}

/* What does not fit under `limit` is kept for the next time. */
static int64_t tally_take(struct tally *tally, int which, int64_t time_ns, int64_t limit)
{
    int64_t taken =
        MIN(MAX(tally_at(tally, which, time_ns) - tally->written.values[which], 0), limit);
    tally->written.values[which] += taken;
    return taken;
}

static void read_thread(struct scheduler *scheduler, struct watched_thread *thread, int64_t now_ns)
{
    int64_t pid = scheduler->watched->process.id.pid;
    struct tally_reading reading = thread->tally.latest;
    int64_t *values = reading.values;
    struct task_status status;
    reading.time_ns = now_ns;
    thread->gone =
        !task_read_schedule(pid, thread->id, &values[TALLY_ON_CPU], &values[TALLY_WAITING]);
    if (thread->gone)
        return;
    if (values[TALLY_ON_CPU] != thread->tally.latest.values[TALLY_ON_CPU] &&
        task_read_status(pid, thread->id, &status)) {
        values[TALLY_MINOR] = status.minor_faults;
        values[TALLY_MAJOR] = status.major_faults;
        STRING_COPY(thread->name, status.name);
        thread->active_ns = now_ns;
    }
    tally_add(&thread->tally, reading);
}

static struct watched_thread *find_thread(const struct scheduler *scheduler, uint32_t id)
{
    const uint64_t *place = map_find(&scheduler->places, id);
    return place ? &scheduler->threads[*place - 1] : NULL;
}

/* A new one began after the last listing. NULL if there are too many. */
static struct watched_thread *find_or_add_thread(struct scheduler *scheduler, uint32_t id)
{
    if (!find_thread(scheduler, id) && scheduler->count < MAX_THREADS) {
        struct tally_reading birth = {scheduler->listed_ns};
        ARRAY_RESERVE(scheduler->threads, scheduler->capacity, scheduler->count + 1);
        scheduler->threads[scheduler->count++] =
            (struct watched_thread){id, .tally = {birth, birth, birth}};
        *map_at(&scheduler->places, id) = scheduler->count;
    }
    return find_thread(scheduler, id);
}

static void list_threads(struct scheduler *scheduler)
{
    DIR *list = task_list(scheduler->watched->process.id.pid);
    for (uint32_t id; (id = task_list_next(list));)
        find_or_add_thread(scheduler, id);
    if (list)
        closedir(list);
}

/* Gives how many of those from `first` on are alive. */
static size_t read_threads(struct scheduler *scheduler, size_t first, bool idle_too, int64_t now_ns)
{
    size_t alive = 0;
    for (size_t i = first; i < scheduler->count; i++) {
        struct watched_thread *thread = &scheduler->threads[i];
        bool is_due = idle_too || now_ns - thread->active_ns < IDLE_NS;
        if (is_due && (thread->tally.latest.time_ns < now_ns || !thread->active_ns))
            read_thread(scheduler, thread, now_ns);
        alive += !thread->gone;
    }
    return alive;
}

static void read_others(struct scheduler *scheduler, int64_t now_ns)
{
    int64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    bool all = now_ns >= scheduler->listing_due_ns;
    size_t known = scheduler->count, alive = read_threads(scheduler, 0, all, now_ns);
    if (all && (!alive || alive != task_count(scheduler->watched->process.id.pid))) {
        list_threads(scheduler);
        read_threads(scheduler, known, true, now_ns);
    }
    if (all)
        scheduler->listed_ns = now_ns;
    int64_t pause_ns = (clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns) *
                       (is_worker(scheduler) ? WORKER_DUTY : DUTY);
    if (all)
        scheduler->listing_due_ns = now_ns + MAX(2 * pause_ns, LIST_INTERVAL_NS);
    else
        scheduler->others_due_ns = now_ns + pause_ns;
}

static void read_now(struct scheduler *scheduler, uint32_t main_thread, int64_t now_ns)
{
    scheduler->read_ns = now_ns;
    struct watched_thread *thread = find_or_add_thread(scheduler, main_thread);
    if (thread) {
        read_thread(scheduler, thread, now_ns);
        rivals_watch(&scheduler->rivals, scheduler->watched, main_thread,
                     thread->tally.latest.values[TALLY_WAITING], now_ns);
    }
    int64_t throttled_ns = cpu_quota_throttled_ns(&scheduler->quota, now_ns);
    tally_add(&scheduler->throttled,
              (struct tally_reading){now_ns, {[TALLY_WAITING] = throttled_ns}});
    if (now_ns >= scheduler->listing_due_ns ||
        (scheduler->count > 1 && now_ns >= scheduler->others_due_ns))
        read_others(scheduler, now_ns);
}

void scheduler_init(struct scheduler *scheduler, struct watched *watched)
{
    struct process *process = &watched->process;
    *scheduler = (struct scheduler){watched, .listed_ns = process->begin_ns};
    cpu_quota_init(&scheduler->quota, process->id.pid);
    read_now(scheduler, (uint32_t)process->id.pid, process->begin_ns);
    scheduler->throttled.earlier = scheduler->throttled.written = scheduler->throttled.latest;
    for (size_t i = 0; i < scheduler->count; i++) {
        struct tally *tally = &scheduler->threads[i].tally;
        tally->earlier = tally->written = tally->latest;
    }
    scheduler->refused = scheduler->threads[0].gone;
    if (scheduler->refused && identity_is_alive(process->id))
        process_note(process, "Time on a CPU and waiting for one is not recorded: this kernel or "
                              "container gives no /proc/PID/schedstat.");
}

void scheduler_read(struct scheduler *scheduler, uint32_t main_thread, int64_t now_ns)
{
    int64_t interval_ns = is_worker(scheduler) ? WORKER_READ_INTERVAL_NS : READ_INTERVAL_NS;
    if (!scheduler->refused && now_ns - scheduler->read_ns >= interval_ns)
        read_now(scheduler, main_thread, now_ns);
}

static struct thread_time take_times(struct tally *tally, int64_t end_ns)
{
    struct thread_time time = {MAX(end_ns - tally->written.time_ns, 0)};
    tally->written.time_ns += time.elapsed_ns;
    time.waiting_ns = tally_take(tally, TALLY_WAITING, end_ns, time.elapsed_ns);
    time.on_cpu_ns = tally_take(tally, TALLY_ON_CPU, end_ns, time.elapsed_ns - time.waiting_ns);
    time.minor_faults = tally_take(tally, TALLY_MINOR, end_ns, INT64_MAX);
    time.major_faults = tally_take(tally, TALLY_MAJOR, end_ns, INT64_MAX);
    return time;
}

static void forget_thread(struct scheduler *scheduler, size_t index)
{
    map_remove(&scheduler->places, scheduler->threads[index].id);
    scheduler->threads[index] = scheduler->threads[--scheduler->count];
    if (index < scheduler->count)
        *map_at(&scheduler->places, scheduler->threads[index].id) = index + 1;
}

void scheduler_settle(struct scheduler *scheduler, const struct timebase *timebase,
                      struct step *step)
{
    int64_t end_ns = scheduler->watched->now.time_ns;
    if (scheduler->refused)
        return;
    if (scheduler->read_ns < end_ns || !find_thread(scheduler, step->thread))
        read_now(scheduler, step->thread, MAX(timebase->now.ns, end_ns));
    for (size_t i = scheduler->count; i-- > 0;) {
        struct watched_thread *thread = &scheduler->threads[i];
        bool is_read = !thread->gone || thread->tally.latest.time_ns >= end_ns;
        struct thread_time time = take_times(&thread->tally, end_ns);
        if (time.on_cpu_ns || time.waiting_ns || (thread->id == step->thread && is_read))
            watched_write_for_thread(scheduler->watched,
                                     &(struct event){EVENT_THREAD_TIME, thread->id,
                                                     text_of(thread->name), .thread_time = time});
        if (thread->id == step->thread && is_read) {
            step->flags |= STEP_SCHEDULER_KNOWN;
            step->on_cpu_ns = time.on_cpu_ns;
            step->waiting_ns = time.waiting_ns;
        }
        if (!is_read)
            forget_thread(scheduler, i);
    }
    struct tally *throttled = &scheduler->throttled;
    /* The kernel adds up all CPUs, so what exceeds the step is not carried on. */
    int64_t throttled_ns = tally_take(throttled, TALLY_WAITING, end_ns, INT64_MAX);
    step->throttled_ns = MIN(throttled_ns, MAX(end_ns - throttled->written.time_ns, 0));
    throttled->written.time_ns = end_ns;
}

void scheduler_free(struct scheduler *scheduler)
{
    free(scheduler->threads);
    map_free(&scheduler->places);
}
