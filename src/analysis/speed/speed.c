#include "analysis/speed/speed.h"

#include <inttypes.h>
#include <stdlib.h>

#include "analysis/speed/replay.h"
#include "analysis/speed/searches.h"
#include "analysis/speed/shared_cores.h"
#include "analysis/speed/wording.h"

#define LEAST_LOST_NS (50 * NS_PER_MS)
/* What is over is worth telling only if it cost this share of the run. */
#define LEAST_SHARE_IF_OVER 0.02
/* Ranks whose mean steps differ by more do not count the same steps. */
#define SAME_STEPS 1.25
/* Leaves room for the host's costs. */
#define MOST_SUSPECTS (MAX_FAULTS - 4)

static const double least_slowdown[] = {
    [FAULT_STALL] = 1,    [FAULT_STRAGGLER] = 1.05, [FAULT_LINK] = 1.07,      [FAULT_SHIFT] = 1.07,
    [FAULT_STAGE] = 1.07, [FAULT_UNEVEN] = 1.10,    [FAULT_HOST_COST] = 1.02,
};

static bool is_worth_telling(const struct fault *fault, const struct pace *pace)
{
    if (fault->shape == FAULT_STALL || fault->shape == FAULT_HOST_COST)
        return fault->slowdown >= least_slowdown[fault->shape];
    double lost_ns = fault->lost_ns_per_step * fault_step_count(fault, pace);
    double least_ns =
        fault_is_over(fault, pace) ? LEAST_SHARE_IF_OVER * (double)pace->members[0].ns : 0;
    return fault->slowdown >= least_slowdown[fault->shape] &&
           lost_ns >= MAX(least_ns, LEAST_LOST_NS);
}

/* Replays, drops what costs too little, and gives the slowdown of all that were replayed. */
static double price(struct faults *faults, struct pace *pace)
{
    double slowdown = replay(faults, pace);
    for (size_t i = faults->count; i-- > 0;) {
        struct fault *fault = &faults->items[i];
        /* The other ranks may feel a stall only in their next step. */
        if (fault->shape == FAULT_STALL) {
            fault->slowdown = fault->seen.of[MEASURE_STEP] / MAX(fault->usual.of[MEASURE_STEP], 1);
            fault->lost_ns_per_step = fault_excess(fault, MEASURE_STEP);
            slowdown = faults->count == 1 ? fault->slowdown : slowdown;
        }
        if (!is_worth_telling(fault, pace) || is_shared_core(fault, pace))
            faults_remove(faults, pace, i);
    }
    return faults->count ? slowdown : 1;
}

bool speed_steps_are_alike(const struct pace *pace)
{
    double shortest = 1e30, longest = 0;
    for (size_t i = 0; i < pace->team.count; i++) {
        const struct member_pace *member = &pace->members[i];
        if (member->steps) {
            shortest = MIN(shortest, (double)member->ns / (double)member->steps);
            longest = MAX(longest, (double)member->ns / (double)member->steps);
        }
    }
    /* A stall in a step that only some ranks have finished. */
    return longest <= SAME_STEPS * shortest || pace->sheet.pinned;
}

/* Steps that hold the pauses between requests, or are just slices of time, have no usual length. */
static bool steps_should_be_even(const struct pace *pace)
{
    return !pace_is_serving(pace) && pace->team.ranks[0]->step_source != STEPS_BY_TIME;
}

static void find_suspects(struct faults *faults, struct pace *pace, const struct stages *stages)
{
    bool has_peers = pace->team.count > 1;
    bool trains =
        pace->members[0].backwards || pace->team.ranks[0]->step_source == STEPS_BY_OPTIMIZER;
    if (steps_should_be_even(pace) &&
        (trains || has_peers || pace->team.ranks[0]->facts.host.hang_after_ns))
        find_stalls(faults, pace);
    if (has_peers) {
        find_stragglers(faults, pace, stages);
        find_slow_links(faults, pace);
    }
    if (steps_should_be_even(pace))
        find_shift(faults, pace);
    if (has_peers) {
        /* Levelling a heavy stage would also take away the differences within it. */
        find_uneven_work(faults, pace, stages);
        find_heavy_stages(faults, pace, stages);
    }
    while (faults->count > MOST_SUSPECTS)
        faults_remove(faults, pace, faults->count - 1);
}

/* A slow link also shows as a job that has become slower. */
static void drop_echoes(struct faults *faults, const struct pace *pace)
{
    bool has_link = false;
    for (size_t i = 0; i < faults->count; i++)
        has_link |= faults->items[i].shape == FAULT_LINK;
    for (size_t i = faults->count; has_link && i-- > 0;)
        if (faults->items[i].shape == FAULT_SHIFT && faults->items[i].cause == CAUSE_NETWORK)
            faults_remove(faults, pace, i);
}

static bool concerns(const struct fault *fault, const struct pace *pace,
                     const struct selection *selection)
{
    bool any = false;
    for (size_t member = 0; member < pace->team.count; member++)
        any |=
            fault->members[member] && selection_has_rank(selection, pace->team.ranks[member]->rank);
    return any;
}

static double judge(struct pace *pace, const struct selection *selection, struct findings *findings)
{
    struct faults faults = {0};
    struct stages stages;
    stages_find(&stages, pace);
    bool is_alike = speed_steps_are_alike(pace),
         can_compare = is_alike && pace->sheet.count >= FEWEST_STEPS;
    struct notes *notes = &pace->team.source->notes;
    if (can_compare)
        find_suspects(&faults, pace, &stages);
    else if (!is_alike)
        notes_add(notes, "The ranks do not count the same steps, so they are not compared.%s",
                  pace->team.source->imported_from ? ""
                                                   : " steptrace.step() marks the same on all.");
    else if (pace->team.count > 1 && pace->team.source->imported_from)
        notes_add(notes, "There are too few steps to compare the ranks: %zu, where it takes %d.",
                  pace->sheet.count, FEWEST_STEPS);
    else if (pace->team.count > 1)
        notes_add(notes,
                  "There are too few steps to compare the ranks: %zu, where it takes %d besides "
                  "the first and those that compile, evaluate or record operators.",
                  pace->sheet.count, FEWEST_STEPS);

    size_t replayed = faults.count;
    double slowdown = price(&faults, pace);
    drop_echoes(&faults, pace);
    bool changed = faults.count != replayed;
    replayed = faults.count;
    find_host_costs(&faults, pace);
    for (changed |= faults.count != replayed ||
                    (faults.count && faults.items[faults.count - 1].shape == FAULT_HOST_COST);
         changed; changed = faults.count != replayed) {
        replayed = faults.count;
        slowdown = price(&faults, pace);
    }
    slowdown = can_compare || faults.count ? slowdown : -1;
    while (faults.count) {
        if (concerns(&faults.items[0], pace, selection))
            fault_to_finding(&faults.items[0], pace, &stages, findings);
        else
            notes_add(notes,
                      "A rank that was not chosen slows the job: leave out --rank to see it.");
        faults_remove(&faults, pace, 0);
    }
    free(faults.items);
    stages_free(&stages);
    return slowdown;
}

/* Ranks that never wait for each other are jobs of their own. */
static double judge_apart(struct team *team, const struct selection *selection,
                          struct findings *findings)
{
    double worst = -1;
    for (size_t i = 0; i < team->count; i++) {
        struct pace alone = {0};
        if (!selection_has_rank(selection, team->ranks[i]->rank))
            continue;
        team_init(&alone.team, team->source, selection);
        team_add(&alone.team, team->ranks[i]);
        pace_read(&alone);
        double slowdown = judge(&alone, selection, findings);
        worst = MAX(worst, slowdown);
        pace_free(&alone);
    }
    return worst;
}

/* A rank that has no steps cannot be set beside those that have. */
static void choose_team(struct team *team, struct source *source)
{
    bool any_steps = false;
    for (size_t i = 0; i < source->process_count; i++)
        any_steps |= source->processes[i].role == ROLE_RANK &&
                     source->processes[i].step_source > STEPS_BY_TIME;
    for (size_t i = 0; i < source->process_count; i++) {
        const struct process *process = &source->processes[i];
        if (process->role == ROLE_RANK && (!any_steps || process->step_source > STEPS_BY_TIME))
            team_add(team, process);
    }
}

void speed_judge(struct speed *speed, struct source *source, const struct selection *selection,
                 struct findings *findings)
{
    struct pace *pace = &speed->pace;
    *speed = (struct speed){.slowdown = -1};
    team_init(&pace->team, source, selection);
    if (source_has_clock(source))
        choose_team(&pace->team, source);
    if (!pace->team.count)
        return;
    pace_read(pace);
    bool meet = false;
    for (size_t i = 0; i < pace->team.count; i++)
        meet |= pace->members[i].calls || pace->members[i].partner_count;
    if (pace->steps_without_times)
        notes_add(&source->notes,
                  "%s step%s left out of the verdicts on speed, as device times of collectives are "
                  "missing or doubtful.",
                  count_label(pace->steps_without_times).text,
                  pace->steps_without_times == 1 ? " is" : "s are");
    if (pace->has_untimed_devices) {
        notes_add(&source->notes,
                  "Collectives were seen as the hosts issued them, with no times from the devices. "
                  "So this report cannot see a slow card, and ranks are judged one by one.");
        speed->slowdown = judge_apart(&pace->team, selection, findings);
        return;
    }
    if (pace->team.count == 1 || meet ||
        (pace->matched_calls && pace->sheet.count < FEWEST_STEPS)) {
        speed->slowdown = judge(pace, selection, findings);
        return;
    }
    bool may_use_devices = strcmp(pace->team.ranks[0]->device, "cpu") != 0;
    if (pace->team.ranks[0]->facts.rank_source == RANK_FROM_PROCESS_GROUP)
        notes_add(&source->notes,
                  "No collective was recorded in the ranks' steps, so they are "
                  "judged one by one, and not against each other%s.",
                  may_use_devices ? ": this report cannot see a slow card" : "");
    speed->slowdown = judge_apart(&pace->team, selection, findings);
}

void speed_free(struct speed *speed)
{
    pace_free(&speed->pace);
}
