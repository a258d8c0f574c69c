#include "analysis/trouble/hangs.h"

#include <inttypes.h>
#include <stdlib.h>

#include "analysis/absences.h"
#include "analysis/trouble/origins.h"

#define LINES_SHOWN 6

static const struct process *process_of(const struct waiter *waiter)
{
    return waiter->snapshot->process;
}

static int64_t step_of(const struct waiter *waiter)
{
    const struct process *process = process_of(waiter);
    if (process->step_source <= STEPS_BY_TIME)
        return NO_STEP;
    return waiter->standing == STANDING_GONE ? process->ending.step : process->stall.step;
}

static int64_t stalled_ns(const struct process *process)
{
    /* The record lags a little behind the look that found the stall. */
    return MAX(process->end_ns - process->stall.since_ns, process->stall.limit_ns);
}

static void add_ranks(struct buffer *out, const struct number_set *ranks, const char *noun,
                      const char *one_does, const char *several_do)
{
    number_set_describe(ranks, noun, out);
    buffer_printf(out, " %s", number_set_size(ranks) == 1 ? one_does : several_do);
}

static void add_meeting(struct buffer *out, const struct meeting *meeting)
{
    if (meeting->call)
        seen_call_describe(meeting->call, out);
    else
        buffer_add_string(out, meeting->forming);
}

static void add_posture(struct buffer *out, const struct snapshot *snapshot)
{
    static const char *const postures[THREAD_STATE_COUNT] = {
        "standing still", "running", "sleeping or blocked", "waiting for storage",
        "stopped by a signal or a debugger"};
    buffer_add_string(out, postures[snapshot->stepping.state]);
    if (*snapshot->place)
        buffer_printf(out, " at %s", snapshot->place);
}

static void add_own_state(struct buffer *out, const struct waiter *rank)
{
    const struct process *process = process_of(rank);
    if (rank->stuck_worker) {
        buffer_printf(out, ", waiting for loader worker %" PRId64 " (pid %" PRId64 "), which is ",
                      rank->stuck_worker->process->facts.worker,
                      rank->stuck_worker->process->id.pid);
        add_posture(out, rank->stuck_worker);
    } else if (process_lingers(process)) {
        buffer_printf(out, ", failing to exit after %s at %s",
                      *process->ending.exception ? process->ending.exception : "a call to exit",
                      *process->ending.place ? process->ending.place : "an unknown line");
    } else {
        if (process->stall.phase != PHASE_NONE)
            buffer_printf(out, " (%s)", phase_name(process->stall.phase));
        buffer_add_string(out, ", ");
        add_posture(out, rank->snapshot);
    }
}

static void add_stall(struct buffer *out, const struct waiter *rank)
{
    if (rank->standing == STANDING_GONE)
        buffer_add_string(out, "ended");
    else
        buffer_printf(out, "made no progress for %s",
                      duration_label(stalled_ns(process_of(rank))).text);
    if (step_of(rank) != NO_STEP)
        buffer_printf(out, " in step %" PRId64, step_of(rank));
    else
        buffer_add_string(out, " before any step had ended");
}

static void add_waiters(struct buffer *out, const struct meeting *meeting, int64_t rank)
{
    buffer_add_string(out, " ");
    add_ranks(out, &meeting->waiting, "Rank", "waits in ", "wait in ");
    add_meeting(out, meeting);
    if (number_set_has(&meeting->differing, rank))
        return buffer_add_string(out, ", which is a different call.");
    if (!number_set_has(&meeting->absent, rank))
        return buffer_printf(out, ", which rank %" PRId64 " has entered too.", rank);
    buffer_add_string(out, ", which ");
    if (number_set_has(&meeting->unreached, rank))
        return buffer_printf(out,
                             "the host of rank %" PRId64 " has %s, but its device has not reached.",
                             rank, seen_call_is_message(meeting->call) ? "answered" : "issued");
    if (meeting->call && seen_call_is_message(meeting->call))
        return buffer_printf(out, "rank %" PRId64 " has not answered.", rank);
    add_ranks(out, &meeting->absent, "rank", "has not entered.", "have not entered.");
}

static bool lacks_starts(const struct meeting *meeting)
{
    return meeting && meeting->call && meeting->call->on_device &&
           meeting->call->stage == COLLECTIVE_ISSUED;
}

static void describe_lack(struct buffer *out, int64_t silent_ns)
{
    if (silent_ns)
        buffer_printf(out, "the record stops %s before the rest of the run, without an end, and ",
                      duration_label(silent_ns).text);
    else
        buffer_add_string(out, "no record is in this run, and ");
}

/* It follows the name of the culprits. */
static void describe(const struct origin *origin, bool with_waiters, struct buffer *out)
{
    const struct meeting *meeting = origin->meeting;
    if (origin->kind == ORIGIN_UNRECORDED) {
        describe_lack(out, meeting->silent ? meeting->silent->silent_ns : 0);
        add_ranks(out, &meeting->waiting, "rank", "has", "have");
        buffer_printf(out, " waited for %s in ",
                      duration_label(stalled_ns(process_of(origin->rank))).text);
        add_meeting(out, meeting);
        return buffer_add_string(out, ". No recorded rank holds it up.");
    }
    add_stall(out, origin->rank);
    if (origin->kind == ORIGIN_INSIDE && lacks_starts(meeting)) {
        buffer_add_string(out, ". Every host has issued ");
        add_meeting(out, meeting);
        return buffer_add_string(out, ", and it has not finished. No device has told of its start, "
                                      "so which one holds it up is not known.");
    }
    if (origin->kind == ORIGIN_INSIDE) {
        buffer_add_string(out, ", inside ");
        add_meeting(out, meeting);
        return buffer_add_string(out, meeting->call ? ". Every rank that it needs has entered it."
                                                    : ". Every other rank waits too.");
    }
    if (origin->kind == ORIGIN_DEADLOCK) {
        buffer_add_string(out, ", deadlocked in ");
        add_meeting(out, origin->rank->meeting);
    } else if (origin->rank->standing != STANDING_GONE) {
        add_own_state(out, origin->rank);
    }
    buffer_add_string(out, ".");
    if (meeting && with_waiters)
        add_waiters(out, meeting, process_of(origin->rank)->rank);
}

static const struct snapshot *blamed(const struct origin *origin)
{
    return origin->rank->stuck_worker ? origin->rank->stuck_worker : origin->rank->snapshot;
}

static void advise(struct finding *finding, const struct origin *origin)
{
    const struct snapshot *snapshot = blamed(origin);
    finding->cause = process_of(origin->rank)->stall.phase == PHASE_LOADER ? CAUSE_DATALOADER
                     : snapshot->stepping.state == THREAD_IN_IO            ? CAUSE_IO
                                                                           : CAUSE_UNKNOWN;
    if (origin->kind == ORIGIN_DEADLOCK)
        finding->advice = "Make all members issue the same calls in the same order: look for a "
                          "branch, a size or a count of batches that differs between ranks.";
    else if (origin->kind == ORIGIN_UNRECORDED && origin->meeting->silent)
        finding->advice = ADVICE_FOR_SILENCE;
    else if (origin->kind == ORIGIN_UNRECORDED)
        finding->advice = "Check that those ranks have started, and that they are traced into this "
                          "directory.";
    else if (origin->kind == ORIGIN_INSIDE && lacks_starts(origin->meeting))
        finding->advice = "Check the health of these ranks' cards, the driver's log, and the "
                          "network between them.";
    else if (origin->meeting && origin->rank->standing != STANDING_GONE &&
             snapshot->stepping.state != THREAD_STOPPED &&
             number_set_has(&origin->meeting->unreached, process_of(origin->rank)->rank))
        finding->advice = "Earlier work on that device has not ended. Check the card's health and "
                          "the driver's log, and look for a kernel that never returns.";
    else if (origin->kind == ORIGIN_INSIDE)
        finding->advice = "Check the network between these ranks, and that their earlier calls "
                          "matched.";
    else if (origin->rank->standing == STANDING_GONE || process_lingers(snapshot->process))
        finding->advice = "Find out why it left before the others, and end the job.";
    else if (snapshot->stepping.state == THREAD_STOPPED)
        finding->advice = "Find out what stopped the process; kill -CONT lets it go on.";
    else if (finding->cause == CAUSE_DATALOADER)
        finding->advice = "Look at what the dataset does there: a read that never returns, or a "
                          "lock that was held when the workers were forked.";
    else
        finding->advice = "Look at that line. If it only takes long, raise --hang-after.";
}

void finding_set_call(struct finding *finding, const struct seen_call *call)
{
    finding->call =
        (struct named_call){xstrdup(call->group), xstrdup(call->members), xstrdup(call->operation),
                            xstrdup(call->place), call->sequence};
}

static void blame_all(struct finding *finding, const struct waits *waits,
                      const struct number_set *ranks)
{
    for (size_t i = 0; i < ranks->count; i++) {
        for (int64_t rank = ranks->ranges[i].first; rank <= ranks->ranges[i].last; rank++) {
            const struct waiter *waiter = waits_find(waits, rank);
            number_set_add(&finding->ranks, rank);
            if (waiter)
                table_add(&finding->hosts, text_of(process_of(waiter)->host));
        }
    }
}

static void blame(struct finding *finding, const struct waits *waits, const struct origin *origin)
{
    struct number_range own = {process_of(origin->rank)->rank, process_of(origin->rank)->rank};
    blame_all(finding, waits,
              origin->kind == ORIGIN_UNRECORDED ? &origin->meeting->unrecorded
              : origin->kind == ORIGIN_INSIDE   ? &origin->meeting->waiting
                                                : &(struct number_set){&own, 1});
}

static bool are_alike(const struct origin *a, const struct origin *b)
{
    if (a->kind != b->kind || a->kind == ORIGIN_UNRECORDED || a->kind == ORIGIN_INSIDE)
        return a == b;
    return a->meeting == b->meeting && a->rank->standing == b->rank->standing &&
           step_of(a->rank) == step_of(b->rank) && blamed(a)->place == blamed(b)->place &&
           waiter_is_stopped(a->rank) == waiter_is_stopped(b->rank);
}

/* The message has the first origin. Where the others differ from it, each gets a line. */
static void describe_origins(struct finding *finding, const struct origins *origins)
{
    const struct origin *first = origins->items;
    struct buffer line = {0};
    size_t unlike = 0;
    for (const struct origin *origin = first; origin < first + origins->count; origin++) {
        if (are_alike(origin, first) || unlike++ >= LINES_SHOWN)
            continue;
        line.size = 0;
        if (origin->kind == ORIGIN_UNRECORDED || origin->kind == ORIGIN_INSIDE)
            number_set_describe(origin->kind == ORIGIN_INSIDE ? &origin->meeting->waiting
                                                              : &origin->meeting->unrecorded,
                                "Rank", &line);
        else
            buffer_printf(&line, "Rank %" PRId64, process_of(origin->rank)->rank);
        buffer_add_string(&line, ": ");
        describe(origin, false, &line);
        notes_add(&finding->evidence, "%s", buffer_string(&line));
    }
    if (unlike && first->kind != ORIGIN_UNRECORDED)
        buffer_printf(&finding->claim, "of these, rank %" PRId64 " ",
                      process_of(first->rank)->rank);
    describe(first, true, &finding->claim);
    buffer_free(&line);
}

static void describe_other_waits(struct finding *finding, const struct waits *waits,
                                 const struct origin *first)
{
    struct buffer line = {0};
    size_t shown = 0;
    for (size_t i = 0; i < waits->rank_count; i++) {
        const struct meeting *meeting = waits->ranks[i].meeting;
        int64_t rank = process_of(&waits->ranks[i])->rank;
        if (!meeting || number_set_has(&finding->ranks, rank))
            continue;
        number_set_add(&finding->waiting, rank);
        if (meeting == first->meeting || meeting->waiting.ranges[0].first != rank ||
            shown++ >= LINES_SHOWN)
            continue;
        line.size = 0;
        add_ranks(&line, &meeting->waiting, "Rank", "waits in ", "wait in ");
        add_meeting(&line, meeting);
        if (meeting->absent.count && !(meeting->call && seen_call_is_message(meeting->call))) {
            buffer_add_string(&line, " for ");
            number_set_describe(&meeting->absent, "rank", &line);
        }
        notes_add(&finding->evidence, "%s.", buffer_string(&line));
    }
    if (first->meeting && first->meeting->unrecorded.count && first->kind != ORIGIN_UNRECORDED) {
        line.size = 0;
        add_ranks(&line, &first->meeting->unrecorded, "Rank", "has", "have");
        notes_add(&finding->evidence, "%s no record %s, and may be missing from it too.",
                  buffer_string(&line), first->meeting->silent ? "of that time" : "in this run");
    }
    buffer_free(&line);
}

static void describe_untimed_calls(struct finding *finding, const struct origin *first)
{
    const struct seen_call *newest = snapshot_device_call(first->rank->snapshot);
    if (!newest || newest->is_timed)
        return;
    struct buffer call = {0};
    seen_call_describe(newest, &call);
    notes_add(&finding->evidence,
              "Rank %" PRId64 " last issued %s. The devices give no times, so it is not known "
              "which calls they reached: any host may be waiting for a stuck card.",
              process_of(first->rank)->rank, buffer_string(&call));
    buffer_free(&call);
}

static void group_threads(struct finding *finding, struct table *keys,
                          const struct snapshot *snapshot, bool is_suspect)
{
    const struct process *process = snapshot->process;
    for (size_t i = 0; i < snapshot->thread_count; i++) {
        const struct seen_thread *thread = &snapshot->threads[i];
        bool leads = thread->id == process->stall.thread;
        uint32_t key[] = {thread->stack, process->role, leads, thread->state == THREAD_STOPPED};
        size_t index = table_add(keys, (struct text){(const char *)key, sizeof key});
        ARRAY_RESERVE(finding->groups, finding->group_capacity, index + 1);
        struct stack_group *group = &finding->groups[index];
        if (index == finding->group_count) {
            *group = (struct stack_group){.role = process->role, leads, .state = thread->state};
            group->stack = thread->stack;
            finding->group_count++;
        }
        number_set_add(&group->ranks, process->rank);
        if (group->state != thread->state)
            group->state = THREAD_UNKNOWN;
        group->matters |= is_suspect || (leads && process->role == ROLE_RANK);
    }
}

/* Those of the culprits come first. */
static void group_stacks(struct finding *finding, struct snapshots *snapshots,
                         const struct waits *waits)
{
    struct table keys = {0};
    for (int culprits = 1; culprits >= 0; culprits--) {
        for (size_t i = 0; i < snapshots->count; i++) {
            const struct snapshot *snapshot = &snapshots->items[i];
            const struct waiter *rank = waits_find(waits, snapshot->process->rank);
            if (!rank || number_set_has(&finding->ranks, snapshot->process->rank) != culprits)
                continue;
            bool is_suspect = rank->stuck_worker ? snapshot == rank->stuck_worker
                                                 : snapshot == rank->snapshot && !rank->meeting;
            group_threads(finding, &keys, snapshot, culprits && is_suspect);
        }
    }
    table_free(&keys);
    finding->stacks = snapshots->stacks;
    snapshots->stacks = (struct stacks){0};
}

static const char *place_to_blame(const struct origin *origin)
{
    const struct process *process = process_of(origin->rank);
    if (origin->kind == ORIGIN_UNRECORDED)
        return "";
    if (origin->rank->standing == STANDING_GONE || process_lingers(process))
        return process->ending.place;
    return blamed(origin)->place;
}

static void add_finding(struct findings *findings, struct snapshots *snapshots,
                        const struct waits *waits, const struct origins *origins)
{
    const struct origin *first = origins->items;
    const struct process *process = process_of(first->rank);
    char *key = xasprintf("%" PRId64, step_of(first->rank));
    struct finding *finding = findings_add(findings, FINDING_HANG, key, process, 1);
    free(key);
    if (!finding)
        return;
    number_set_free(&finding->ranks);
    table_clear(&finding->hosts);
    for (size_t i = 0; i < origins->count; i++)
        blame(finding, waits, &origins->items[i]);
    if (first->kind == ORIGIN_UNRECORDED)
        finding->pid = -1;
    else
        STRING_COPY(finding->device.text, process->device);
    finding->step = step_of(first->rank);
    finding->where = *place_to_blame(first) ? xstrdup(place_to_blame(first)) : NULL;
    const struct process *stalled =
        first->rank->standing == STANDING_GONE ? first->meeting->first_waiter->process : process;
    finding->stalled_ns = stalled_ns(stalled);
    if (process->stall.phase != PHASE_NONE)
        finding->phase = phase_name(process->stall.phase);
    if (first->meeting && first->meeting->call)
        finding_set_call(finding, first->meeting->call);
    describe_origins(finding, origins);
    describe_other_waits(finding, waits, first);
    describe_untimed_calls(finding, first);
    if (first->kind == ORIGIN_UNRECORDED)
        absences_note_hosts(snapshots->source, &finding->evidence);
    advise(finding, first);
    group_stacks(finding, snapshots, waits);
}

bool hangs_explain(struct snapshots *snapshots, struct findings *findings)
{
    struct waits waits;
    struct origins origins;
    waits_make(&waits, snapshots);
    origins_find(&origins, &waits);
    if (origins.count)
        add_finding(findings, snapshots, &waits, &origins);
    free(origins.items);
    waits_free(&waits);
    return origins.count > 0;
}
