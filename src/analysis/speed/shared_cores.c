#include "analysis/speed/shared_cores.h"

#include <inttypes.h>
#include <math.h>

#define LONGEST_NS (10 * NS_PER_SECOND)
#define MOST_SLOWDOWN 1.6
/* The last to arrive also shares its core with the transfer. */
#define MOST_SLOWDOWN_BY_WAITING 1.1
/* Shares of the rank's own time, and of the step. */
#define MAIN_PHASE 0.2
#define LEAST_IN_ONE_PHASE 0.05

/* More work shows in some phases, and a slower core in all alike. */
static bool slows_all_phases(const struct fault *fault)
{
    const float *seen = fault->seen.of, *usual = fault->usual.of;
    double common = INFINITY;
    int main_phases = 0;
    for (int at = MEASURE_PHASES; at < MEASURE_PHASES + PHASE_COUNT; at++) {
        if (usual[at] > MAIN_PHASE * usual[MEASURE_OWN]) {
            common = MIN(common, seen[at] / usual[at]);
            main_phases++;
        }
    }
    if (main_phases < 2)
        return false;
    double waiting_ns = MAX(fault_excess(fault, MEASURE_PARTS + PART_CPU_WAIT), 0) * fault->steps;
    double beyond_ns = seen[MEASURE_OWN] - MAX(common, 1) * usual[MEASURE_OWN] - waiting_ns;
    return beyond_ns < LEAST_IN_ONE_PHASE * seen[MEASURE_STEP];
}

bool is_shared_core(const struct fault *fault, const struct pace *pace)
{
    const float *usual = fault->usual.of;
    if (fault->shape != FAULT_STRAGGLER || fault->seen.of[MEASURE_STEP] > LONGEST_NS ||
        usual[MEASURE_ON_CPU] < usual[MEASURE_OWN] / 2)
        return false;
    bool is_slower =
        fault->cause == CAUSE_COMPUTE && fault->slowdown < MOST_SLOWDOWN && slows_all_phases(fault);
    bool waits = fault->cause == CAUSE_CPU_CONTENTION && fault->slowdown < MOST_SLOWDOWN_BY_WAITING;
    if (is_slower || waits)
        notes_add(&pace->team.source->notes,
                  "For %.0f steps the CPU of rank %" PRId64 " was %s than the others'. Cores of a "
                  "shared machine differ so, and it is a finding only once it has lasted 10 s.",
                  fault->steps, pace->team.ranks[fault->worst]->rank, waits ? "busier" : "slower");
    return is_slower || waits;
}
