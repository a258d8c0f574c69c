#include "analysis/trouble/inquest.h"

#include <stdlib.h>

#include "analysis/trouble/crashes.h"

/* A scheduler signals a job's processes one by one. */
#define TOGETHER_NS NS_PER_SECOND
/* How far two nodes' clocks may still be apart. */
#define GUESSED_SKEW_NS (5 * NS_PER_SECOND)
#define MEASURED_SKEW_NS (200 * NS_PER_MS)
#define SHELL_SIGNAL_BASE 128
#define UNKNOWN_SIGNAL (-1)

bool process_has_unknown_status(const struct process *process)
{
    return process->ending.gone_ns && process->exit_code < 0 && process->exit_signal < 0;
}

bool crashes_has_failed(const struct source *source, const struct process *process)
{
    const struct attempt *attempt = source_attempt(source);
    if (process->role != ROLE_RANK || process->exit_code == 0)
        return false;
    return process->exit_code > 0 || process->exit_signal > 0 || *process->ending.exception ||
           (process_has_unknown_status(process) &&
            (attempt->exit_code != 0 || attempt->exit_signal > 0));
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
const struct process *inquest_holder_of_status(const struct inquest *inquest,
                                               const struct process *process)
{
    const struct process *launcher =
        process_has_unknown_status(process) ? launcher_of(inquest, process) : NULL;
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
    const struct process *process = snapshot->process,
                         *status = inquest_holder_of_status(inquest, process);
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
    else if (process_has_unknown_status(status))
        death.signal = UNKNOWN_SIGNAL;
    if (!crashes_has_failed(inquest->source, process))
        return death;
    bool lost_peer = (ending->lost_peer_ns && ending->lost_peer_ns <= death.own_ns) ||
                     blames_a_peer(ending->exception);
    death.fate = lost_peer ? FATE_LOST_PEER : death.signal ? FATE_SIGNALLED : FATE_FAULT;
    return death;
}

bool inquest_was_told_to_stop(const struct inquest *inquest, const struct death *death)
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

bool deaths_are_alike(const struct death *a, const struct death *b)
{
    const struct ending *ours = &a->process->ending, *theirs = &b->process->ending;
    if (a->signal || b->signal)
        return a->signal == b->signal && llabs(a->time_ns - b->time_ns) <= TOGETHER_NS;
    return a->fate == b->fate && *ours->exception && strcmp(ours->place, theirs->place) == 0 &&
           strcmp(ours->exception, theirs->exception) == 0 && ours->step == theirs->step;
}

/* Its record has no end, and none of it is later than the failure. */
bool death_has_vanished(const struct death *death, const struct death *victim)
{
    return !death->process->ended && death->snapshot->skew.is_measured &&
           victim->snapshot->skew.is_measured && death->fate == FATE_WELL &&
           snapshot_end_ns(death->snapshot) <= victim->time_ns + doubt_between(death, victim);
}

/* Launchers pass SIGTERM on, so one other rank that got it is a sign; SIGKILL must reach all. */
bool inquest_ended_as_a_whole(const struct inquest *inquest, const struct death *first)
{
    size_t others = 0, alike = 0;
    for (const struct death *other = inquest->deaths; other < inquest->deaths + inquest->count;
         other++) {
        if (other == first || death_has_vanished(other, first) ||
            skew_undo(other->snapshot->skew, other->process->begin_ns) > first->time_ns ||
            (other->fate == FATE_WELL && other->process->ended &&
             other->time_ns < first->time_ns + TOGETHER_NS))
            continue;
        others++;
        alike += deaths_are_alike(other, first);
    }
    if (first->signal == SIGKILL)
        return alike == others;
    return !inquest->first_victim || (alike && first->signal != UNKNOWN_SIGNAL);
}

const struct death *inquest_death_of(const struct inquest *inquest, int64_t rank)
{
    const uint64_t *index = map_find(&inquest->by_rank, (uint64_t)rank);
    return index ? &inquest->deaths[*index] : NULL;
}

void inquest_open(struct inquest *inquest, const struct source *source,
                  const struct snapshots *snapshots)
{
    *inquest =
        (struct inquest){source, snapshots, xcalloc(snapshots->count, sizeof *inquest->deaths)};
    for (size_t i = 0; i < source->process_count; i++)
        if (source->processes[i].role == ROLE_LAUNCHER)
            *map_at(&inquest->launchers, hash_of(source->processes[i].facts.launch)) = i;
    for (size_t i = 0; i < snapshots->count; i++) {
        if (snapshots->items[i].process->role != ROLE_RANK)
            continue;
        *map_at(&inquest->by_rank, (uint64_t)snapshots->items[i].process->rank) = inquest->count;
        struct death *death = &inquest->deaths[inquest->count++];
        *death = examine(inquest, &snapshots->items[i]);
        if (death->fate == FATE_LOST_PEER)
            add_victim(inquest, death);
    }
}

const struct death *inquest_first_death(const struct inquest *inquest)
{
    const struct death *first = NULL;
    for (const struct death *death = inquest->deaths; death < inquest->deaths + inquest->count;
         death++)
        if ((death->fate == FATE_FAULT || death->fate == FATE_SIGNALLED) &&
            (!first || precedes(death, first)) &&
            (death->fate == FATE_FAULT || !follows_a_victim(inquest, death)))
            first = death;
    return first;
}

void inquest_free(struct inquest *inquest)
{
    free(inquest->deaths);
    map_free(&inquest->by_rank);
    map_free(&inquest->launchers);
    map_free(&inquest->victim_gone_ns);
}
