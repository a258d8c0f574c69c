/* Work that is shared out unevenly, between stages or from step to step. */
#include <stdlib.h>

#include "analysis/speed/episodes.h"
#include "analysis/speed/rhythm.h"
#include "analysis/speed/searches.h"
#include "base/quantile.h"

#define LEAST_SHARE 0.05
#define UNEVEN_IN_MOST_STEPS 0.4
/* A rank that has the most work more often than this is a straggler or nothing. */
#define MOST_TURNS 0.8
#define HEAVY_STAGES_NAMED 4

static uint32_t stage_with(const double *own_ns, size_t count, double wanted_ns)
{
    uint32_t stage = 0;
    while (stage + 1 < count && own_ns[stage] != wanted_ns)
        stage++;
    return stage;
}

static void add_heavy_stage(struct faults *faults, struct pace *pace, const struct stages *stages,
                            uint32_t heavy, uint32_t middle)
{
    struct fault *fault = faults_add(faults, pace, FAULT_STAGE);
    fault->worst = stages->members[stages->starts[heavy]];
    fault->witness = stages->members[stages->starts[middle]];
    for (size_t row = 0; row < pace->sheet.count; row++) {
        struct cell usual = stage_mean(stages, middle, &pace->sheet.rows[row]);
        for (size_t i = stages->starts[heavy]; i < stages->starts[heavy + 1]; i++) {
            fault_weigh(fault, pace, stages->members[i], row, &usual);
            fault_peel(fault, pace, stages->members[i], row, &usual);
        }
    }
    enum cause cause = fault_find_cause(fault);
    fault->cause = part_of_cause(cause) >= 0 ? cause : CAUSE_PIPELINE_STAGE;
    if (fault->is_on_devices && fault->cause == CAUSE_PIPELINE_STAGE)
        fault_share_out(fault, pace);
}

void find_heavy_stages(struct faults *faults, struct pace *pace, const struct stages *stages)
{
    const struct sheet *sheet = &pace->sheet;
    size_t count = stages->count;
    double *own_ns = xcalloc(count, sizeof *own_ns), *sorted = xcalloc(count, sizeof *sorted);
    double *scratch = xcalloc(sheet->count, sizeof *scratch);
    for (size_t row = 0; row < sheet->count; row++)
        scratch[row] = sheet->rows[row].cells[0].of[MEASURE_STEP];
    double step_ns = quantile(scratch, sheet->count, 0.5);
    for (uint32_t stage = 0; stage < count; stage++) {
        for (size_t row = 0; row < sheet->count; row++)
            scratch[row] = stage_mean(stages, stage, &sheet->rows[row]).of[MEASURE_OWN];
        sorted[stage] = own_ns[stage] = quantile(scratch, sheet->count, 0.5);
    }
    double middle_ns = quantile(sorted, count, 0.5);
    for (size_t i = count; i-- > count - MIN(count, HEAVY_STAGES_NAMED);)
        if (sorted[i] - middle_ns > LEAST_SHARE * step_ns)
            add_heavy_stage(faults, pace, stages, stage_with(own_ns, count, sorted[i]),
                            stage_with(own_ns, count, middle_ns));
    free(scratch);
    free(sorted);
    free(own_ns);
}

/* The member furthest above the mean of its stage, and that share of the step. */
static uint32_t busiest(const struct stages *stages, const struct row *row, double *share)
{
    uint32_t most = 0;
    *share = 0;
    for (uint32_t stage = 0; stage < stages->count; stage++) {
        struct cell mean = stage_mean(stages, stage, row);
        for (size_t i = stages->starts[stage]; i < stages->starts[stage + 1]; i++) {
            double own = (row->cells[stages->members[i]].of[MEASURE_OWN] - mean.of[MEASURE_OWN]) /
                         MAX(mean.of[MEASURE_STEP], 1);
            most = own > *share ? stages->members[i] : most;
            *share = MAX(*share, own);
        }
    }
    return most;
}

static void level_row(struct fault *fault, struct pace *pace, const struct stages *stages,
                      size_t row, uint32_t most)
{
    for (uint32_t stage = 0; stage < stages->count; stage++) {
        struct cell mean = stage_mean(stages, stage, &pace->sheet.rows[row]);
        if (stage == stages->of[most])
            fault_weigh(fault, pace, most, row, &mean);
        for (size_t i = stages->starts[stage]; i < stages->starts[stage + 1]; i++)
            fault_peel(fault, pace, stages->members[i], row, &mean);
    }
}

static bool is_mostly_uneven(const double *shares, size_t count)
{
    struct series part = {shares, count, LEAST_SHARE};
    return series_slow_share(&part) >= UNEVEN_IN_MOST_STEPS;
}

void find_uneven_work(struct faults *faults, struct pace *pace, const struct stages *stages)
{
    const struct sheet *sheet = &pace->sheet;
    double *shares = xcalloc(sheet->count, sizeof *shares);
    uint32_t *leaders = xcalloc(sheet->count, sizeof *leaders),
             *turns = xcalloc(sheet->width, sizeof *turns);
    for (size_t row = 0; row < sheet->count; row++)
        leaders[row] = busiest(stages, &sheet->rows[row], &shares[row]);
    struct series series = {shares, sheet->count, LEAST_SHARE, 0.2, 1, 2 * (size_t)FEWEST_STEPS};
    struct fault *fault = faults_add(faults, pace, FAULT_UNEVEN);
    bool has_episodes = episodes_find(&series, fault->rows) > 0;
    size_t first = has_episodes ? fault_first_row(fault, pace) : 0;
    size_t last = has_episodes ? fault_last_row(fault, pace) : sheet->count - 1, uneven = 0;
    /* In work that is always uneven, chance alone makes runs of such steps. */
    if (is_mostly_uneven(shares, first))
        first = 0;
    if (is_mostly_uneven(shares + last + 1, sheet->count - last - 1))
        last = sheet->count - 1;
    for (size_t row = first; row <= last; row++) {
        bool counts = shares[row] > LEAST_SHARE;
        uneven += counts;
        turns[leaders[row]] += counts;
        fault->worst = turns[leaders[row]] > turns[fault->worst] ? leaders[row] : fault->worst;
    }
    if (uneven >= series.shortest &&
        (double)uneven >= UNEVEN_IN_MOST_STEPS * (double)(last - first + 1) &&
        turns[fault->worst] <= MOST_TURNS * (double)uneven) {
        for (size_t row = first; row <= last; row++)
            level_row(fault, pace, stages, row, leaders[row]);
        enum cause cause = fault_find_cause(fault);
        fault->cause = part_of_cause(cause) >= 0 ? cause : CAUSE_UNEVEN_WORK;
        if (stages->count > 1 && fault->cause == CAUSE_UNEVEN_WORK)
            fault->rhythm = rhythm_learn(pace, stages, fault->rows);
    } else {
        faults_remove(faults, pace, faults->count - 1);
    }
    free(shares);
    free(leaders);
    free(turns);
}
