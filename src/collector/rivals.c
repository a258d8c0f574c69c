#include "collector/rivals.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/procfs.h"
#include "collector/tasks.h"

#define CHECK_INTERVAL_NS (200 * NS_PER_MS)
#define QUIET_NS (6 * CHECK_INTERVAL_NS)
#define WAITING_SHARE 0.03
/* A census asks after every process, and takes at most one part in so many of a core. */
#define DUTY 500
/* What was not used in so long may be used at once, so that a short spell gets its rival. */
#define SAVED_NS (30 * NS_PER_SECOND)
#define RIVALS_NAMED 4

struct busy_task {
    int64_t pid, ticks, processor;
    uint32_t thread;
};

/* One for the node, whichever process asks. */
static struct {
    struct map process_ns, process_ticks, thread_ticks;
    struct busy_task *busy; /* a process's tasks are adjacent */
    size_t count, capacity;
    int64_t begin_ns, end_ns, paid_off_ns;
} census;

/* Notes the task's total in `now`, and gives its growth. One not seen before has none. */
static int64_t growth(const struct map *before, struct map *now, uint32_t id, int64_t ticks)
{
    const uint64_t *known = map_find(before, id);
    *map_at(now, id) = (uint64_t)ticks;
    return known ? ticks - (int64_t)*known : 0;
}

static void add_busy(struct busy_task task)
{
    ARRAY_RESERVE(census.busy, census.capacity, census.count + 1);
    if (task.ticks > 0)
        census.busy[census.count++] = task;
}

static void count_threads(uint32_t pid, struct map *thread_ticks)
{
    DIR *list = task_list(pid);
    struct task_status status;
    for (uint32_t thread; (thread = task_list_next(list));)
        if (task_read_status_once(pid, thread, &status))
            add_busy((struct busy_task){
                pid, growth(&census.thread_ticks, thread_ticks, thread, status.cpu_ticks),
                status.processor, thread});
    if (list)
        closedir(list);
}

/* Most processes sleep, and their clock tells so for far less than /proc does. */
static bool has_stood_still(uint32_t pid, struct map *process_ns)
{
    struct timespec used;
    clockid_t clock = (clockid_t)(~pid << 3 | 2); /* how the kernel numbers a process's clock */
    if (clock_gettime(clock, &used) < 0)
        return false;
    bool is_known = map_find(&census.process_ns, pid);
    return !growth(&census.process_ns, process_ns, pid,
                   used.tv_sec * NS_PER_SECOND + used.tv_nsec) &&
           is_known;
}

static void take_census(int64_t now_ns)
{
    int64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    /* After a quiet time, the totals from before say nothing of the present. */
    bool is_first = now_ns - MAX(census.end_ns, census.paid_off_ns) > QUIET_NS;
    struct map process_ns = {0}, process_ticks = {0}, thread_ticks = {0};
    struct task_status status;
    census.count = 0;
    DIR *list = task_list(0);
    for (uint32_t pid; (pid = task_list_next(list));) {
        const uint64_t *known = map_find(&census.process_ticks, pid);
        if (has_stood_still(pid, &process_ns) && known) {
            *map_at(&process_ticks, pid) = *known;
            continue;
        }
        if (!task_read_status_once(pid, 0, &status))
            continue;
        int64_t ticks = growth(&census.process_ticks, &process_ticks, pid, status.cpu_ticks);
        ticks = known ? ticks : status.cpu_ticks;
        if (status.threads == 1)
            add_busy((struct busy_task){pid, ticks, status.processor, pid});
        else if (ticks > 0 || status.state == 'R')
            count_threads(pid, &thread_ticks);
    }
    if (list)
        closedir(list);
    map_free(&census.process_ns);
    map_free(&census.process_ticks);
    map_free(&census.thread_ticks);
    census.process_ns = process_ns;
    census.process_ticks = process_ticks;
    census.thread_ticks = thread_ticks;
    census.count = is_first ? 0 : census.count;
    census.begin_ns = census.end_ns;
    census.end_ns = now_ns;
    int64_t pause_ns =
        MAX((clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns) * DUTY, CHECK_INTERVAL_NS);
    census.paid_off_ns = MAX(census.paid_off_ns, now_ns - SAVED_NS) + pause_ns;
}

static void rank_among(struct busy_task worst[RIVALS_NAMED], struct busy_task process)
{
    for (size_t i = 0; i < RIVALS_NAMED; i++) {
        if (process.ticks > worst[i].ticks) {
            struct busy_task displaced = worst[i];
            worst[i] = process;
            process = displaced;
        }
    }
}

static void post_rival(struct watched *watched, uint32_t thread, struct busy_task rival,
                       int64_t now_ns)
{
    char title[96];
    struct task_status status;
    procfs_title(rival.pid, title, sizeof title);
    if (!*title && task_read_status_once(rival.pid, 0, &status))
        STRING_COPY(title, status.name);
    struct event event = {EVENT_RIVAL, thread, text_of(""), now_ns};
    event.rival = (struct rival){watched_keep(watched, text_of(title)), rival.pid, census.begin_ns,
                                 rival.ticks * NS_PER_SECOND / sysconf(_SC_CLK_TCK)};
    watched_post(watched, &event);
}

static void name_rivals(struct watched *watched, uint32_t thread, int64_t now_ns)
{
    cpu_set_t allowed[8];
    if (sched_getaffinity((pid_t)thread, sizeof allowed, allowed) < 0)
        return;
    struct busy_task worst[RIVALS_NAMED] = {0}, process = {0};
    for (size_t i = 0; i < census.count; i++) {
        const struct busy_task *task = &census.busy[i];
        if (task->pid != process.pid) {
            rank_among(worst, process);
            process = (struct busy_task){task->pid};
        }
        if (task->thread != thread && CPU_ISSET_S((size_t)task->processor, sizeof allowed, allowed))
            process.ticks += task->ticks;
    }
    rank_among(worst, process);
    for (size_t i = 0; i < RIVALS_NAMED && worst[i].ticks; i++)
        post_rival(watched, thread, worst[i], now_ns);
}

void rivals_watch(struct rivals *rivals, struct watched *watched, uint32_t thread,
                  int64_t waiting_ns, int64_t now_ns)
{
    int64_t interval_ns = now_ns - rivals->since_ns;
    if (thread == rivals->thread && interval_ns < CHECK_INTERVAL_NS)
        return;
    bool waited = thread == rivals->thread &&
                  (double)(waiting_ns - rivals->waiting_ns) > WAITING_SHARE * (double)interval_ns;
    /* A census from before the thread was watched names processes that it never met. */
    *rivals = (struct rivals){thread, now_ns, waiting_ns,
                              thread == rivals->thread ? rivals->census_ns : census.end_ns};
    if (!waited)
        return;
    if (now_ns - census.end_ns >= CHECK_INTERVAL_NS && now_ns >= census.paid_off_ns)
        take_census(now_ns);
    if (rivals->census_ns != census.end_ns && census.begin_ns >= watched->process.begin_ns)
        name_rivals(watched, thread, now_ns);
    rivals->census_ns = census.end_ns;
}
