#include "analysis/speed/shared_cores.h"

#include <inttypes.h>
#include <math.h>

#include "analysis/speed/clues.h"
#include "analysis/speed/wording.h"

#define LONGEST_NS (10 * NS_PER_SECOND)
#define MOST_SLOWDOWN 1.6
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

double own_transfer_ns(const struct fault *fault, const struct pace *pace)
{
    const struct member_pace *own = &pace->members[fault->worst];
    if (fault->cause != CAUSE_CPU_CONTENTION || pace->is_on_devices || !own->steps ||
        !own->use_ns[STEP_USE_OVERLAP])
        return 0;
    struct clues clues;
    clues_find(&clues, fault, pace);
    double share =
        clues.rival_pid == pace->team.ranks[fault->worst]->id.pid ? clues.rival_share : 0;
    clues_free(&clues);
    return MIN(share * (double)own->ns, (double)own->use_ns[STEP_USE_OVERLAP]) / (double)own->steps;
}

static bool waits_little(const struct fault *fault, const struct pace *pace)
{
    double share = 1 - own_transfer_ns(fault, pace) / MAX(fault_excess(fault, MEASURE_OWN), 1);
    return 1 + (fault->slowdown - 1) * share < MOST_SLOWDOWN_BY_WAITING;
}

/* All ranks were slower for a moment, and nothing in the job explains it. */
static bool is_passing_spell(const struct fault *fault, const struct pace *pace)
{
    bool is_of_machine = fault->cause == CAUSE_COMPUTE || fault->cause == CAUSE_NETWORK ||
                         fault->cause == CAUSE_CPU_CONTENTION;
    if (!is_of_machine || !fault_is_over(fault, pace) || fault->slowdown >= MOST_SLOWDOWN)
        return false;
    /* From first to last, so that spells that keep coming back are a finding. */
    int64_t first = pace->sheet.rows[fault_first_row(fault, pace)].step,
            last = pace->sheet.rows[fault_last_row(fault, pace)].step;
    if (fault->seen.of[MEASURE_STEP] / fault->steps * (double)(last - first + 1) > LONGEST_NS)
        return false;
    notes_add(&pace->team.source->notes,
              "From step %" PRId64 " to %" PRId64
              ", slow steps took %.2f times as long as before. A shared machine varies so, and a "
              "spell that is over is a finding only if it lasted 10 s.",
              first, last, fault->slowdown);
    return true;
}

bool is_shared_core(const struct fault *fault, const struct pace *pace)
{
    const float *usual = fault->usual.of;
    if (fault->shape == FAULT_SHIFT)
        return is_passing_spell(fault, pace);
    if (fault->shape != FAULT_STRAGGLER || fault->seen.of[MEASURE_STEP] > LONGEST_NS ||
        usual[MEASURE_ON_CPU] < usual[MEASURE_OWN] / 2)
        return false;
    bool is_slower =
        fault->cause == CAUSE_COMPUTE && fault->slowdown < MOST_SLOWDOWN && slows_all_phases(fault);
    bool waits = fault->cause == CAUSE_CPU_CONTENTION && waits_little(fault, pace);
    if (is_slower || waits)
        notes_add(&pace->team.source->notes,
                  "For %.0f steps the CPU of rank %" PRId64 " was %s than the others'. Cores of a "
                  "shared machine differ so, and it is a finding only once it has lasted 10 s.",
                  fault->steps, pace->team.ranks[fault->worst]->rank, waits ? "busier" : "slower");
    return is_slower || waits;
}
