#include "model/parts.h"

#include "base/macros.h"

static bool keeps_a_cpu_busy(int activity)
{
    return activity == ACTIVITY_NONE || activity == ACTIVITY_GC;
}

/*
 * The kernel does not say when a thread waited. Its runnable time is taken to fill work and GC
 * first and the rest after that, and to hold the same share of waiting throughout.
 */
void parts_of_step(const struct step *step, int64_t parts[PART_COUNT])
{
    double busy_ns = 0, rest_ns = 0;
    for (int i = 0; i < ACTIVITY_COUNT; i++) {
        parts[i] = step->activity_ns[i];
        *(keeps_a_cpu_busy(i) ? &busy_ns : &rest_ns) += (double)parts[i];
    }
    parts[PART_CPU_WAIT] = 0;
    if (!(step->flags & STEP_SCHEDULER_KNOWN) || !step->waiting_ns)
        return;
    double runnable_ns = (double)step->on_cpu_ns + (double)step->waiting_ns;
    double waiting_share = (double)step->waiting_ns / runnable_ns;
    double busy_share = runnable_ns < busy_ns ? runnable_ns / busy_ns : 1;
    double rest_share = rest_ns > 0 ? MIN(MAX(runnable_ns - busy_ns, 0) / rest_ns, 1) : 0;
    for (int i = 0; i < ACTIVITY_COUNT; i++) {
        double share = waiting_share * (keeps_a_cpu_busy(i) ? busy_share : rest_share);
        int64_t moved_ns = MIN((int64_t)((double)parts[i] * share), parts[i]);
        parts[i] -= moved_ns;
        parts[PART_CPU_WAIT] = saturating_add(parts[PART_CPU_WAIT], moved_ns);
    }
}

const char *part_name(int part)
{
    return part == PART_CPU_WAIT ? "cpu_wait" : activity_name(part);
}
