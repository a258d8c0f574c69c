#include "collector/memory_sampler.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/procfs.h"
#include "collector/tasks.h"

#define ACTIVE_INTERVAL_NS (15 * NS_PER_MS)
#define IDLE_INTERVAL_NS (200 * NS_PER_MS)
#define SIGN_OF_LIFE_NS NS_PER_SECOND
/* PSS walks the job's page tables, so it gets a fixed share of the time however large they are. */
#define PSS_DUTY 1000
#define CALM_PSS_DUTY 5000 /* for a worker, and while RSS is within a tenth of what it was */
/* Workers may be new in each epoch, so their first readings share one allowance. */
#define PSS_SAVED_NS (30 * NS_PER_SECOND)
#define SAME_PASS_NS NS_PER_MS
#define SMALLEST_CHANGE (256 << 10)

enum { STATM_MAPPED, STATM_RESIDENT, STATM_SHARED, STATM_WRITABLE = 5, STATM_COUNT };

void memory_sampler_init(struct memory_sampler *sampler, int64_t pid)
{
    *sampler = (struct memory_sampler){0};
    cgroup_find(&sampler->cgroup, pid, "memory");
    for (size_t i = 0; i < MEMORY_COUNTER_COUNT; i++)
        sampler->values[i] = -1;
    sampler->kills = cgroup_memory_kills(&sampler->cgroup);
}

/* False for a process that is already giving up its memory. */
static bool read_statm(int64_t pid, int64_t bytes[STATM_COUNT])
{
    char line[256], *at = line;
    task_read_often(pid, 0, "statm", line, sizeof line);
    for (size_t i = 0; i < STATM_COUNT; i++)
        bytes[i] = strtoll(at, &at, 10) * sysconf(_SC_PAGESIZE);
    return bytes[STATM_RESIDENT] > 0;
}

static unsigned set(struct memory_sampler *sampler, enum memory_counter counter, int64_t value,
                    int64_t tolerance)
{
    value = MAX(value, 0);
    if (sampler->values[counter] >= 0 && llabs(value - sampler->values[counter]) <= tolerance)
        return 0;
    sampler->values[counter] = value;
    return 1U << counter;
}

static unsigned sample_pss(struct memory_sampler *sampler, const struct process *process,
                           int64_t now_ns)
{
    static int64_t paid_off_ns;
    bool is_worker = process->facts.role == ROLE_LOADER_WORKER;
    bool is_new_worker = is_worker && !sampler->pss_ns;
    int64_t rss = sampler->values[MEMORY_RSS];
    bool is_calm = is_worker || llabs(rss - sampler->rss_at_pss) <= rss / 10;
    int64_t pause_ns = sampler->pss_cost_ns * (is_calm ? CALM_PSS_DUTY : PSS_DUTY);
    if (now_ns < (is_new_worker ? paid_off_ns : sampler->pss_ns + MAX(pause_ns, IDLE_INTERVAL_NS)))
        return 0;
    char lines[512];
    int64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    task_read_entry(process->id.pid, 0, "smaps_rollup", lines, sizeof lines);
    int64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
    if (is_new_worker)
        paid_off_ns = MAX(paid_off_ns, now_ns - PSS_SAVED_NS) + cost_ns * PSS_DUTY;
    sampler->pss_ns = now_ns;
    sampler->pss_cost_ns = cost_ns;
    sampler->rss_at_pss = rss;
    int64_t kilobytes = procfs_number_in(lines, "Pss:");
    return kilobytes > 0 ? set(sampler, MEMORY_PSS, kilobytes * 1024, SMALLEST_CHANGE) : 0;
}

/* Most processes of a node are in one group, and come one after another in a pass. */
static struct headroom shared_headroom(const struct cgroup *cgroup, int64_t now_ns,
                                       enum urgency urgency)
{
    static struct cgroup read_in;
    static struct headroom room;
    static int64_t read_ns;
    if (urgency == SAMPLE_EVERYTHING || llabs(now_ns - read_ns) > SAME_PASS_NS ||
        strcmp(read_in.directory, cgroup->directory) != 0) {
        room = headroom_shared_in(cgroup);
        read_in = *cgroup;
        read_ns = now_ns;
    }
    return room;
}

static unsigned sample_limits(struct memory_sampler *sampler, struct process *process,
                              struct headroom shared, const int64_t bytes[STATM_COUNT])
{
    struct headroom room =
        headroom_of(process->id.pid, shared, bytes[STATM_MAPPED], bytes[STATM_WRITABLE]);
    if (!room.name)
        return 0;
    STRING_COPY(process->limit_name, room.name);
    int64_t own = bytes[STATM_RESIDENT] - bytes[STATM_SHARED];
    int64_t others = room.is_shared ? room.limit - room.available - own : 0;
    return set(sampler, MEMORY_LIMIT, room.limit, 0) |
           set(sampler, MEMORY_AVAILABLE, room.available, room.available / 200) |
           set(sampler, MEMORY_OTHER_PROCESSES, others, MAX(others / 50, SMALLEST_CHANGE));
}

unsigned memory_sampler_update(struct memory_sampler *sampler, struct process *process,
                               int64_t tensor_bytes, int64_t now_ns, enum urgency urgency)
{
    bool limits_due = urgency == SAMPLE_EVERYTHING || now_ns >= sampler->limits_due_ns;
    if (now_ns - sampler->sampled_ns <
            (urgency == SAMPLE_EVERYTHING ? NS_PER_MS : ACTIVE_INTERVAL_NS) ||
        (urgency == SAMPLE_IF_STALE && !limits_due))
        return 0;
    sampler->sampled_ns = now_ns;
    /* Read before the process is seen to be well, so that its own kill is not in the count. */
    int64_t kills = limits_due ? cgroup_memory_kills(&sampler->cgroup) : sampler->kills;
    int64_t bytes[STATM_COUNT];
    if (!read_statm(process->id.pid, bytes))
        return 0;
    int64_t own = bytes[STATM_RESIDENT] - bytes[STATM_SHARED];
    unsigned changed = set(sampler, MEMORY_RSS, bytes[STATM_RESIDENT], SMALLEST_CHANGE) |
                       set(sampler, MEMORY_PRIVATE, own, SMALLEST_CHANGE) |
                       set(sampler, MEMORY_OUTSIDE_TENSORS, own - tensor_bytes, SMALLEST_CHANGE) |
                       set(sampler, MEMORY_MAPPED_OUTSIDE_TENSORS,
                           bytes[STATM_WRITABLE] - tensor_bytes, SMALLEST_CHANGE);
    /* So that readers can tell a rank that is idle from a node that has gone. */
    if (process->facts.role == ROLE_RANK && process->facts.world_size > 1 &&
        now_ns - sampler->shown_ns >= SIGN_OF_LIFE_NS)
        changed |= 1U << MEMORY_RSS;
    if (changed)
        sampler->shown_ns = now_ns;
    if (limits_due) {
        /* A victim can run on for a moment, so a new count holds only once it has been seen twice.
         */
        sampler->kills = kills == sampler->newer_kills ? kills : sampler->kills;
        sampler->newer_kills = kills;
        /* On a common grid, and never so soon that twice is no proof. */
        sampler->limits_due_ns =
            (now_ns + IDLE_INTERVAL_NS * 3 / 2) / IDLE_INTERVAL_NS * IDLE_INTERVAL_NS;
        changed |= sample_limits(sampler, process,
                                 shared_headroom(&sampler->cgroup, now_ns, urgency), bytes);
    }
    return changed | sample_pss(sampler, process, now_ns);
}

bool memory_sampler_saw_kill(const struct memory_sampler *sampler)
{
    return sampler->kills >= 0 && cgroup_memory_kills(&sampler->cgroup) > sampler->kills;
}
