#include <stdlib.h>

#include "analysis/speed/searches.h"
#include "base/quantile.h"

/* Measure by measure. */
static struct cell median_cell(const struct sheet *sheet, uint32_t member, double *scratch)
{
    struct cell median;
    for (int measure = 0; measure < MEASURE_COUNT; measure++) {
        for (size_t row = 0; row < sheet->count; row++)
            scratch[row] = sheet->rows[row].cells[member].of[measure];
        median.of[measure] = (float)quantile(scratch, sheet->count, 0.5);
    }
    return median;
}

static bool stalls_by(const struct pace *pace, const struct cell *cell, const struct cell *usual,
                      int measure)
{
    double usual_ns = usual->of[MEASURE_STEP];
    return pace_is_stall(pace, usual_ns + cell->of[measure] - usual->of[measure], usual_ns);
}

static void join_same_cause(struct faults *faults, const struct pace *pace)
{
    size_t last = faults->count - 1;
    for (size_t i = 0; i < last; i++)
        if (faults->items[i].cause == faults->items[last].cause)
            return faults_merge(faults, pace, i, last);
}

/* Whether the member stalled of itself. A checkpoint is no stall, and is left for later. */
static bool take_own_stall(struct faults *faults, struct pace *pace, uint32_t member, size_t row,
                           const struct cell *usual)
{
    if (!stalls_by(pace, &pace->sheet.rows[row].cells[member], usual, MEASURE_OWN))
        return false;
    struct fault *fault = faults_add(faults, pace, FAULT_STALL);
    fault->worst = member;
    fault_weigh(fault, pace, member, row, usual);
    fault->cause = fault_find_cause(fault);
    if (fault->cause == CAUSE_IO) {
        faults_remove(faults, pace, faults->count - 1);
    } else {
        fault_peel(fault, pace, member, row, usual);
        join_same_cause(faults, pace);
    }
    return true;
}

/* Every member was waiting for a call that all had entered. */
static void take_shared_stall(struct faults *faults, struct pace *pace, size_t row,
                              const struct cell *usual)
{
    struct cell *cells = pace->sheet.rows[row].cells;
    if (!stalls_by(pace, &cells[0], &usual[0], MEASURE_TRANSFER))
        return;
    struct fault *fault = faults_add(faults, pace, FAULT_STALL);
    fault->cause = CAUSE_UNKNOWN;
    for (uint32_t member = 0; member < pace->team.count; member++) {
        fault_weigh(fault, pace, member, row, &usual[member]);
        cells[member].of[MEASURE_TRANSFER] = usual[member].of[MEASURE_TRANSFER];
    }
    join_same_cause(faults, pace);
}

void find_stalls(struct faults *faults, struct pace *pace)
{
    const struct sheet *sheet = &pace->sheet;
    if (!sheet->pinned)
        return;
    struct cell *usual = xcalloc(sheet->width, sizeof *usual);
    double *scratch = xcalloc(sheet->count, sizeof *scratch);
    for (uint32_t member = 0; member < sheet->width; member++)
        usual[member] = median_cell(sheet, member, scratch);
    /* The others may feel a stall only in their next step. */
    bool explained_before = false;
    for (size_t row = 0; row < sheet->count; row++) {
        bool explained = false;
        for (uint32_t member = 0; sheet->rows[row].pinned && member < sheet->width; member++)
            explained |= take_own_stall(faults, pace, member, row, &usual[member]);
        if (sheet->rows[row].pinned && !explained && !explained_before)
            take_shared_stall(faults, pace, row, usual);
        explained_before = explained;
    }
    free(scratch);
    free(usual);
}
