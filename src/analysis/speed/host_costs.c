/* The loader, GC, I/O or the wait for a CPU, where it takes over a tenth of the time. */
#include <stdlib.h>

#include "analysis/speed/searches.h"
#include "analysis/speed/shared_cores.h"

#define WORTH_A_FINDING 0.10
/* Other ranks are named along with one that is over the mark from this share on. */
#define WORTH_NAMING 0.05
#define LEAST_NS (100 * NS_PER_MS)
#define FEWEST_TIMES 3
/* Slices of time hold a job's imports for a while. */
#define FEWEST_SLICES 10
/* Prefetched batches or the page cache can hide a cost for about so many steps. */
#define HIDDEN_STEPS 32

/*
 * Whether the fault tells only a part of what its cause costs. A rise soon after the start does if
 * the steps before it had begun to pay too.
 */
static bool tells_part(const struct fault *fault, const struct pace *pace)
{
    if (fault->shape != FAULT_SHIFT)
        return fault->shape == FAULT_UNEVEN;
    int measure = MEASURE_PARTS + part_of_cause(fault->cause);
    return pace->sheet.rows[fault_first_row(fault, pace)].step <=
               pace->sheet.rows[0].step + HIDDEN_STEPS &&
           fault->usual.of[measure] > WORTH_NAMING * fault->seen.of[measure];
}

static double explained_ns(const struct faults *faults, const struct pace *pace, uint32_t member,
                           enum cause cause)
{
    double ns = 0;
    for (const struct fault *fault = faults->items; fault < faults->items + faults->count;
         fault++) {
        if (fault->cause != cause || !fault->excess[member] || tells_part(fault, pace))
            continue;
        /* One finding on a cause is enough for a rank. */
        if (fault->shape != FAULT_STALL)
            return (double)pace->members[member].parts[part_of_cause(cause)].ns;
        for (size_t row = 0; row < pace->sheet.count; row++)
            ns += fault->excess[member][row] * pace->sheet.rows[row].weight;
    }
    return ns;
}

/* One long collection or one slow batch is no habit. One slow checkpoint is. */
static bool is_costly(const struct pace *pace, uint32_t member, int part, double ns)
{
    const struct member_pace *own = &pace->members[member];
    const struct part_total *total = &own->parts[part];
    bool by_time = pace->team.ranks[member]->step_source == STEPS_BY_TIME;
    bool recurs = total->steps >= FEWEST_TIMES &&
                  (double)(total->ns - total->worst_ns) > WORTH_NAMING * (double)own->ns;
    return ns > WORTH_A_FINDING * (double)own->ns && ns >= LEAST_NS &&
           own->steps >= (by_time ? FEWEST_SLICES : FEWEST_TIMES) &&
           (recurs || part == ACTIVITY_IO);
}

static void consider(struct faults *faults, const struct pace *pace, enum cause cause)
{
    int part = part_of_cause(cause);
    float *shares = xcalloc(pace->team.count, sizeof *shares);
    uint32_t worst = NO_MEMBER;
    double worst_ns = 0;
    for (uint32_t member = 0; member < pace->team.count; member++) {
        const struct member_pace *own = &pace->members[member];
        double all_ns = (double)own->parts[part].ns,
               ns = all_ns - explained_ns(faults, pace, member, cause);
        if (ns > WORTH_NAMING * (double)own->ns)
            shares[member] = (float)(ns / all_ns);
        if (ns > worst_ns && is_costly(pace, member, part, ns)) {
            worst = member;
            worst_ns = ns;
        }
    }
    if (worst == NO_MEMBER) {
        free(shares);
        return;
    }
    struct fault *fault = faults_add(faults, pace, FAULT_HOST_COST);
    fault->cause = cause;
    fault->worst = worst;
    fault->part = part;
    fault->part_share = shares;
    for (size_t member = 0; member < pace->team.count; member++)
        fault->members[member] = shares[member] > 0;
    memset(fault->rows, true, pace->sheet.count);
    fault->steps = (double)pace->members[worst].steps;
    fault->seen.of[MEASURE_STEP] = (float)pace->members[worst].ns;
    fault->seen.of[MEASURE_PARTS + part] = (float)worst_ns;
    if (part == ACTIVITY_LOADER || part == ACTIVITY_IO)
        fault->seen.of[MEASURE_PHASES + (part == ACTIVITY_LOADER ? PHASE_LOADER : PHASE_NONE)] =
            (float)worst_ns;
    if (!is_costly(pace, worst, part, worst_ns - own_transfer_ns(fault, pace) * fault->steps))
        return faults_remove(faults, pace, faults->count - 1);
    for (size_t i = faults->count; i-- > 0;)
        if (faults->items[i].cause == cause && tells_part(&faults->items[i], pace))
            faults_remove(faults, pace, i);
}

void find_host_costs(struct faults *faults, const struct pace *pace)
{
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        if (part_of_cause(cause) >= 0)
            consider(faults, pace, cause);
}
