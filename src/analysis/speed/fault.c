#include "analysis/speed/fault.h"

#include <stdlib.h>

#include "analysis/speed/rhythm.h"

/* Shares of own time, and of the step. */
#define LEAST_QUEUED_SHARE 0.2
#define THROTTLED_SHARE 0.25

struct fault *faults_add(struct faults *faults, const struct pace *pace, enum fault_shape shape)
{
    ARRAY_RESERVE(faults->items, faults->capacity, faults->count + 1);
    struct fault *fault = &faults->items[faults->count++];
    *fault = (struct fault){shape, .witness = NO_MEMBER, .is_on_devices = pace->is_on_devices};
    fault->members = xcalloc(pace->team.count, sizeof *fault->members);
    fault->rows = xcalloc(pace->sheet.count, sizeof *fault->rows);
    fault->excess = xcalloc(pace->team.count, sizeof *fault->excess);
    return fault;
}

static float *excess_of(struct fault *fault, const struct pace *pace, uint32_t member)
{
    if (!fault->excess[member])
        fault->excess[member] = xcalloc(pace->sheet.count, sizeof **fault->excess);
    return fault->excess[member];
}

void fault_weigh(struct fault *fault, const struct pace *pace, uint32_t member, size_t row,
                 const struct cell *usual)
{
    const struct row *at = &pace->sheet.rows[row];
    cell_add(&fault->seen, &at->cells[member], at->weight);
    cell_add(&fault->usual, usual, at->weight);
    fault->steps += at->weight;
    fault->members[member] = fault->rows[row] = true;
}

void fault_peel(struct fault *fault, struct pace *pace, uint32_t member, size_t row,
                const struct cell *usual)
{
    struct cell *cell = &pace->sheet.rows[row].cells[member];
    excess_of(fault, pace, member)[row] = cell->of[MEASURE_OWN] - usual->of[MEASURE_OWN];
    for (int i = 0; i < MEASURE_COUNT; i++)
        if (i >= MEASURE_PARTS || (i >= MEASURE_OWN && i <= MEASURE_THROTTLED))
            cell->of[i] = usual->of[i];
}

void fault_share_out(struct fault *fault, const struct pace *pace)
{
    for (size_t row = 0; row < pace->sheet.count; row++) {
        float share_ns = 0;
        for (size_t member = 0; member < pace->team.count; member++)
            share_ns += excess_of(fault, pace, (uint32_t)member)[row] / (float)pace->team.count;
        for (size_t member = 0; member < pace->team.count; member++)
            fault->excess[member][row] -= share_ns;
    }
}

void faults_merge(struct faults *faults, const struct pace *pace, size_t into, size_t from)
{
    struct fault *kept = &faults->items[into], *other = &faults->items[from];
    if (fault_excess(other, MEASURE_OWN) > fault_excess(kept, MEASURE_OWN)) {
        kept->worst = other->worst;
        kept->witness = other->witness;
    }
    cell_add(&kept->seen, &other->seen, 1);
    cell_add(&kept->usual, &other->usual, 1);
    kept->steps += other->steps;
    kept->scattered &= other->scattered;
    for (size_t row = 0; row < pace->sheet.count; row++)
        kept->rows[row] |= other->rows[row];
    for (uint32_t member = 0; member < pace->team.count; member++) {
        kept->members[member] |= other->members[member];
        for (size_t row = 0; other->excess[member] && row < pace->sheet.count; row++)
            excess_of(kept, pace, member)[row] += other->excess[member][row];
    }
    faults_remove(faults, pace, from);
}

void faults_remove(struct faults *faults, const struct pace *pace, size_t index)
{
    struct fault *fault = &faults->items[index];
    for (size_t member = 0; member < pace->team.count; member++)
        free(fault->excess[member]);
    free(fault->excess);
    free(fault->members);
    free(fault->rows);
    free(fault->transfer_share);
    free(fault->routes);
    free(fault->part_share);
    rhythm_free(fault->rhythm);
    memmove(fault, fault + 1, (--faults->count - index) * sizeof *fault);
}

double fault_excess(const struct fault *fault, int measure)
{
    return fault->steps > 0 ? (fault->seen.of[measure] - fault->usual.of[measure]) / fault->steps
                            : 0;
}

enum phase fault_phase(const struct fault *fault)
{
    int most = 0;
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        if (fault_excess(fault, MEASURE_PHASES + phase) >
            fault_excess(fault, MEASURE_PHASES + most))
            most = phase;
    return most;
}

int part_of_cause(enum cause cause)
{
    switch (cause) {
    case CAUSE_DATALOADER:
        return ACTIVITY_LOADER;
    case CAUSE_GC:
        return ACTIVITY_GC;
    case CAUSE_IO:
        return ACTIVITY_IO;
    case CAUSE_CPU_CONTENTION:
        return PART_CPU_WAIT;
    default:
        return -1;
    }
}

/* A host that mostly waits for its device, and now keeps a CPU busy between the phases. */
static bool is_host_bound(const struct fault *fault, double extra_ns)
{
    const float *usual = fault->usual.of;
    return fault_phase(fault) == PHASE_NONE &&
           usual[MEASURE_PHASES + PHASE_NONE] < usual[MEASURE_OWN] / 2 &&
           usual[MEASURE_ON_CPU] < usual[MEASURE_OWN] / 2 &&
           fault_excess(fault, MEASURE_ON_CPU) > extra_ns / 2;
}

/* The extra time is where the device may have idled. A slow one would also lengthen its queue. */
static bool device_waits_for_host(const struct fault *fault)
{
    const float *usual = fault->usual.of;
    double extra_ns = fault_excess(fault, MEASURE_OWN),
           exposed_ns = fault_excess(fault, MEASURE_EXPOSED);
    double queued_share = 1 - usual[MEASURE_EXPOSED] / MAX(usual[MEASURE_OWN], 1);
    return extra_ns > 0 &&
           extra_ns - exposed_ns <= extra_ns * MAX(queued_share, LEAST_QUEUED_SHARE) / 2;
}

/* Cards that all run at their power limit are no reason for one to be slower. */
static bool is_throttled(const struct fault *fault)
{
    return fault_excess(fault, MEASURE_DEVICE_THROTTLED) * fault->steps >
               THROTTLED_SHARE * fault->seen.of[MEASURE_STEP] &&
           fault->usual.of[MEASURE_DEVICE_THROTTLED] < fault->seen.of[MEASURE_DEVICE_THROTTLED] / 2;
}

/* On a busy machine more work means more waiting too, which is then no cause of its own. */
static double excess_of_part(const struct fault *fault, int part)
{
    const float *usual = fault->usual.of;
    double ns = fault_excess(fault, MEASURE_PARTS + part);
    if (part != PART_CPU_WAIT || usual[MEASURE_ON_CPU] <= 0)
        return ns;
    double more_work_ns = MAX(fault_excess(fault, MEASURE_ON_CPU), 0);
    return ns - more_work_ns * usual[MEASURE_PARTS + PART_CPU_WAIT] / usual[MEASURE_ON_CPU];
}

enum cause fault_find_cause(const struct fault *fault)
{
    enum cause most = CAUSE_COMPUTE;
    double most_ns = fault_excess(fault, MEASURE_PARTS + ACTIVITY_NONE) +
                     fault_excess(fault, MEASURE_PARTS + ACTIVITY_DEVICE_WAIT);
    for (int cause = 0; cause < CAUSE_COUNT; cause++) {
        int part = part_of_cause(cause);
        if (part >= 0 && excess_of_part(fault, part) > most_ns) {
            most = cause;
            most_ns = excess_of_part(fault, part);
        }
    }
    if (most != CAUSE_COMPUTE)
        return most;
    if (is_throttled(fault))
        return CAUSE_DEVICE_THROTTLE;
    bool host_lags =
        fault->is_on_devices ? device_waits_for_host(fault) : is_host_bound(fault, most_ns);
    return host_lags ? CAUSE_HOST_BOUND : CAUSE_COMPUTE;
}

size_t fault_first_row(const struct fault *fault, const struct pace *pace)
{
    const bool *first = memchr(fault->rows, true, pace->sheet.count);
    return first ? (size_t)(first - fault->rows) : SIZE_MAX;
}

size_t fault_last_row(const struct fault *fault, const struct pace *pace)
{
    const bool *last = memrchr(fault->rows, true, pace->sheet.count);
    return last ? (size_t)(last - fault->rows) : SIZE_MAX;
}

double fault_step_count(const struct fault *fault, const struct pace *pace)
{
    double steps = 0;
    for (size_t row = 0; row < pace->sheet.count; row++)
        steps += fault->rows[row] ? pace->sheet.rows[row].weight : 0;
    return steps;
}
