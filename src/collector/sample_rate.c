#include "collector/sample_rate.h"

#include <stdio.h>

#include "base/procfs.h"

#define HIGHEST_HZ 5000
#define LOWEST_HZ 5
#define WINDOW_NS (250 * NS_PER_MS)
/* Of one core, for all processes together. The rest is for draining their rings. */
#define WORK_PERCENT 25
/* More than this is spent once, on reading a library's symbols, and no rate would avoid it. */
#define LONGEST_WORK_NS (2 * NS_PER_MS)
#define ENOUGH_SAMPLES 20

static int64_t all_work_ns;

static void withdraw_note(struct process *process, const char *note)
{
    char *at = *note ? strstr(process->notes, note) : NULL;
    if (at) {
        const char *rest = at + strlen(note) + 1;
        memmove(at, rest, strlen(rest) + 1);
    }
}

static bool lower(struct sample_rate *rate, struct process *process, int64_t hz, const char *cause)
{
    if (hz >= rate->hz)
        return false;
    rate->hz = (uint32_t)hz;
    withdraw_note(process, rate->note);
    snprintf(rate->note, sizeof rate->note, "CPU sampling%s was lowered from %s Hz to %s Hz: %s.",
             process->facts.role == ROLE_LOADER_WORKER ? " of a loader worker" : "",
             count_label(process->facts.host.sample_hz).text, count_label(hz).text, cause);
    process_note(process, "%s", rate->note);
    return true;
}

void sample_rate_init(struct sample_rate *rate, struct process *process, int64_t now_ns)
{
    *rate = (struct sample_rate){process->facts.host.sample_hz, now_ns, all_work_ns};
    lower(rate, process, HIGHEST_HZ, "that is the most that steptrace takes");
    int64_t kernel_hz = procfs_number("/proc/sys/kernel/perf_event_max_sample_rate", "");
    if (kernel_hz > 0)
        lower(rate, process, kernel_hz, "kernel.perf_event_max_sample_rate allows no more");
}

void sample_rate_count_work(int64_t cpu_ns)
{
    all_work_ns += MIN(cpu_ns, LONGEST_WORK_NS);
}

/* Down to 1, 2 or 5 and zeros, so that the ranks of a job mostly share one note. */
static int64_t round_rate(int64_t hz)
{
    int64_t unit = 1;
    while (hz / unit >= 10)
        unit *= 10;
    return unit * (hz >= 5 * unit ? 5 : hz >= 2 * unit ? 2 : 1);
}

bool sample_rate_review(struct sample_rate *rate, struct process *process, int64_t now_ns)
{
    int64_t elapsed_ns = now_ns - rate->window_begin_ns;
    if (elapsed_ns < WINDOW_NS)
        return false;
    int64_t percent = 100 * (all_work_ns - rate->all_work_before_ns) / elapsed_ns;
    bool lost_many = rate->lost >= ENOUGH_SAMPLES && rate->lost > rate->taken / 4;
    int64_t hz = rate->hz;
    if (percent > WORK_PERCENT && rate->taken)
        hz = hz * WORK_PERCENT * 4 / 5 / percent;
    /* One window of losses may be a single stall. */
    if (lost_many && rate->lost_many_before)
        hz = MIN(hz, rate->hz / 2);
    rate->lost_many_before = lost_many && hz == rate->hz;
    rate->window_begin_ns = now_ns;
    rate->all_work_before_ns = all_work_ns;
    rate->taken = rate->lost = 0;
    return hz < rate->hz &&
           lower(rate, process, MAX(round_rate(hz), LOWEST_HZ), "the collector could not keep up");
}
