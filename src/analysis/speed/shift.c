/* The whole job is slower than it was. */
#include <math.h>
#include <stdlib.h>

#include "analysis/speed/episodes.h"
#include "analysis/speed/searches.h"
#include "base/quantile.h"

#define LEAST_RISE 0.05
#define NOISE_FACTOR 3
#define CHANCE 0.1
#define SHORTEST 8
#define LONGEST_WINDOW 64
#define SPIKE_FACTOR 5
/* The same code on a shared or boosting CPU varies this much, with nothing to be done about it. */
#define LEAST_RISE_ON_CPU 0.3

/* The last to arrive waits for the transfer alone. */
static double least_transfer_ns(const struct sheet *sheet, size_t row)
{
    double least_ns = INFINITY;
    for (size_t member = 0; member < sheet->width; member++)
        least_ns = MIN(least_ns, sheet->rows[row].cells[member].of[MEASURE_TRANSFER]);
    return least_ns;
}

static double noise_of(const double *levels, size_t count, double *scratch)
{
    for (size_t row = 1; row < count; row++)
        scratch[row - 1] = fabs(levels[row] - levels[row - 1]) / MAX(levels[row], 1);
    return quantile(scratch, count - 1, 0.5);
}

/* Each row over the best stretch before it. A rise can begin in the first one's second half. */
static void find_rises(const double *levels, size_t count, size_t window, double *rises)
{
    double best = INFINITY, scratch[LONGEST_WINDOW];
    for (size_t row = 0; row < count; row++) {
        if (row == 0 || row > window) {
            memcpy(scratch, levels + row - MIN(row, window), window * sizeof *scratch);
            double median = quantile(scratch, window, 0.5);
            best = MIN(best, median);
        }
        rises[row] = row > window / 2 ? levels[row] / MAX(best, 1) - 1 : 0;
    }
}

/* A checkpoint among slightly slower steps would otherwise pass for their cause. */
static void leave_out_spikes(const double *rises, size_t count, bool *marked)
{
    double *values = xcalloc(count, sizeof *values);
    size_t used = 0;
    for (size_t row = 0; row < count; row++)
        if (marked[row])
            values[used++] = rises[row];
    double most = MAX(SPIKE_FACTOR * quantile(values, used, 0.5), 1);
    for (size_t row = 0; row < count; row++)
        marked[row] &= rises[row] <= most;
    free(values);
}

static struct cell mean_before(const struct sheet *sheet, uint32_t member, size_t first, size_t end)
{
    struct cell mean = {0};
    for (size_t row = first; row < end; row++)
        cell_add(&mean, &sheet->rows[row].cells[member], 1 / (double)(end - first));
    return mean;
}

static double moving_ns(const struct cell *cell)
{
    return cell->of[MEASURE_TRANSFER] + cell->of[MEASURE_OVERLAP];
}

static void take_rows(struct fault *fault, struct pace *pace, size_t first, size_t end)
{
    const struct sheet *sheet = &pace->sheet;
    double most_ns = -INFINITY;
    for (uint32_t member = 0; member < sheet->width; member++) {
        struct cell usual = mean_before(sheet, member, first, end);
        double own_ns = 0;
        for (size_t row = end; row < sheet->count; row++) {
            if (fault->rows[row]) {
                fault_weigh(fault, pace, member, row, &usual);
                fault_peel(fault, pace, member, row, &usual);
                own_ns += fault->excess[member][row];
            }
        }
        fault->worst = own_ns > most_ns ? member : fault->worst;
        most_ns = MAX(most_ns, own_ns);
    }
}

static void blame_transfers(struct fault *fault, const struct pace *pace)
{
    fault->cause = CAUSE_NETWORK;
    fault->transfer_share = xcalloc(pace->sheet.count, sizeof *fault->transfer_share);
    for (size_t row = 0; row < pace->sheet.count; row++) {
        struct cell mean = row_mean(&pace->sheet, row);
        if (fault->rows[row] && moving_ns(&mean) > 0)
            fault->transfer_share[row] =
                (float)MAX(1 - moving_ns(&fault->usual) / fault->steps / moving_ns(&mean), 0);
    }
}

static bool is_worth_telling(const struct fault *fault)
{
    /* The steps still hold the wait for a slow rank, which own times are rid of by now. */
    double usual_ns = fault->usual.of[MEASURE_STEP] / fault->steps,
           rise_ns = fault_excess(fault, MEASURE_STEP),
           own_rise_ns = MIN(rise_ns, fault_excess(fault, MEASURE_OWN));
    /* A slower core also lengthens the queue for it. */
    double cpu_ns = fault_excess(fault, MEASURE_ON_CPU) +
                    MAX(fault_excess(fault, MEASURE_PARTS + PART_CPU_WAIT), 0);
    if (fault->cause == CAUSE_COMPUTE && cpu_ns > own_rise_ns / 2)
        return own_rise_ns > LEAST_RISE_ON_CPU * usual_ns;
    return rise_ns > LEAST_RISE * usual_ns;
}

static bool describe(struct fault *fault, struct pace *pace, size_t window)
{
    size_t end = fault_first_row(fault, pace), first = end - MIN(end, 2 * window);
    double before_ns = 0, after_ns = 0, rows = 0;
    for (size_t row = first; row < pace->sheet.count; row++) {
        before_ns += row < end ? least_transfer_ns(&pace->sheet, row) / (double)(end - first) : 0;
        after_ns += fault->rows[row] ? least_transfer_ns(&pace->sheet, row) : 0;
        rows += fault->rows[row];
    }
    take_rows(fault, pace, first, end);
    fault->cause = fault_find_cause(fault);
    if (after_ns / rows - before_ns > fault_excess(fault, MEASURE_OWN))
        blame_transfers(fault, pace);
    return is_worth_telling(fault);
}

void find_shift(struct faults *faults, struct pace *pace)
{
    const struct sheet *sheet = &pace->sheet;
    size_t window = MIN(MAX(sheet->count / 16, FEWEST_STEPS), LONGEST_WINDOW);
    if (sheet->count < window + SHORTEST)
        return;
    double *levels = xcalloc(sheet->count, sizeof *levels),
           *rises = xcalloc(sheet->count, sizeof *rises);
    for (size_t row = 0; row < sheet->count; row++)
        levels[row] = row_mean(sheet, row).of[MEASURE_OWN] + least_transfer_ns(sheet, row);
    double noise = noise_of(levels, sheet->count, rises);
    find_rises(levels, sheet->count, window, rises);
    struct series series = {rises, sheet->count, MAX(LEAST_RISE, NOISE_FACTOR * noise), CHANCE,
                            1,     SHORTEST};
    struct fault *fault = faults_add(faults, pace, FAULT_SHIFT);
    bool found = episodes_find(&series, fault->rows) > 0;
    if (found)
        leave_out_spikes(rises, sheet->count, fault->rows);
    if (!found || !describe(fault, pace, window))
        faults_remove(faults, pace, faults->count - 1);
    free(levels);
    free(rises);
}
