#include "analysis/speed/replay.h"

#include <math.h>
#include <stdlib.h>

#include "analysis/ranks/merge.h"
#include "analysis/speed/rhythm.h"

#define MAX_SCENARIOS (MAX_FAULTS + 4)
/* For calls that span steps, and ranks that are steps apart. */
#define STEPS_AROUND 8

/* One rank in one scenario. It is `ahead` of where it really was at the same point. */
struct ghost {
    double ahead_ns, lap_ahead_ns;
    double awaited_ns;  /* when the calls that it has not yet waited for finish, from the origin */
    double finished_ns; /* its latest call, likewise */
    float rates[PHASE_COUNT]; /* the share of work that is taken away */
};

struct runner {
    struct ghost *ghosts;
    int64_t now_ns, wait_begin_ns, awaited_ns, finished_ns;
    size_t row;
    uint32_t phase;
    bool waiting;
    struct stretches uneven; /* what evening out takes from each stretch of this lap */
    size_t stretch;
    uint32_t uneven_fault; /* its bit */
};

struct cost {
    size_t with, without; /* scenarios */
    double with_ns, without_ns, steps;
};

struct replay {
    struct pace *pace;
    struct faults *faults;
    uint32_t scenarios[MAX_SCENARIOS]; /* a bit for each fault that is taken away */
    size_t count;
    struct cost costs[MAX_FAULTS + 1]; /* the last is of all together */
    struct runner *runners;
    int64_t origin_ns;
    bool counts_every_step;
};

static size_t scenario_without(struct replay *replay, uint32_t faults)
{
    size_t index = 0;
    while (index < replay->count && replay->scenarios[index] != faults)
        index++;
    replay->scenarios[index] = faults;
    replay->count += index == replay->count;
    return index;
}

/* Two stragglers hide each other, as two imbalances do, so each is priced as if it were the only
 * one. */
static void choose_scenarios(struct replay *replay)
{
    const struct faults *faults = replay->faults;
    uint32_t stragglers = 0, imbalances = 0, all = 0;
    replay->counts_every_step = true;
    for (size_t i = 0; i < faults->count; i++) {
        all |= 1U << i;
        stragglers |= (uint32_t)(faults->items[i].shape == FAULT_STRAGGLER) << i;
        imbalances |= (uint32_t)(faults->items[i].shape == FAULT_STAGE ||
                                 faults->items[i].shape == FAULT_UNEVEN)
                      << i;
        replay->counts_every_step &= faults->items[i].shape == FAULT_HOST_COST;
    }
    for (size_t i = 0; i < faults->count; i++) {
        uint32_t gone = stragglers & 1U << i   ? stragglers
                        : imbalances & 1U << i ? imbalances
                                               : 1U << i;
        replay->costs[i].with = scenario_without(replay, gone & ~(1U << i));
        replay->costs[i].without = scenario_without(replay, gone);
    }
    replay->costs[faults->count].with = scenario_without(replay, 0);
    replay->costs[faults->count].without = scenario_without(replay, all);
}

static double removed_ns(const struct fault *fault, uint32_t member, size_t row,
                         const struct lap *lap)
{
    if (fault->part_share)
        return pace_counts(lap) ? (double)lap->parts[fault->part] * fault->part_share[member] : 0;
    return row != SIZE_MAX && fault->excess[member] ? fault->excess[member][row] : 0;
}

/* From the phases that grew, and what these cannot give, from all work alike. */
static void share_out(const struct fault *fault, const struct lap *lap, double ns,
                      double rates[PHASE_COUNT])
{
    double growth[PHASE_COUNT], all_growth = 0, left_ns = ns, room_ns = 0;
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        all_growth += growth[phase] = MAX(fault_excess(fault, MEASURE_PHASES + phase), 0);
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        double work_ns = (double)lap->work_ns[phase];
        double taken_ns =
            all_growth > 0 && work_ns > 0 ? MIN(ns * growth[phase] / all_growth, work_ns) : 0;
        rates[phase] = work_ns > 0 ? taken_ns / work_ns : 0;
        left_ns -= taken_ns;
        room_ns += work_ns - taken_ns;
    }
    for (int phase = 0; room_ns > 0 && phase < PHASE_COUNT; phase++)
        rates[phase] += (1 - rates[phase]) * MIN(left_ns / room_ns, 1);
}

static void begin_lap(struct replay *replay, uint32_t member, const struct lap *lap)
{
    struct runner *runner = &replay->runners[member];
    runner->row = lap->is_step ? sheet_find(&replay->pace->sheet, lap->number) : SIZE_MAX;
    for (struct ghost *ghost = runner->ghosts; ghost < runner->ghosts + replay->count; ghost++) {
        ghost->lap_ahead_ns = ghost->ahead_ns;
        memset(ghost->rates, 0, sizeof ghost->rates);
    }
    runner->uneven.count = runner->stretch = 0;
    for (size_t i = 0; i < replay->faults->count; i++) {
        const struct fault *fault = &replay->faults->items[i];
        if (fault->rhythm && runner->row != SIZE_MAX && fault->rows[runner->row]) {
            rhythm_excess(fault->rhythm, member, lap, &runner->uneven);
            runner->uneven_fault = 1U << i;
        }
        double ns = removed_ns(fault, member, runner->row, lap), rates[PHASE_COUNT];
        if (ns == 0)
            continue;
        share_out(fault, lap, ns, rates);
        for (size_t k = 0; k < replay->count; k++)
            for (int phase = 0; replay->scenarios[k] & 1U << i && phase < PHASE_COUNT; phase++)
                runner->ghosts[k].rates[phase] =
                    (float)MIN(runner->ghosts[k].rates[phase] + rates[phase], 1);
    }
}

static void add_cost(struct cost *cost, const struct runner *runner, const struct lap *lap,
                     double weight)
{
    const struct ghost *with = &runner->ghosts[cost->with],
                       *without = &runner->ghosts[cost->without];
    cost->with_ns += weight * ((double)lap_ns(lap) - (with->ahead_ns - with->lap_ahead_ns));
    cost->without_ns +=
        weight * ((double)lap_ns(lap) - (without->ahead_ns - without->lap_ahead_ns));
    cost->steps += weight;
}

static void end_lap(struct replay *replay, const struct runner *runner, const struct lap *lap)
{
    const struct faults *faults = replay->faults;
    double row_weight = runner->row == SIZE_MAX ? 0 : replay->pace->sheet.rows[runner->row].weight;
    double weight = (double)step_weight(&lap->step);
    bool touched = false;
    if (!pace_counts(lap))
        return;
    for (size_t i = 0; i < faults->count; i++) {
        bool in_row = row_weight > 0 && faults->items[i].rows[runner->row];
        touched |= in_row;
        add_cost(&replay->costs[i], runner, lap,
                 faults->items[i].part_share ? weight
                 : in_row                    ? row_weight
                                             : 0);
    }
    add_cost(&replay->costs[faults->count], runner, lap,
             replay->counts_every_step ? weight
             : touched                 ? row_weight
                                       : 0);
}

static double removed_transfer_share(const struct replay *replay, uint32_t scenario, size_t row,
                                     const struct call *call)
{
    double share = 0;
    for (size_t i = 0; row != SIZE_MAX && i < replay->faults->count; i++) {
        const struct fault *fault = &replay->faults->items[i];
        if (!(scenario & 1U << i) || !fault->transfer_share)
            continue;
        uint32_t route = fault->routes ? routes_find(&replay->pace->routes, call) : NO_ROUTE;
        if (!fault->routes || (route != NO_ROUTE && fault->routes[route]))
            share = MAX(share, fault->transfer_share[row]);
    }
    return share;
}

/* A call's extras are its last issue in each scenario, from the origin, and then whether it has
 * one. */
static void take_call(struct replay *replay, struct runner *runner, const struct beat *beat,
                      struct call *call)
{
    double *last_issues = call->extra;
    if (beat->issued_ns > 0) {
        /* A call that was queued behind another moves with that one, whatever runs beside them. */
        bool was_queued = beat->is_on_device &&
                          beat->time_ns - runner->finished_ns < BACK_TO_BACK_NS &&
                          beat->issued_ns >= runner->finished_ns && beat->may_overlap;
        for (size_t k = 0; k < replay->count; k++) {
            double issue_ns = was_queued ? runner->ghosts[k].finished_ns
                                         : (double)(beat->issued_ns - replay->origin_ns) -
                                               runner->ghosts[k].ahead_ns;
            last_issues[k] = last_issues[replay->count] ? MAX(last_issues[k], issue_ns) : issue_ns;
        }
        last_issues[replay->count] = 1;
    }
    if (beat->kind != BEAT_FINISH || !last_issues[replay->count])
        return;
    /* Devices that all idled before a call waited for something unrecorded, which is no transfer.
     */
    double transfer_ns = (double)(beat->time_ns - MAX(call->last_issue_ns, call->last_start_ns));
    for (size_t k = 0; k < replay->count; k++) {
        double finish_ns =
            last_issues[k] + transfer_ns * (1 - removed_transfer_share(replay, replay->scenarios[k],
                                                                       runner->row, call));
        runner->ghosts[k].finished_ns = finish_ns;
        runner->ghosts[k].awaited_ns =
            runner->awaited_ns ? MAX(runner->ghosts[k].awaited_ns, finish_ns) : finish_ns;
    }
    runner->awaited_ns = runner->finished_ns = beat->time_ns;
}

static void end_wait(const struct replay *replay, struct runner *runner)
{
    double begin_ns = (double)(runner->wait_begin_ns - replay->origin_ns);
    double release_ns =
        (double)(MAX(runner->wait_begin_ns, runner->awaited_ns) - replay->origin_ns);
    for (size_t k = 0; runner->awaited_ns && k < replay->count; k++) {
        struct ghost *ghost = &runner->ghosts[k];
        ghost->ahead_ns = release_ns - MAX(begin_ns - ghost->ahead_ns, ghost->awaited_ns);
    }
    runner->awaited_ns = 0;
}

static void even_out_stretch(const struct replay *replay, struct runner *runner)
{
    double excess_ns = runner->uneven.ns[runner->stretch++];
    for (size_t k = 0; k < replay->count; k++)
        if (replay->scenarios[k] & runner->uneven_fault)
            runner->ghosts[k].ahead_ns += excess_ns * (1 - runner->ghosts[k].rates[runner->phase]);
}

static void take_beat(struct replay *replay, struct calls *calls, struct merge *merge,
                      uint32_t member, const struct beat *beat)
{
    const struct lap *lap = merge_lap(merge, member);
    struct runner *runner = &replay->runners[member];
    for (size_t k = 0; !runner->waiting && beat->kind != BEAT_LAP_BEGIN && k < replay->count; k++)
        runner->ghosts[k].ahead_ns +=
            (double)(beat->time_ns - runner->now_ns) * runner->ghosts[k].rates[runner->phase];
    if (runner->stretch < runner->uneven.count && beat_ends_stretch(beat))
        even_out_stretch(replay, runner);
    runner->now_ns = beat->time_ns;
    runner->phase = beat->phase;
    struct arrival *own;
    struct call *call = calls_take(calls, member, beat, &own);
    if (call) {
        take_call(replay, runner, beat, call);
        if (call->has_just_filled && call->pattern == PATTERN_ALL)
            merge_wake(merge, call);
    } else if (beat->kind == BEAT_WAIT_BEGIN) {
        runner->waiting = true;
        runner->wait_begin_ns = beat->time_ns;
    } else if (beat->kind == BEAT_WAIT_END) {
        runner->waiting = false;
        end_wait(replay, runner);
    } else if (beat->kind == BEAT_LAP_BEGIN) {
        begin_lap(replay, member, lap);
    } else if (beat->kind == BEAT_LAP_END) {
        end_lap(replay, runner, lap);
    }
}

static bool waits_for_all(const struct team *team, const struct beat *beat)
{
    return beat->pattern == PATTERN_ALL &&
           (beat->bytes != 0 ||
            text_equal(table_text(&team->operations, beat->operation), text_of("barrier")));
}

/*
 * A finish moves with the issues before it. Those that it must have waited for go first whatever
 * their times, as a clock's error may be larger than the transfer.
 */
static bool may_come_early(void *context, uint32_t member, const struct beat *beat)
{
    (void)member;
    const struct calls *calls = context;
    if (beat->kind < BEAT_ISSUE || (beat->kind == BEAT_ISSUE && beat->pattern == PATTERN_SEND))
        return true;
    return waits_for_all(calls->team, beat) &&
           (beat->kind != BEAT_FINISH || calls_is_full(calls, beat));
}

/* Phases only say which work is taken away. */
static bool has_work_taken(const struct faults *faults, uint32_t member)
{
    for (const struct fault *fault = faults->items; fault < faults->items + faults->count; fault++)
        if (fault->excess[member] || fault->part_share || fault->rhythm)
            return true;
    return false;
}

/* Far from every fault, nothing changes and nothing is counted. */
static struct lap_choice laps_touched(const struct faults *faults, const struct pace *pace)
{
    struct lap_choice choice = {INT64_MAX, 0, 1};
    for (const struct fault *fault = faults->items; fault < faults->items + faults->count;
         fault++) {
        size_t first = fault_first_row(fault, pace);
        if (fault->part_share || fault->shape == FAULT_HOST_COST || first == SIZE_MAX)
            return EVERY_LAP;
        choice.first = MIN(choice.first, pace->sheet.rows[first].step - STEPS_AROUND);
        choice.last =
            MAX(choice.last, pace->sheet.rows[fault_last_row(fault, pace)].step + STEPS_AROUND);
    }
    return choice;
}

static double slowdown_of(const struct cost *cost)
{
    return cost->without_ns > 0 ? MAX(cost->with_ns / cost->without_ns, 1) : 1;
}

double replay(struct faults *faults, struct pace *pace)
{
    size_t width = pace->team.count;
    if (!faults->count)
        return 1;
    struct replay replay = {pace, faults, .origin_ns = pace->team.ranks[0]->begin_ns};
    choose_scenarios(&replay);
    struct ghost *ghosts = xcalloc(width * replay.count, sizeof *ghosts);
    replay.runners = xcalloc(width, sizeof *replay.runners);
    for (size_t member = 0; member < width; member++)
        replay.runners[member].ghosts = ghosts + member * replay.count;

    struct calls calls = {&pace->team, replay.count + 1};
    struct merge merge;
    merge_open(&merge, &pace->team,
               (struct merge_rules){LAP_WHOLE, laps_touched(faults, pace), may_come_early, &calls});
    for (uint32_t member = 0; member < width; member++)
        if (!has_work_taken(faults, member))
            merge.lanes[member].laps.extent = LAP_WITHOUT_PHASES;
    uint32_t member;
    for (const struct beat *beat; (beat = merge_next(&merge, &member));)
        take_beat(&replay, &calls, &merge, member, beat);
    merge_close(&merge);
    calls_free(&calls);
    for (size_t i = 0; i < width; i++)
        free(replay.runners[i].uneven.ns);
    free(replay.runners);
    free(ghosts);

    for (size_t i = 0; i < faults->count; i++) {
        const struct cost *cost = &replay.costs[i];
        faults->items[i].slowdown = slowdown_of(cost);
        faults->items[i].lost_ns_per_step =
            cost->steps > 0 ? MAX(cost->with_ns - cost->without_ns, 0) / cost->steps : 0;
    }
    return slowdown_of(&replay.costs[faults->count]);
}
