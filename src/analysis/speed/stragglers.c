/*
 * A rank's own time leaves out its waits for others. So a rank that is late only because it waited
 * in another group, or for an earlier stage, has no excess, and the origin has.
 */
#include <stdlib.h>

#include "analysis/speed/episodes.h"
#include "analysis/speed/searches.h"
#include "base/quantile.h"

/* Shares of the step. A large fault stands out from the noise at a higher one. */
static const double thresholds[] = {0.04, 0.12, 0.3};
#define LEAST_CHANCE 0.05
#define LEAST_SCATTERED_CHANCE 0.005
/* Slow steps that end this soon after the start are warm-up. */
#define WARM_UP_ROWS 10
#define MOST_APART 8
#define SLIGHT_SHARE 0.25

struct search {
    struct pace *pace;
    const struct stages *stages;
    uint32_t *witnesses;    /* by row and member: the peer in the middle */
    struct cell *baselines; /* by member, for those that have no peer */
    double *common;         /* by row: how far most ranks are above their baselines */
    double *excess;         /* by row, of one member */
    bool *slow_rows;        /* likewise */
    double *slow_shares[COUNT_OF(thresholds)]; /* by member */
};

struct ranked {
    float own_ns;
    uint32_t member;
};

static bool is_faster(struct ranked a, struct ranked b)
{
    return a.own_ns < b.own_ns || (a.own_ns == b.own_ns && a.member < b.member);
}

/* Puts at `place` the one that sorting would, with the faster before it and the rest after. */
static void select_place(struct ranked *order, size_t count, size_t place)
{
    for (size_t low = 0, high = count; low + 1 < high;) {
        size_t chosen = low + hash_mix(low, high) % (high - low), faster = low;
        struct ranked pivot = order[chosen];
        order[chosen] = order[high - 1];
        for (size_t i = low; i < high - 1; i++) {
            struct ranked item = order[i];
            order[i] = order[faster];
            order[faster] = item;
            faster += is_faster(item, pivot);
        }
        order[high - 1] = order[faster];
        order[faster] = pivot;
        low = faster <= place ? faster + 1 : low;
        high = faster >= place ? faster : high;
    }
}

static void choose_witnesses(struct search *search)
{
    const struct sheet *sheet = &search->pace->sheet;
    const struct stages *stages = search->stages;
    struct ranked *order = xcalloc(sheet->width, sizeof *order);
    for (size_t row = 0; row < sheet->count; row++) {
        for (uint32_t stage = 0; stage < stages->count; stage++) {
            size_t size = stage_size(stages, stage), middle = size > 1 ? (size - 2) / 2 : 0;
            for (size_t i = 0; i < size; i++) {
                uint32_t member = stages->members[stages->starts[stage] + i];
                order[i] = (struct ranked){sheet->rows[row].cells[member].of[MEASURE_OWN], member};
            }
            select_place(order, size, middle);
            if (size > 1)
                select_place(order + middle + 1, size - middle - 1, 0);
            for (size_t i = 0; i < size; i++)
                search->witnesses[row * sheet->width + order[i].member] =
                    size == 1 ? NO_MEMBER : order[middle + (i <= middle)].member;
        }
    }
    free(order);
}

static struct cell baseline_of(const struct sheet *sheet, uint32_t member, double *scratch)
{
    for (size_t row = 0; row < sheet->count; row++)
        scratch[row] = sheet->rows[row].cells[member].of[MEASURE_OWN];
    double limit_ns = quantile(scratch, sheet->count, 0.1) * (1 + thresholds[0]);
    size_t count = 0;
    while (count < sheet->count && scratch[count] <= limit_ns)
        count++;
    struct cell mean = {0};
    for (size_t row = 0; row < sheet->count; row++)
        if (sheet->rows[row].cells[member].of[MEASURE_OWN] <= limit_ns)
            cell_add(&mean, &sheet->rows[row].cells[member], 1 / (double)count);
    return mean;
}

static void find_baselines(struct search *search)
{
    const struct sheet *sheet = &search->pace->sheet;
    for (uint32_t member = 0; member < sheet->width; member++)
        search->baselines[member] = baseline_of(sheet, member, search->excess);
    double *ratios = xcalloc(sheet->width, sizeof *ratios);
    for (size_t row = 0; row < sheet->count; row++) {
        for (size_t member = 0; member < sheet->width; member++)
            ratios[member] = sheet->rows[row].cells[member].of[MEASURE_OWN] /
                             MAX(search->baselines[member].of[MEASURE_OWN], 1);
        double ratio = quantile(ratios, sheet->width, 0.5);
        search->common[row] = MAX(ratio, 1);
    }
    free(ratios);
}

static struct cell usual_cell(const struct search *search, uint32_t member, size_t row)
{
    const struct sheet *sheet = &search->pace->sheet;
    uint32_t witness = search->witnesses[row * sheet->width + member];
    if (witness != NO_MEMBER)
        return sheet->rows[row].cells[witness];
    struct cell usual = {0};
    cell_add(&usual, &search->baselines[member], search->common[row]);
    return usual;
}

static struct series series_of(struct search *search, uint32_t member)
{
    const struct sheet *sheet = &search->pace->sheet;
    for (size_t row = 0; row < sheet->count; row++) {
        const float *own = sheet->rows[row].cells[member].of;
        search->excess[row] = (own[MEASURE_OWN] - usual_cell(search, member, row).of[MEASURE_OWN]) /
                              MAX(own[MEASURE_STEP], 1);
    }
    return (struct series){search->excess, sheet->count, .rivals = sheet->width,
                           .shortest = FEWEST_STEPS};
}

/* How often the other ranks look slow. `shares` is sorted. */
static double chance_beside(const double *shares, size_t count, double own)
{
    size_t middle = (count - 2) / 2;
    return shares[middle + (own <= shares[middle])];
}

static bool is_warm_up(const bool *marked, size_t count)
{
    const bool *last = memrchr(marked, true, count);
    return marked[0] && last < marked + WARM_UP_ROWS && last + FEWEST_STEPS < marked + count;
}

/* Fills `marked` by the test that finds the most evidence. */
static bool find_slow_rows(struct search *search, uint32_t member, bool *marked, bool *scattered)
{
    struct series series = series_of(search, member);
    bool *trial = xcalloc(series.count, sizeof *trial);
    double most = 0;
    for (int apart = 0; apart < 2 && most == 0; apart++) {
        for (size_t i = (size_t)apart; i < COUNT_OF(thresholds); i++) {
            series.threshold = thresholds[i];
            series.chance =
                chance_beside(search->slow_shares[i], series.rivals, series_slow_share(&series));
            series.chance = MAX(series.chance, apart ? LEAST_SCATTERED_CHANCE : LEAST_CHANCE);
            double weight = (apart ? episodes_find_scattered : episodes_find)(&series, trial);
            if (weight > most) {
                most = weight;
                *scattered = apart;
                memcpy(marked, trial, series.count);
            }
        }
    }
    free(trial);
    return most > 0 && !is_warm_up(marked, series.count);
}

static void consider(struct faults *faults, struct search *search, uint32_t member)
{
    struct pace *pace = search->pace;
    bool scattered = false;
    if (!find_slow_rows(search, member, search->slow_rows, &scattered))
        return;
    struct fault *fault = faults_add(faults, pace, FAULT_STRAGGLER);
    fault->scattered = scattered;
    memcpy(fault->rows, search->slow_rows, pace->sheet.count);
    for (size_t row = 0; row < pace->sheet.count; row++) {
        struct cell usual = usual_cell(search, member, row);
        if (fault->rows[row])
            fault_weigh(fault, pace, member, row, &usual);
    }
    fault->worst = member;
    fault->witness = search->witnesses[fault_first_row(fault, pace) * pace->sheet.width + member];
    fault->cause = fault_find_cause(fault);
}

static void peel(struct fault *fault, struct search *search)
{
    struct pace *pace = search->pace;
    size_t first = fault_first_row(fault, pace), last = fault_last_row(fault, pace);
    for (size_t row = first; row <= last; row++) {
        struct cell usual = usual_cell(search, fault->worst, row);
        if (fault->rows[row])
            fault_peel(fault, pace, fault->worst, row, &usual);
    }
    /* The cost of scattered steps is spread over those between them, up to where the next was due.
     */
    size_t spacing = (last - first) / MAX((size_t)fault_step_count(fault, pace) - 1, 1);
    for (size_t row = first;
         fault->scattered && row < MIN(last + MAX(spacing, 1), pace->sheet.count); row++)
        fault->rows[row] = true;
}

static double lost_ns(const struct fault *fault)
{
    return fault_excess(fault, MEASURE_OWN) * fault->steps;
}

/* Joined faults are priced and told as one, so a slight one would share the blame for a grave one.
 */
static bool is_slight(const struct fault *fault, double worst_ns)
{
    return lost_ns(fault) < SLIGHT_SHARE * worst_ns;
}

static void join_nodes(struct faults *faults, size_t first, const struct pace *pace)
{
    const struct team *team = &pace->team;
    struct node {
        size_t size, slow;
        double worst_ns;
    } *nodes = xcalloc(team->hosts.count, sizeof *nodes);
    for (size_t member = 0; member < team->count; member++)
        nodes[team->host_of[member]].size++;
    for (size_t i = first; i < faults->count; i++) {
        struct node *node = &nodes[team->host_of[faults->items[i].worst]];
        node->worst_ns = MAX(node->worst_ns, lost_ns(&faults->items[i]));
    }
    for (size_t i = first; i < faults->count; i++) {
        struct node *node = &nodes[team->host_of[faults->items[i].worst]];
        node->slow += !is_slight(&faults->items[i], node->worst_ns);
    }
    for (size_t i = first; team->hosts.count > 1 && i < faults->count; i++) {
        uint32_t host = team->host_of[faults->items[i].worst];
        faults->items[i].whole_node = nodes[host].slow == nodes[host].size && nodes[host].size > 1;
        for (size_t other = faults->count; faults->items[i].whole_node && --other > i;)
            if (team->host_of[faults->items[other].worst] == host)
                faults_merge(faults, pace, i, other);
        faults->items[i].cause = fault_find_cause(&faults->items[i]);
    }
    free(nodes);
}

static void join_same_causes(struct faults *faults, size_t first, const struct pace *pace)
{
    double worst_ns[CAUSE_COUNT] = {0};
    for (const struct fault *at = faults->items + first; at < faults->items + faults->count; at++)
        worst_ns[at->cause] = MAX(worst_ns[at->cause], lost_ns(at));
    for (size_t i = first; i < faults->count; i++) {
        enum cause cause = faults->items[i].cause;
        bool slight = is_slight(&faults->items[i], worst_ns[cause]);
        for (size_t other = faults->count; --other > i;) {
            if (faults->items[other].cause == cause &&
                is_slight(&faults->items[other], worst_ns[cause]) == slight) {
                faults->items[i].whole_node = false;
                faults_merge(faults, pace, i, other);
            }
        }
    }
}

/* If most ranks take their turn at being slow, the work is uneven and none is at fault. */
static void drop_turn_takers(struct faults *faults, size_t first, const struct search *search)
{
    size_t count = 0;
    for (size_t i = first; i < faults->count; i++)
        count += faults->items[i].cause == CAUSE_COMPUTE && faults->items[i].witness != NO_MEMBER;
    for (size_t i = faults->count; count * 2 > search->pace->team.count && i-- > first;)
        if (faults->items[i].cause == CAUSE_COMPUTE)
            faults_remove(faults, search->pace, i);
}

static bool is_scattered_work(const struct fault *fault)
{
    return fault->scattered && fault->cause == CAUSE_COMPUTE && fault->witness != NO_MEMBER;
}

/* The same within one stage: in a heavy one, uneven work stands out more than in the rest. */
static void drop_turn_takers_of_stages(struct faults *faults, size_t first,
                                       const struct search *search)
{
    const struct stages *stages = search->stages;
    size_t *counts = xcalloc(stages->count, sizeof *counts);
    for (size_t i = first; i < faults->count; i++)
        counts[stages->of[faults->items[i].worst]] += is_scattered_work(&faults->items[i]);
    for (size_t i = faults->count; i-- > first;) {
        uint32_t stage = stages->of[faults->items[i].worst];
        if (is_scattered_work(&faults->items[i]) && counts[stage] * 2 > stage_size(stages, stage))
            faults_remove(faults, search->pace, i);
    }
    free(counts);
}

static void measure_noise(struct search *search)
{
    size_t width = search->pace->sheet.width;
    for (size_t i = 0; i < COUNT_OF(thresholds); i++)
        search->slow_shares[i] = xcalloc(width, sizeof(double));
    for (uint32_t member = 0; member < width; member++) {
        struct series series = series_of(search, member);
        for (size_t i = 0; i < COUNT_OF(thresholds); i++) {
            series.threshold = thresholds[i];
            search->slow_shares[i][member] = series_slow_share(&series);
        }
    }
    for (size_t i = 0; i < COUNT_OF(thresholds); i++)
        quantile(search->slow_shares[i], width, 0);
}

void find_stragglers(struct faults *faults, struct pace *pace, const struct stages *stages)
{
    size_t rows = pace->sheet.count, width = pace->sheet.width, first = faults->count;
    struct search search = {pace,
                            stages,
                            xcalloc(rows * width, sizeof(uint32_t)),
                            xcalloc(width, sizeof(struct cell)),
                            xcalloc(rows, sizeof(double)),
                            xcalloc(rows, sizeof(double)),
                            xcalloc(rows, sizeof(bool))};
    choose_witnesses(&search);
    if (stages->count > 1)
        find_baselines(&search);
    measure_noise(&search);
    for (uint32_t member = 0; member < width; member++)
        consider(faults, &search, member);
    drop_turn_takers(faults, first, &search);
    drop_turn_takers_of_stages(faults, first, &search);
    for (size_t i = first; i < faults->count; i++)
        peel(&faults->items[i], &search);
    join_nodes(faults, first, pace);
    if (faults->count - first > MOST_APART)
        join_same_causes(faults, first, pace);

    for (size_t i = 0; i < COUNT_OF(thresholds); i++)
        free(search.slow_shares[i]);
    free(search.witnesses);
    free(search.baselines);
    free(search.common);
    free(search.excess);
    free(search.slow_rows);
}
