#include "analysis/ranks/pace.h"

#include <stdlib.h>

#include "analysis/ranks/merge.h"
#include "analysis/ranks/transfers.h"
#include "base/quantile.h"

/* Ranks of one job are never so many steps apart. */
#define OPEN_ROWS 64
#define STEPS_AHEAD 8
#define RECENT_STEPS 8
#define STALL_FACTOR 5
#define STALL_NS (3 * NS_PER_SECOND)
#define MATTERS 0.05
/* Detail may cost so many times its estimate. */
#define COST_MARGIN 2
#define CLEARLY_SLOW 1.2

struct walker {
    struct transfers transfers;
    bool used_pairs;
    struct cell cell;
    int64_t spare_forwards[RECENT_STEPS], training_steps;
};

struct open_row {
    int64_t step, weight;
    size_t filled;
    bool unfit, any_detailed, any_plain, follows_anomaly;
    double detail_cost_ns; /* the highest */
    struct cell *cells;
};

struct pass {
    struct pace *pace;
    struct walker *walkers;
    struct open_row rows[OPEN_ROWS];
    bool saw_plain_step;
    struct merge merge;
    struct calls calls;
    int64_t last_early_step; /* later ones end in their turn, so that few rows are open */
};

const char *step_use_name(enum step_use use)
{
    static const char *const names[STEP_USE_COUNT] = {"compute", "communication", "overlap",
                                                      "idle"};
    return names[use];
}

bool pace_counts(const struct lap *lap)
{
    return lap->is_step && !(lap->step.flags & STEP_HOLDS_START_UP) &&
           !lap->step.phase_ns[PHASE_COMPILE];
}

bool pace_is_serving(const struct pace *pace)
{
    bool calls_models = false, trains = false;
    for (size_t i = 0; i < pace->team.count; i++) {
        calls_models |= pace->members[i].forwards > 0;
        trains |= pace->members[i].backwards > 0 ||
                  pace->team.ranks[i]->step_source == STEPS_BY_OPTIMIZER;
    }
    return calls_models && !trains;
}

bool pace_is_stall(const struct pace *pace, double step_ns, double usual_ns)
{
    int64_t hang_ns = pace->team.ranks[0]->facts.host.hang_after_ns;
    if (hang_ns && step_ns - usual_ns >= (double)hang_ns && step_ns >= 2 * usual_ns)
        return true;
    return step_ns >= STALL_FACTOR * usual_ns && step_ns - usual_ns >= (double)STALL_NS;
}

static void start_transfer(struct pass *pass, struct call *call)
{
    pass->pace->matched_calls++;
    const struct arrival *last = call->arrivals;
    while (last->issued_ns != call->last_issue_ns)
        last++;
    for (struct arrival *at = call->arrivals; at < call->arrivals + call->count; at++)
        transfers_expect(&pass->walkers[at->member].transfers, call, at, last);
    merge_wake(&pass->merge, call);
}

static void note_pair(struct member_pace *own, struct walker *walker, const struct beat *beat)
{
    size_t known = 0;
    while (known < own->partner_count && own->partners[known] != beat->peer)
        known++;
    if (known == own->partner_count && known < COUNT_OF(own->partners))
        own->partners[own->partner_count++] = beat->peer;
    bool sends = beat->pattern == PATTERN_SEND;
    if (!walker->used_pairs && (sends ? beat->issued_ns > 0 : beat->kind == BEAT_FINISH)) {
        walker->used_pairs = true;
        ++*(sends ? &own->steps_sending_first : &own->steps_receiving_first);
    }
}

static void take_call(struct pass *pass, uint32_t member, const struct beat *beat,
                      const struct lap *lap)
{
    struct walker *walker = &pass->walkers[member];
    struct arrival *own;
    struct call *call = calls_take(&pass->calls, member, beat, &own);
    if (!call)
        return;
    if (call->is_pair && pace_counts(lap))
        note_pair(&pass->pace->members[member], walker, beat);
    transfers_take(&walker->transfers, beat, call, own);
    if (call->has_just_filled)
        start_transfer(pass, call);
    const struct team *team = &pass->pace->team;
    if (call_is_complete(call) && call->is_whole &&
        (pace_counts(lap) || source_lacks_steps(team->source, team->ranks[member])))
        routes_add(&pass->pace->routes, call, lap->number);
}

/* An evaluation shows as more model calls without a backward pass than recent steps had. */
static bool evaluates(struct walker *walker, const struct lap *lap)
{
    int64_t spare = lap->forwards - lap->backwards, usual = INT64_MAX;
    if (lap->backwards)
        walker->spare_forwards[walker->training_steps++ % RECENT_STEPS] = spare;
    for (int64_t i = 0; i < MIN(walker->training_steps, RECENT_STEPS); i++)
        usual = MIN(usual, walker->spare_forwards[i]);
    return spare > usual;
}

static void add_weighted(int64_t *sum, int64_t ns, int64_t weight)
{
    *sum = saturating_add(*sum, saturating_multiply(ns, weight));
}

static void add_to_totals(struct member_pace *own, const struct lap *lap, const struct cell *cell,
                          bool is_evaluation)
{
    int64_t weight = step_weight(&lap->step);
    own->steps += weight;
    add_weighted(&own->ns, lap_ns(lap), weight);
    own->forwards += lap->forwards * weight;
    own->backwards += lap->backwards * weight;
    own->calls += (int64_t)cell->of[MEASURE_CALLS] * weight;
    own->last_arrivals += (int64_t)cell->of[MEASURE_LAST_ARRIVALS] * weight;
    for (int part = 0; part < PART_COUNT; part++) {
        struct part_total *total = &own->parts[part];
        int64_t ns = is_evaluation && part == ACTIVITY_LOADER ? 0 : lap->parts[part];
        add_weighted(&total->ns, ns, weight);
        total->worst_ns = MAX(total->worst_ns, saturating_multiply(ns, weight));
        if ((double)ns > MATTERS * (double)lap_ns(lap)) {
            total->first_step = total->steps ? total->first_step : lap->number;
            total->last_step = lap->number;
            total->steps += weight;
        }
    }
    int64_t busy_ns = MIN(
        saturating_add(lap->parts[ACTIVITY_NONE], lap->parts[ACTIVITY_DEVICE_WAIT]), lap_ns(lap));
    /* A device that waits for its host computes nothing. */
    if (lap->has_tasks)
        busy_ns = MAX(lap_own_ns(lap) - lap->exposed_ns, 0);
    int64_t uses[STEP_USE_COUNT] = {[STEP_USE_OVERLAP] =
                                        MIN((int64_t)cell->of[MEASURE_OVERLAP], busy_ns)};
    uses[STEP_USE_COMPUTE] = busy_ns - uses[STEP_USE_OVERLAP];
    uses[STEP_USE_COMMUNICATION] = MIN((int64_t)cell->of[MEASURE_TRANSFER], lap_ns(lap) - busy_ns);
    uses[STEP_USE_IDLE] = lap_ns(lap) - busy_ns - uses[STEP_USE_COMMUNICATION];
    for (int use = 0; use < STEP_USE_COUNT; use++)
        add_weighted(&own->use_ns[use], uses[use], weight);
}

/* 0 if there is none yet. */
static double recent_step_ns(const struct sheet *sheet)
{
    double recent[RECENT_STEPS];
    size_t count = MIN(sheet->count, RECENT_STEPS);
    for (size_t i = 0; i < count; i++)
        recent[i] = sheet->rows[sheet->count - 1 - i].cells[0].of[MEASURE_STEP];
    return count ? quantile(recent, count, 0.5) : 0;
}

/* Steps with operators are slower, and are compared only where there are no others. */
static void close_row(struct pass *pass, struct open_row *row)
{
    struct sheet *sheet = &pass->pace->sheet;
    if (!row->any_detailed && !pass->saw_plain_step) {
        sheet_clear(sheet);
        pass->saw_plain_step = true;
    }
    double usual_ns = recent_step_ns(sheet), longest_ns = 0;
    for (size_t member = 0; member < pass->pace->team.count; member++)
        longest_ns = MAX(longest_ns, row->cells[member].of[MEASURE_STEP]);
    bool stalled = sheet->count && pace_is_stall(pass->pace, longest_ns, usual_ns);
    /* Or looking closer at a fault could hide it. */
    bool is_still_slow = row->follows_anomaly && sheet->count &&
                         longest_ns - COST_MARGIN * row->detail_cost_ns > CLEARLY_SLOW * usual_ns;
    bool is_like_the_rest = !row->any_detailed || (!row->any_plain && !pass->saw_plain_step);
    bool rises = !sheet->count || row->step > sheet->rows[sheet->count - 1].step;
    if (pass->pace->visit_row && !row->unfit &&
        (!row->any_detailed || !row->any_plain || stalled || is_still_slow))
        pass->pace->visit_row(pass->pace->context,
                              &(struct row){row->step, (double)row->weight, stalled, row->cells});
    if (!row->unfit && rises && (is_like_the_rest || stalled || is_still_slow))
        sheet_add(sheet, row->step, row->cells, stalled ? 1 : (double)row->weight, stalled);
    else
        free(row->cells);
    *row = (struct open_row){0};
}

/* Where tasks are recorded, the lap knows what ran beside its calls. */
static struct lap with_hidden_work(struct walker *walker, struct lap lap)
{
    int64_t hidden_ns = buckets_take_hidden_ns(&walker->transfers.buckets);
    hidden_ns = lap.has_tasks ? 0 : MIN(hidden_ns, lap.parts[ACTIVITY_COLLECTIVE_WAIT]);
    lap.parts[ACTIVITY_COLLECTIVE_WAIT] -= hidden_ns;
    lap.parts[ACTIVITY_NONE] += hidden_ns;
    lap.work_ns[PHASE_NONE] += hidden_ns;
    return lap;
}

static void end_lap(struct pass *pass, uint32_t member, const struct lap *lap)
{
    struct pace *pace = pass->pace;
    struct walker *walker = &pass->walkers[member];
    struct cell cell = walker->cell;
    walker->cell = (struct cell){0};
    walker->used_pairs = false;
    if (lap->step.flags & STEP_LOST_EVENTS || lap->step.count > 1 || lap->lacks_times)
        walker->transfers.moving = 0;
    if (lap->lacks_times && lap->step.count == 1 && lap->is_chosen &&
        !(lap->step.flags & STEP_UNFINISHED)) {
        int64_t steps = ++pace->members[member].steps_without_times;
        pace->steps_without_times = MAX(pace->steps_without_times, steps);
    }
    if (!pace_counts(lap))
        return;
    cell.of[MEASURE_STEP] = (float)lap_ns(lap);
    cell.of[MEASURE_OWN] = (float)lap_own_ns(lap);
    cell.of[MEASURE_ON_CPU] = (float)lap->step.on_cpu_ns;
    cell.of[MEASURE_EXPOSED] = (float)lap->exposed_ns;
    cell.of[MEASURE_DEVICE_THROTTLED] = (float)MIN(lap->device_throttled_ns, lap_ns(lap));
    cell.of[MEASURE_THROTTLED] = (float)lap->step.throttled_ns;
    for (int part = 0; part < PART_COUNT; part++)
        cell.of[MEASURE_PARTS + part] = (float)lap->parts[part];
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        cell.of[MEASURE_PHASES + phase] = (float)lap->work_ns[phase];
    bool is_evaluation = evaluates(walker, lap);
    add_to_totals(&pace->members[member], lap, &cell, is_evaluation);

    struct open_row *row = &pass->rows[lap->number % OPEN_ROWS];
    if (!row->cells || row->step != lap->number) {
        free(row->cells);
        *row = (struct open_row){lap->number, .cells = xcalloc(pace->team.count, sizeof cell)};
    }
    row->cells[member] = cell;
    row->weight = MAX(row->weight, step_weight(&lap->step));
    row->unfit |= is_evaluation || lap->step.flags & STEP_LOST_EVENTS;
    *(lap->step.flags & (STEP_DETAILED | STEP_DETAIL_AGED) ? &row->any_detailed : &row->any_plain) =
        true;
    row->any_detailed |= (lap->step.flags & STEP_PARTLY_DETAILED) != 0;
    row->follows_anomaly |= (lap->step.flags & STEP_FOLLOWS_ANOMALY) != 0;
    row->detail_cost_ns = MAX(row->detail_cost_ns, (double)lap->step.cost_ns[COST_DETAIL]);
    if (++row->filled < pace->team.count)
        return;
    pass->last_early_step = MAX(pass->last_early_step, row->step + STEPS_AHEAD);
    close_row(pass, row);
}

static bool changes_nothing(const struct beat *beat)
{
    return beat->kind == BEAT_LAP_BEGIN || beat->kind == BEAT_PHASE;
}

static bool may_come_early(void *context, uint32_t member, const struct beat *beat)
{
    const struct pass *pass = context;
    if (beat->kind == BEAT_LAP_END &&
        merge_lap(&pass->merge, member)->number > pass->last_early_step)
        return false;
    return changes_nothing(beat) || transfers_are_known(&pass->walkers[member].transfers);
}

static void take_beat(struct pass *pass, uint32_t member, const struct beat *beat)
{
    struct walker *walker = &pass->walkers[member];
    const struct lap *lap = merge_lap(&pass->merge, member);
    transfers_go_to(&walker->transfers, beat, &walker->cell);
    if (beat->kind >= BEAT_ISSUE) {
        take_call(pass, member, beat, lap);
    } else if (beat->kind == BEAT_LAP_END) {
        struct lap whole = with_hidden_work(walker, *lap);
        pass->last_early_step = MAX(pass->last_early_step, lap->number);
        end_lap(pass, member, &whole);
    }
}

void pace_read(struct pace *pace)
{
    struct team *team = &pace->team;
    pace->members = xcalloc(team->count, sizeof *pace->members);
    pace->sheet.width = team->count;
    struct pass pass = {pace, xcalloc(team->count, sizeof *pass.walkers), .calls = {team}};
    merge_open(&pass.merge, team,
               (struct merge_rules){LAP_WITHOUT_PHASES, EVERY_LAP, may_come_early, &pass});
    uint32_t member;
    for (const struct beat *beat; (beat = merge_next(&pass.merge, &member));)
        if (!changes_nothing(beat))
            take_beat(&pass, member, beat);
    for (size_t i = 0; i < team->count; i++) {
        pace->is_on_devices |= pass.merge.lanes[i].laps.timing == DEVICE_TIMED;
        pace->has_untimed_devices |= pass.merge.lanes[i].laps.timing == DEVICE_UNTIMED;
        transfers_free(&pass.walkers[i].transfers);
    }
    merge_close(&pass.merge);
    calls_free(&pass.calls);
    for (size_t i = 0; i < OPEN_ROWS; i++)
        free(pass.rows[i].cells);
    free(pass.walkers);
}

void pace_free(struct pace *pace)
{
    team_free(&pace->team);
    sheet_clear(&pace->sheet);
    routes_free(&pace->routes);
    free(pace->members);
}
