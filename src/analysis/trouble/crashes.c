#include "analysis/trouble/crashes.h"

#include <inttypes.h>
#include <stdlib.h>

#include "analysis/absences.h"
#include "analysis/trouble/hangs.h"
#include "analysis/trouble/inquest.h"
#include "model/members.h"

#define LARGEST_GROUP (1 << 20)
#define WELL_BEFORE_NS (200 * NS_PER_MS)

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
    const struct process *status = inquest_holder_of_status(inquest, process);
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

static bool add_dead_workers(struct finding *finding, const struct inquest *inquest,
                             const struct process *rank)
{
    const struct source *source = inquest->source;
    for (const struct process *worker = rank + 1;
         worker < source->processes + source->process_count && worker->rank == rank->rank;
         worker++) {
        if (worker->role != ROLE_LOADER_WORKER || worker->exit_signal == SIGTERM ||
            (worker->exit_signal <= 0 && worker->exit_code <= 0 &&
             !(process_has_unknown_status(worker) && worker->ending.phase == PHASE_LOADER)))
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
        return true;
    }
    return false;
}

/* What a rank gets if it fetches a batch's memory from a worker that is just dying. */
static bool is_broken_connection(const char *exception)
{
    static const char *const kinds[] = {"ConnectionResetError", "ConnectionRefusedError",
                                        "BrokenPipeError", "EOFError"};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (text_starts_with(text_of(exception), kinds[i]))
            return true;
    return false;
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
    const struct process *status = inquest_holder_of_status(inquest, process);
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
        if (other->fate == first->fate && deaths_are_alike(other, first)) {
            number_set_add(&finding->ranks, other->process->rank);
            table_add(&finding->hosts, text_of(other->process->host));
        }
    }
    if (strstr(finding->exception, "DataLoader")) {
        finding->cause = CAUSE_DATALOADER;
        add_dead_workers(finding, inquest, first->process);
    } else if (is_broken_connection(finding->exception) &&
               add_dead_workers(finding, inquest, first->process)) {
        finding->cause = CAUSE_DATALOADER;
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

/* Of the ranks that the call needed, one that has ended without having come. */
static const struct death *find_absentee(const struct inquest *inquest,
                                         const struct seen_call *call)
{
    const struct death *found = NULL;
    struct members_walk walk = needed_by(call);
    int64_t rank;
    for (int count = 0; count < LARGEST_GROUP && members_next(&walk, &rank); count++) {
        const struct death *death = inquest_death_of(inquest, rank);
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
        if (!absentee || absentee->fate != FATE_WELL ||
            inquest_was_told_to_stop(inquest, absentee) ||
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
        const struct death *death = inquest_death_of(inquest, rank);
        if (!death || death_has_vanished(death, victim))
            number_set_add(&ranks, rank);
        else
            any_runs |= !death->process->ended && death->fate == FATE_WELL;
        if (death && death_has_vanished(death, victim))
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
    struct inquest inquest;
    inquest_open(&inquest, source, snapshots);
    const struct death *first = inquest_first_death(&inquest);
    const struct death *suspect = first ? first : inquest.first_victim;
    if (suspect && is_worth_a_finding(suspect, hung) &&
        !inquest_was_told_to_stop(&inquest, suspect)) {
        if (!first)
            explain_lost_peer(&inquest, findings);
        else if (first->fate == FATE_FAULT || !inquest_ended_as_a_whole(&inquest, first))
            explain_first(&inquest, first, findings);
        else
            explain_early_exit(&inquest, first, findings);
    }
    inquest_free(&inquest);
}
