#include "analysis/trouble/crashes.h"

#include <inttypes.h>
#include <stdlib.h>

#include "analysis/absences.h"
#include "analysis/trouble/hangs.h"
#include "base/map.h"
#include "model/members.h"

#define LARGEST_GROUP (1 << 20)
/* A scheduler signals a job's processes one by one. */
#define TOGETHER_NS NS_PER_SECOND
/* How far two nodes' clocks may still be apart. */
#define GUESSED_SKEW_NS (5 * NS_PER_SECOND)
#define MEASURED_SKEW_NS (200 * NS_PER_MS)
#define WELL_BEFORE_NS (200 * NS_PER_MS)
#define SHELL_SIGNAL_BASE 128
#define UNKNOWN_SIGNAL (-1)

enum fate {
    FATE_WELL,      /* it runs, or exited with 0 */
    FATE_FAULT,     /* of its own */
    FATE_SIGNALLED, /* by someone else, as far as can be told */
    FATE_LOST_PEER,
};

struct death {
    const struct snapshot *snapshot;
    const struct process *process;
    enum fate fate;
    int64_t own_ns, time_ns; /* on its node's clock, and on the lowest rank's */
    int64_t signal;
};

struct inquest {
    const struct source *source;
    const struct snapshots *snapshots;
    struct death *deaths; /* one for each rank */
    size_t count;
    struct map by_rank; /* to an index in `deaths` */
    const struct death *first_victim;
    struct map launchers;           /* by the hash of a launch, to an index among the processes */
    struct map victim_gone_ns;      /* by the hash of a host: when its first victim was gone */
    const struct death *first_gone; /* of the victims */
};

static bool has_unknown_status(const struct process *process)
{
    return process->ending.gone_ns && process->exit_code < 0 && process->exit_signal < 0;
}

bool crashes_has_failed(const struct source *source, const struct process *process)
{
    const struct attempt *attempt = source_attempt(source);
    if (process->role != ROLE_RANK || process->exit_code == 0)
        return false;
    return process->exit_code > 0 || process->exit_signal > 0 || *process->ending.exception ||
           (has_unknown_status(process) && (attempt->exit_code != 0 || attempt->exit_signal > 0));
}

static uint64_t hash_of(const char *string)
{
    return text_hash(text_of(string));
}

static const struct process *launcher_of(const struct inquest *inquest,
                                         const struct process *process)
{
    const uint64_t *index = map_find(&inquest->launchers, hash_of(process->facts.launch));
    return index ? &inquest->source->processes[*index] : NULL;
}

/* `run` knows the status of its own child on any kernel. */
static const struct process *holder_of_status(const struct inquest *inquest,
                                              const struct process *process)
{
    const struct process *launcher =
        has_unknown_status(process) ? launcher_of(inquest, process) : NULL;
    return launcher && launcher->ended && process->ancestors[0].pid == launcher->id.pid ? launcher
                                                                                        : process;
}

static bool blames_a_peer(const char *exception)
{
    static const char *const signs[] = {"DistNetworkError", "DistStoreError", "DistBackendError",
                                        "gloo/transport", "connectFullMesh"};
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (strstr(exception, signs[i]))
            return true;
    return false;
}

static int64_t plausible(int64_t time_ns)
{
    return time_is_plausible(time_ns) ? time_ns : 0;
}

static struct death examine(const struct inquest *inquest, const struct snapshot *snapshot)
{
    const struct process *process = snapshot->process, *status = holder_of_status(inquest, process);
    const struct ending *ending = &process->ending;
    struct death death = {snapshot, process, FATE_WELL,
                          ending->failed_ns ? ending->failed_ns : process->end_ns};
    if (!ending->failed_ns && ending->gone_ns)
        death.own_ns = ending->gone_ns;
    death.time_ns = plausible(skew_undo(snapshot->skew, death.own_ns));
    if (ending_is_by_keyboard(ending))
        death.signal = SIGINT;
    else if (*ending->exception)
        death.signal = 0;
    else if (signal_asks_to_stop(status->exit_code - SHELL_SIGNAL_BASE))
        death.signal = status->exit_code - SHELL_SIGNAL_BASE;
    else if (!ending->failed_ns && signal_asks_to_stop(status->exit_signal))
        death.signal = status->exit_signal;
    else if (has_unknown_status(status))
        death.signal = UNKNOWN_SIGNAL;
    if (!crashes_has_failed(inquest->source, process))
        return death;
    bool lost_peer = (ending->lost_peer_ns && ending->lost_peer_ns <= death.own_ns) ||
                     blames_a_peer(ending->exception);
    death.fate = lost_peer ? FATE_LOST_PEER : death.signal ? FATE_SIGNALLED : FATE_FAULT;
    return death;
}

static bool was_told_to_stop(const struct inquest *inquest, const struct death *death)
{
    const struct process *launcher = launcher_of(inquest, death->process);
    if (!launcher)
        return false;
    /* Outside mpirun or srun, it is on another node. */
    struct skew skew = inquest->snapshots->items[launcher - inquest->source->processes].skew;
    int64_t told_ns = launcher->ending.signalled_ns;
    /* A signal to the whole job reaches the launcher at about the same time. */
    if (told_ns &&
        skew_undo(skew, told_ns) <= death->time_ns + (death->signal ? TOGETHER_NS : 20 * NS_PER_MS))
        return true;
    return death->signal && signal_asks_to_stop(launcher->exit_signal) &&
           skew_undo(skew, launcher->end_ns) <= death->time_ns + TOGETHER_NS;
}

static int64_t doubt_between(const struct death *a, const struct death *b)
{
    if (strcmp(a->process->host, b->process->host) == 0)
        return 0;
    return a->snapshot->skew.is_measured && b->snapshot->skew.is_measured ? MEASURED_SKEW_NS
                                                                          : GUESSED_SKEW_NS;
}

static int64_t gone_ns(const struct death *death)
{
    return plausible(skew_undo(death->snapshot->skew, death->process->ending.gone_ns));
}

static void add_victim(struct inquest *inquest, const struct death *victim)
{
    if (!inquest->first_victim || victim->time_ns < inquest->first_victim->time_ns)
        inquest->first_victim = victim;
    if (!victim->process->ending.gone_ns)
        return;
    if (!inquest->first_gone || gone_ns(victim) < gone_ns(inquest->first_gone))
        inquest->first_gone = victim;
    uint64_t *first_ns = map_at(&inquest->victim_gone_ns, hash_of(victim->process->host));
    if (!*first_ns || gone_ns(victim) < (int64_t)*first_ns)
        *first_ns = (uint64_t)gone_ns(victim);
}

/* torchrun and mpirun end the other ranks once one is gone. */
static bool follows_a_victim(const struct inquest *inquest, const struct death *death)
{
    const uint64_t *here_ns = map_find(&inquest->victim_gone_ns, hash_of(death->process->host));
    const struct death *first = inquest->first_gone;
    return (here_ns && (int64_t)*here_ns < death->time_ns) ||
           (first && gone_ns(first) + doubt_between(first, death) < death->time_ns);
}

/* A signal that comes soon after a fault on another node may only seem earlier. */
static bool precedes(const struct death *a, const struct death *b)
{
    int64_t lead_ns = b->time_ns - a->time_ns, doubt_ns = doubt_between(a, b);
    if (a->fate != b->fate)
        lead_ns += a->signal == SIGTERM ? -doubt_ns : b->signal == SIGTERM ? doubt_ns : 0;
    return lead_ns > 0;
}

static bool are_alike(const struct death *a, const struct death *b)
{
    const struct ending *ours = &a->process->ending, *theirs = &b->process->ending;
    if (a->signal || b->signal)
        return a->signal == b->signal && llabs(a->time_ns - b->time_ns) <= TOGETHER_NS;
    return a->fate == b->fate && *ours->exception && strcmp(ours->place, theirs->place) == 0 &&
           strcmp(ours->exception, theirs->exception) == 0 && ours->step == theirs->step;
}

/* Its record has no end, and none of it is later than the failure. */
static bool has_vanished(const struct death *death, const struct death *victim)
{
    return !death->process->ended && death->snapshot->skew.is_measured &&
           victim->snapshot->skew.is_measured && death->fate == FATE_WELL &&
           snapshot_end_ns(death->snapshot) <= victim->time_ns + doubt_between(death, victim);
}

/* Launchers pass SIGTERM on, so one other rank that got it is a sign; SIGKILL must reach all. */
static bool ended_as_a_whole(const struct inquest *inquest, const struct death *first)
{
    size_t others = 0, alike = 0;
    for (const struct death *other = inquest->deaths; other < inquest->deaths + inquest->count;
         other++) {
        if (other == first || has_vanished(other, first) ||
            skew_undo(other->snapshot->skew, other->process->begin_ns) > first->time_ns ||
            (other->fate == FATE_WELL && other->process->ended &&
             other->time_ns < first->time_ns + TOGETHER_NS))
            continue;
        others++;
        alike += are_alike(other, first);
    }
    if (first->signal == SIGKILL)
        return alike == others;
    return !inquest->first_victim || (alike && first->signal != UNKNOWN_SIGNAL);
}

static void add_signal(struct buffer *out, int64_t number)
{
    buffer_printf(out, "signal %" PRId64 " (%s)", number, strsignal((int)MIN(number, INT32_MAX)));
}

static int64_t step_of(const struct process *process)
{
    return process->step_source > STEPS_BY_TIME ? process->ending.step : NO_STEP;
}

static void describe_end(const struct inquest *inquest, const struct process *process,
                         struct buffer *out)
{
    const struct process *status = holder_of_status(inquest, process);
    const struct ending *ending = &process->ending;
    if (*ending->exception) {
        buffer_add_string(out, "raised an exception");
    } else if (status->exit_signal > 0) {
        buffer_add_string(out, "died of ");
        add_signal(out, status->exit_signal);
    } else if (status->exit_code >= 0) {
        buffer_printf(out, "exited with status %" PRId64, status->exit_code);
    } else {
        buffer_add_string(out, process->ended ? "ended without calling exit" : "still ran");
    }
    if (process->killed_at_bytes > 0)
        buffer_add_string(out, " for want of memory");
    if (step_of(process) != NO_STEP)
        buffer_printf(out, " in step %" PRId64, step_of(process));
    if (*ending->place && ending->failed_ns)
        buffer_printf(out, " at %s", ending->place);
    else if (*ending->place)
        buffer_printf(out, ", and was last seen at %s, %s earlier", ending->place,
                      duration_label(MAX(process->end_ns - ending->seen_ns, 0)).text);
    if (*ending->exception)
        buffer_printf(out, ": %s", ending->exception);
    if (out->data[out->size - 1] != '.')
        buffer_add_string(out, ".");
}

static void add_dead_workers(struct finding *finding, const struct inquest *inquest,
                             const struct process *rank)
{
    const struct source *source = inquest->source;
    for (const struct process *worker = rank + 1;
         worker < source->processes + source->process_count && worker->rank == rank->rank;
         worker++) {
        if (worker->role != ROLE_LOADER_WORKER || worker->exit_signal == SIGTERM ||
            (worker->exit_signal <= 0 && worker->exit_code <= 0 &&
             !(has_unknown_status(worker) && worker->ending.phase == PHASE_LOADER)))
            continue;
        struct buffer end = {0};
        describe_end(inquest, worker, &end);
        notes_add(&finding->evidence, "Loader worker %" PRId64 " (pid %" PRId64 ") %s",
                  worker->facts.worker, worker->id.pid, buffer_string(&end));
        buffer_free(&end);
        if (*worker->ending.place) {
            free(finding->where);
            finding->where = xstrdup(worker->ending.place);
        }
        return;
    }
}

static void add_followers(struct finding *finding, const struct inquest *inquest)
{
    static const char *const fates[] = {
        [FATE_FAULT] = "failed later",
        [FATE_SIGNALLED] = "ended later, most likely at the launcher's hands",
        [FATE_LOST_PEER] = "then failed in communication",
    };
    for (enum fate fate = FATE_LOST_PEER; fate > FATE_WELL; fate--) {
        struct number_set ranks = {0};
        for (size_t i = 0; i < inquest->count; i++)
            if (inquest->deaths[i].fate == fate &&
                !number_set_has(&finding->ranks, inquest->deaths[i].process->rank))
                number_set_add(&ranks, inquest->deaths[i].process->rank);
        struct buffer line = {0};
        number_set_describe(&ranks, "Rank", &line);
        if (ranks.count)
            notes_add(&finding->evidence, "%s %s.", buffer_string(&line), fates[fate]);
        buffer_free(&line);
        number_set_free(&ranks);
    }
}

static struct finding *begin_finding(const struct inquest *inquest, const struct death *death,
                                     struct findings *findings)
{
    const struct process *process = death->process;
    const struct process *status = holder_of_status(inquest, process);
    char *key = xasprintf("%" PRId64, process->rank);
    struct finding *finding = findings_add(findings, FINDING_CRASH, key, process, 1);
    free(key);
    if (!finding)
        return NULL;
    STRING_COPY(finding->device.text, process->device);
    finding->step = step_of(process);
    finding->where = *process->ending.place ? xstrdup(process->ending.place) : NULL;
    finding->exit_code = status->exit_code;
    finding->exit_signal = status->exit_signal;
    STRING_COPY(finding->exception, process->ending.exception);
    describe_end(inquest, process, &finding->claim);
    return finding;
}

static void explain_first(const struct inquest *inquest, const struct death *first,
                          struct findings *findings)
{
    struct finding *finding = begin_finding(inquest, first, findings);
    if (!finding)
        return;
    for (const struct death *other = inquest->deaths; other < inquest->deaths + inquest->count;
         other++) {
        if (other->fate == first->fate && are_alike(other, first)) {
            number_set_add(&finding->ranks, other->process->rank);
            table_add(&finding->hosts, text_of(other->process->host));
        }
    }
    if (strstr(finding->exception, "DataLoader")) {
        finding->cause = CAUSE_DATALOADER;
        add_dead_workers(finding, inquest, first->process);
    }
    add_followers(finding, inquest);
    if (first->signal)
        finding->advice = "Find out what ended it: the system's log, the scheduler or a user.";
    else if (finding->exit_signal > 0 && !*finding->exception)
        finding->advice = "The fault is in native code. PYTHONFAULTHANDLER=1 or a core file shows "
                          "exactly where.";
    else
        finding->advice = "Read this rank's output first: later errors may only follow from it.";
}

static const struct seen_call *failed_call(const struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->call_count; i++)
        if (snapshot->calls[i].failed)
            return &snapshot->calls[i];
    /* After a long wait, the snapshot is that of the stall, in which the call was still open. */
    for (size_t i = 0; snapshot->process->ending.lost_peer_ns && i < snapshot->call_count; i++)
        if (snapshot->calls[i].stage != COLLECTIVE_FINISHED)
            return &snapshot->calls[i];
    return NULL;
}

static struct members_walk needed_by(const struct seen_call *call)
{
    if (seen_call_is_message(call))
        return (struct members_walk){text_of(""), MAX(call->peer, 0), call->peer, 1};
    return members_walk(text_of(call->members));
}

static const struct death *death_of(const struct inquest *inquest, int64_t rank)
{
    const uint64_t *index = map_find(&inquest->by_rank, (uint64_t)rank);
    return index ? &inquest->deaths[*index] : NULL;
}

/* Of the ranks that the call needed, one that has ended without having come. */
static const struct death *find_absentee(const struct inquest *inquest,
                                         const struct seen_call *call)
{
    const struct death *found = NULL;
    struct members_walk walk = needed_by(call);
    int64_t rank;
    for (int count = 0; count < LARGEST_GROUP && members_next(&walk, &rank); count++) {
        const struct death *death = death_of(inquest, rank);
        if (death && death->fate != FATE_LOST_PEER && death->process->ended &&
            (seen_call_is_message(call) || !snapshot_has_reached(death->snapshot, call)) &&
            (!found || death->time_ns < found->time_ns))
            found = death;
    }
    return found;
}

static void add_missed_call(struct finding *finding, const struct death *waiter,
                            const struct seen_call *call)
{
    buffer_printf(&finding->claim, " It never came to rank %" PRId64 "'s ", waiter->process->rank);
    seen_call_describe(call, &finding->claim);
    buffer_add_string(&finding->claim, call->failed ? ", which failed." : ".");
    finding_set_call(finding, call);
    finding->advice = "Check that all ranks have as many batches and make the same calls, and "
                      "that the group's timeout is long enough.";
}

/* mpirun ends all ranks when one leaves early, even with status 0. */
static void explain_early_exit(const struct inquest *inquest, const struct death *ended,
                               struct findings *findings)
{
    for (size_t i = 0; i < ended->snapshot->call_count; i++) {
        const struct seen_call *call = &ended->snapshot->calls[i];
        const struct death *absentee =
            call->stage == COLLECTIVE_FINISHED ? NULL : find_absentee(inquest, call);
        if (!absentee || absentee->fate != FATE_WELL || was_told_to_stop(inquest, absentee) ||
            absentee->time_ns + WELL_BEFORE_NS > ended->time_ns)
            continue;
        struct finding *finding = begin_finding(inquest, absentee, findings);
        if (finding) {
            add_missed_call(finding, ended, call);
            add_followers(finding, inquest);
        }
        return;
    }
}

/* False unless ranks that the call needed have no record of that time, and all others ended. */
static bool explain_vanishing(const struct inquest *inquest, const struct death *victim,
                              const struct seen_call *call, struct findings *findings)
{
    struct number_set ranks = {0};
    struct table hosts = {0};
    bool any_runs = false;
    struct members_walk walk =
        call ? needed_by(call)
             : (struct members_walk){text_of(""), 0, victim->process->facts.world_size - 1, 1};
    int64_t rank;
    for (int count = 0; count < LARGEST_GROUP && members_next(&walk, &rank); count++) {
        const struct death *death = death_of(inquest, rank);
        if (!death || has_vanished(death, victim))
            number_set_add(&ranks, rank);
        else
            any_runs |= !death->process->ended && death->fate == FATE_WELL;
        if (death && has_vanished(death, victim))
            table_add(&hosts, text_of(death->process->host));
    }
    struct finding *finding = ranks.count && !any_runs
                                  ? findings_add(findings, FINDING_CRASH, "", victim->process, 1)
                                  : NULL;
    if (!finding) {
        number_set_free(&ranks);
        table_free(&hosts);
        return false;
    }
    number_set_free(&finding->ranks);
    table_free(&finding->hosts);
    finding->ranks = ranks;
    finding->hosts = hosts;
    finding->pid = -1;
    finding->step = step_of(victim->process);
    buffer_printf(&finding->claim, "%s, and rank %" PRId64 "'s ",
                  hosts.count ? "the record stops without an end" : "no record is in this run",
                  victim->process->rank);
    if (call) {
        seen_call_describe(call, &finding->claim);
        finding_set_call(finding, call);
    }
    buffer_printf(&finding->claim, "%s failed. No recorded rank failed before that.",
                  call ? "" : "communication");
    add_followers(finding, inquest);
    absences_note_hosts(inquest->source, &finding->evidence);
    finding->advice = hosts.count ? ADVICE_FOR_SILENCE
                                  : "Read those ranks' output, and bring their files here. If they "
                                    "were well, look at the network.";
    return true;
}

/* Most victims failed in one and the same call. */
static bool is_new(struct table *calls, const struct seen_call *call)
{
    int64_t key[] = {(intptr_t)call->group, (intptr_t)call->members, call->sequence, call->peer,
                     seen_call_is_message(call)};
    size_t known = calls->count;
    return table_add(calls, (struct text){(const char *)key, sizeof key}) == known;
}

/* No rank failed by itself: one left early, or a call timed out, or the culprit has no record. */
static void explain_lost_peer(const struct inquest *inquest, struct findings *findings)
{
    const struct death *victim = inquest->first_victim, *absentee = NULL;
    const struct seen_call *call = NULL;
    struct table tried = {0};
    for (size_t i = 0; i < inquest->count && !absentee; i++) {
        victim = &inquest->deaths[i];
        call = victim->fate == FATE_LOST_PEER ? failed_call(victim->snapshot) : NULL;
        absentee = call && is_new(&tried, call) ? find_absentee(inquest, call) : NULL;
    }
    table_free(&tried);
    if (!absentee) {
        victim = inquest->first_victim;
        call = failed_call(victim->snapshot);
        if (explain_vanishing(inquest, victim, call, findings))
            return;
    }
    struct finding *finding = begin_finding(inquest, absentee ? absentee : victim, findings);
    if (!finding)
        return;
    add_followers(finding, inquest);
    if (absentee)
        return add_missed_call(finding, victim, call);
    buffer_add_string(&finding->claim, " No recorded rank failed before its ");
    if (call) {
        seen_call_describe(call, &finding->claim);
        finding_set_call(finding, call);
    }
    buffer_add_string(&finding->claim, call ? " did." : "communication did.");
    finding->advice = "This rank may not be at fault: look at the ranks that have no record or "
                      "still run, and at the network.";
}

static bool is_worth_a_finding(const struct death *death, bool hung)
{
    const struct process *process = death->process;
    return (process->step_source > STEPS_BY_TIME || process->facts.world_size > 1) &&
           !(hung && process->stall.since_ns && !process_lingers(process));
}

void crashes_explain(const struct source *source, const struct snapshots *snapshots, bool hung,
                     struct findings *findings)
{
    struct inquest inquest = {source, snapshots, xcalloc(snapshots->count, sizeof *inquest.deaths)};
    for (size_t i = 0; i < source->process_count; i++)
        if (source->processes[i].role == ROLE_LAUNCHER)
            *map_at(&inquest.launchers, hash_of(source->processes[i].facts.launch)) = i;
    for (size_t i = 0; i < snapshots->count; i++) {
        if (snapshots->items[i].process->role != ROLE_RANK)
            continue;
        *map_at(&inquest.by_rank, (uint64_t)snapshots->items[i].process->rank) = inquest.count;
        struct death *death = &inquest.deaths[inquest.count++];
        *death = examine(&inquest, &snapshots->items[i]);
        if (death->fate == FATE_LOST_PEER)
            add_victim(&inquest, death);
    }
    const struct death *first = NULL;
    for (const struct death *death = inquest.deaths; death < inquest.deaths + inquest.count;
         death++)
        if ((death->fate == FATE_FAULT || death->fate == FATE_SIGNALLED) &&
            (!first || precedes(death, first)) &&
            (death->fate == FATE_FAULT || !follows_a_victim(&inquest, death)))
            first = death;
    const struct death *suspect = first ? first : inquest.first_victim;
    if (suspect && is_worth_a_finding(suspect, hung) && !was_told_to_stop(&inquest, suspect)) {
        if (!first)
            explain_lost_peer(&inquest, findings);
        else if (first->fate == FATE_FAULT || !ended_as_a_whole(&inquest, first))
            explain_first(&inquest, first, findings);
        else
            explain_early_exit(&inquest, first, findings);
    }
    free(inquest.deaths);
    map_free(&inquest.by_rank);
    map_free(&inquest.launchers);
    map_free(&inquest.victim_gone_ns);
}
