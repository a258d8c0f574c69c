#include "analysis/trouble/waits.h"

#include <stdlib.h>

#include "model/members.h"

#define LARGEST_GROUP (1 << 20)
#define NONE SIZE_MAX

const struct waiter *waits_find(const struct waits *waits, int64_t rank)
{
    const uint64_t *index = map_find(&waits->by_rank, (uint64_t)rank);
    return index ? &waits->ranks[*index] : NULL;
}

static const char *forming_function(const struct stacks *stacks, uint32_t stack)
{
    static const char *const functions[] = {"init_process_group", "new_group"};
    for (struct frame frame; stacks_frame(stacks, stack, &frame); stack = frame.caller)
        for (size_t i = 0; i < COUNT_OF(functions); i++)
            if (text_equal(frame.function, text_of(functions[i])) &&
                memmem(frame.file.data, frame.file.size, "c10d", strlen("c10d")))
                return functions[i];
    return NULL;
}

/* A rank that waits for a batch moves as long as one of its workers does. */
static void consult_workers(struct waiter *waiter, const struct snapshots *snapshots)
{
    const struct process *rank = waiter->snapshot->process;
    for (const struct snapshot *at = waiter->snapshot + 1;
         at < snapshots->items + snapshots->count && at->process->rank == rank->rank; at++) {
        const struct process *worker = at->process;
        if (worker->role != ROLE_LOADER_WORKER ||
            (worker->ended && worker->end_ns < rank->stall.since_ns + rank->stall.limit_ns))
            continue;
        if (!worker->stall.since_ns && (!worker->ended || worker->ending.phase == PHASE_LOADER))
            waiter->standing = STANDING_MOVES;
        bool is_stuck = worker->stall.since_ns && (worker->stall.phase == PHASE_LOADER ||
                                                   at->stepping.state == THREAD_STOPPED);
        if (is_stuck && (!waiter->stuck_worker ||
                         worker->stall.since_ns < waiter->stuck_worker->process->stall.since_ns))
            waiter->stuck_worker = at;
    }
}

/* Wherever its host waits, and whether or not that is seen. */
static bool device_is_inside_a_call(const struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->call_count; i++)
        if (snapshot->calls[i].on_device && snapshot->calls[i].stage == COLLECTIVE_STARTED)
            return true;
    return false;
}

static void add_ranks(struct waits *waits, const struct snapshots *snapshots)
{
    int64_t waited_since_ns = 0;
    for (size_t i = 0; i < snapshots->count; i++) {
        const struct process *process = snapshots->items[i].process;
        if (process->role == ROLE_RANK && process->stall.since_ns && !snapshots->items[i].silent_ns)
            waited_since_ns =
                MAX(waited_since_ns, saturating_add(snapshot_end_ns(&snapshots->items[i]),
                                                    -process->stall.limit_ns));
    }
    waits->ranks = xcalloc(snapshots->count, sizeof *waits->ranks);
    for (size_t i = 0; i < snapshots->count; i++) {
        const struct snapshot *snapshot = &snapshots->items[i];
        const struct process *process = snapshot->process;
        if (process->role != ROLE_RANK)
            continue;
        *map_at(&waits->by_rank, (uint64_t)process->rank) = graph_add_node(&waits->graph);
        struct waiter *waiter = &waits->ranks[waits->rank_count++];
        waiter->snapshot = snapshot;
        if (snapshot->silent_ns)
            waiter->standing = STANDING_SILENT;
        else if (process->stall.since_ns && snapshot->thread_count)
            waiter->standing = STANDING_STALLED;
        else if (process->ended && snapshot_end_ns(snapshot) <= waited_since_ns)
            waiter->standing = STANDING_GONE;
        if (waiter->standing != STANDING_STALLED || waiter_is_stopped(waiter))
            continue;
        waiter->blocked = process->stall.activity == ACTIVITY_COLLECTIVE_WAIT ||
                          device_is_inside_a_call(snapshot) ||
                          forming_function(&snapshots->stacks, snapshot->stepping.stack);
        if (process->stall.activity == ACTIVITY_LOADER)
            consult_workers(waiter, snapshots);
    }
}

/* In other operations, members may well pass different sizes. */
static int64_t size_to_agree_on(const struct seen_call *call)
{
    static const char *const operations[] = {"all_reduce", "broadcast", "reduce"};
    for (size_t i = 0; i < COUNT_OF(operations); i++)
        if (strcmp(call->operation, operations[i]) == 0)
            return call->bytes;
    return -1;
}

static bool calls_agree(const struct seen_call *a, const struct seen_call *b)
{
    int64_t ours = size_to_agree_on(a), theirs = size_to_agree_on(b);
    return a->operation == b->operation && (ours == theirs || ours < 0 || theirs < 0) &&
           (a->peer == b->peer || a->peer < 0 || b->peer < 0);
}

static const struct seen_call *other_end(const struct snapshot *peer, const struct seen_call *call,
                                         int64_t rank)
{
    for (const struct seen_call *own = peer->calls; own < peer->calls + peer->call_count; own++)
        if (seen_call_is_message(own) && own->pattern != call->pattern &&
            own->stage != COLLECTIVE_FINISHED && own->group == call->group &&
            (own->peer == rank || own->peer < 0) &&
            (own->tag == call->tag || own->tag < 0 || call->tag < 0))
            return own;
    return NULL;
}

enum attendance { ATTENDS, HAS_LEFT, IS_ABSENT, HAS_NOT_REACHED, DIFFERS };

/* That `call` has started shows that starts are told of. */
static bool is_only_queued(const struct seen_call *own, const struct seen_call *call)
{
    return own->on_device && own->stage == COLLECTIVE_ISSUED && call->stage == COLLECTIVE_STARTED;
}

static enum attendance attendance_of(const struct waiter *member, const struct meeting *meeting)
{
    const struct seen_call *call = meeting->call;
    if (member->standing == STANDING_MOVES)
        return IS_ABSENT;
    if (!call)
        return member->blocked ? ATTENDS : IS_ABSENT;
    if (seen_call_is_message(call)) {
        const struct seen_call *end =
            other_end(member->snapshot, call, meeting->first_waiter->process->rank);
        return !end ? IS_ABSENT : is_only_queued(end, call) ? HAS_NOT_REACHED : ATTENDS;
    }
    const struct seen_call *own = snapshot_counterpart(member->snapshot, call);
    if (!own)
        return snapshot_has_reached(member->snapshot, call) ? HAS_LEFT : IS_ABSENT;
    if (calls_agree(own, call) && is_only_queued(own, call))
        return HAS_NOT_REACHED;
    return !calls_agree(own, call)                             ? DIFFERS
           : own->stage == COLLECTIVE_FINISHED && !own->failed ? HAS_LEFT
                                                               : ATTENDS;
}

static struct members_walk members_of(const struct meeting *meeting)
{
    const struct seen_call *call = meeting->call;
    if (!call)
        return (struct members_walk){text_of(""), 0,
                                     meeting->first_waiter->process->facts.world_size - 1, 1};
    if (seen_call_is_message(call) && call->peer >= 0)
        return (struct members_walk){text_of(""), call->peer, call->peer, 1};
    return members_walk(text_of(call->members));
}

static void link_to_all(struct waits *waits, size_t node, const struct number_set *ranks)
{
    for (size_t i = 0; i < ranks->count; i++)
        for (int64_t rank = ranks->ranges[i].first; rank <= ranks->ranges[i].last; rank++)
            graph_add_edge(&waits->graph, node, (size_t)(waits_find(waits, rank) - waits->ranks));
}

static void call_the_roll(struct waits *waits, struct meeting *meeting, size_t node)
{
    struct number_set frozen = {0}, busy = {0};
    struct members_walk walk = members_of(meeting);
    int64_t rank;
    for (int count = 0; count < LARGEST_GROUP && members_next(&walk, &rank); count++) {
        const struct waiter *member = waits_find(waits, rank);
        if (member && member->standing == STANDING_SILENT && !meeting->silent)
            meeting->silent = member->snapshot;
        if (!member || member->standing == STANDING_SILENT) {
            number_set_add(&meeting->unrecorded, rank);
            continue;
        }
        enum attendance attendance =
            member->snapshot == meeting->first_waiter ? HAS_LEFT : attendance_of(member, meeting);
        if (attendance == HAS_NOT_REACHED)
            number_set_add(&meeting->unreached, rank);
        if (attendance == IS_ABSENT || attendance == HAS_NOT_REACHED)
            number_set_add(&meeting->absent, rank);
        else if (attendance == DIFFERS)
            number_set_add(&meeting->differing, rank);
        else if (attendance == ATTENDS && !member->blocked &&
                 (!meeting->call || !meeting->call->on_device || member->standing == STANDING_GONE))
            number_set_add(member->standing == STANDING_GONE || waiter_is_stopped(member) ? &frozen
                                                                                          : &busy,
                           rank);
    }
    meeting->absent_count = number_set_size(&meeting->absent);
    link_to_all(waits, node, &meeting->absent);
    link_to_all(waits, node, &meeting->differing);
    link_to_all(waits, node, &frozen);
    /* Some libraries move data only while their caller waits. */
    if (!waits->graph.nodes[node].edge_count && !meeting->unrecorded.count)
        link_to_all(waits, node, &busy);
    number_set_free(&frozen);
    number_set_free(&busy);
}

static size_t find_meeting(struct waits *waits, const struct waiter *waiter,
                           const struct seen_call *call, const char *forming)
{
    int64_t key[6] = {(intptr_t)forming};
    if (call && seen_call_is_message(call)) {
        key[0] = (intptr_t)call;
    } else if (call) {
        int64_t parts[] = {(intptr_t)call->group,     (intptr_t)call->members,
                           (intptr_t)call->operation, call->sequence,
                           size_to_agree_on(call),    call->peer};
        memcpy(key, parts, sizeof key);
    }
    size_t index = table_add(&waits->meeting_keys, (struct text){(const char *)key, sizeof key});
    if (index == waits->meeting_count) {
        ARRAY_RESERVE(waits->meetings, waits->meeting_capacity, index + 1);
        waits->meetings[waits->meeting_count++] =
            (struct meeting){call, forming, waiter->snapshot, .fewest_uses = INT64_MAX};
        call_the_roll(waits, &waits->meetings[index], graph_add_node(&waits->graph));
    }
    return index;
}

static void join(struct waits *waits, size_t rank, size_t index, const struct seen_call *call)
{
    struct meeting *meeting = &waits->meetings[index];
    int64_t number = waits->ranks[rank].snapshot->process->rank;
    meeting->waiting_count += !number_set_has(&meeting->waiting, number);
    number_set_add(&meeting->waiting, number);
    if (call)
        meeting->fewest_uses = MIN(meeting->fewest_uses, call->earlier_uses);
    graph_add_edge(&waits->graph, rank, waits->rank_count + index);
}

static bool is_unfinished(const struct seen_call *call)
{
    return call->stage != COLLECTIVE_FINISHED;
}

/* What is only queued holds up no device. */
static bool may_block(const struct seen_call *call)
{
    return call->on_device ? call->stage == COLLECTIVE_STARTED : is_unfinished(call);
}

/* A blocking call was issued on the line where its thread stands. Else any may be the one. */
static void link_blocked(struct waits *waits, size_t rank, const struct stacks *stacks)
{
    const struct waiter *waiter = &waits->ranks[rank];
    const struct snapshot *snapshot = waiter->snapshot;
    const struct seen_call *end = snapshot->calls + snapshot->call_count, *call;
    bool on_this_line = false;
    for (call = snapshot->calls; call < end; call++)
        on_this_line |= may_block(call) && !call->on_device && call->place == snapshot->place;
    size_t fallback = NONE;
    const struct seen_call *fallback_call = NULL;
    for (call = snapshot->calls; call < end; call++) {
        if (!may_block(call) || (on_this_line && call->place != snapshot->place))
            continue;
        size_t index = find_meeting(waits, waiter, call, NULL);
        if (waits->graph.nodes[waits->rank_count + index].edge_count)
            join(waits, rank, index, call);
        else if (fallback == NONE)
            fallback = index, fallback_call = call;
    }
    const char *forming = forming_function(stacks, snapshot->stepping.stack);
    if (fallback == NONE && forming)
        fallback = find_meeting(waits, waiter, NULL, forming);
    if (fallback != NONE && !waits->graph.nodes[rank].edge_count)
        join(waits, rank, fallback, fallback_call);
}

/* One that polls, or waits for its device, shows it only by a collective that others lack. */
static void link_unblocked(struct waits *waits, size_t rank, bool starts_are_told)
{
    const struct snapshot *snapshot = waits->ranks[rank].snapshot;
    /* Its device has not finished this one, so how far each host has run ahead says nothing. */
    const struct seen_call *oldest = snapshot_device_call(snapshot);
    if (oldest && oldest->is_timed && !starts_are_told)
        return join(waits, rank, find_meeting(waits, &waits->ranks[rank], oldest, NULL), oldest);
    if (oldest && oldest->is_timed)
        return;
    for (size_t i = 0; i < snapshot->call_count; i++) {
        const struct seen_call *call = &snapshot->calls[i];
        if (!is_unfinished(call) || seen_call_is_message(call))
            continue;
        size_t index = find_meeting(waits, &waits->ranks[rank], call, NULL);
        if (waits->meetings[index].absent.count || waits->meetings[index].differing.count)
            return join(waits, rank, index, call);
    }
}

void waits_make(struct waits *waits, const struct snapshots *snapshots)
{
    *waits = (struct waits){.stacks = &snapshots->stacks};
    add_ranks(waits, snapshots);
    bool starts_are_told = false;
    for (size_t i = 0; i < waits->rank_count; i++) {
        starts_are_told |= device_is_inside_a_call(waits->ranks[i].snapshot);
        if (waits->ranks[i].blocked)
            link_blocked(waits, i, &snapshots->stacks);
    }
    bool *awaited = xcalloc(waits->rank_count, sizeof *awaited);
    for (size_t node = waits->rank_count; node < waits->graph.count; node++)
        for (size_t i = 0; i < waits->graph.nodes[node].edge_count; i++)
            awaited[waits->graph.nodes[node].edges[i]] = true;
    for (size_t i = 0; i < waits->rank_count; i++) {
        const struct waiter *waiter = &waits->ranks[i];
        if (waiter->standing == STANDING_STALLED && !waiter->blocked && !awaited[i] &&
            !waiter_is_stopped(waiter))
            link_unblocked(waits, i, starts_are_told);
    }
    free(awaited);
    for (size_t i = 0; i < waits->rank_count; i++)
        if (waits->graph.nodes[i].edge_count)
            waits->ranks[i].meeting =
                &waits->meetings[waits->graph.nodes[i].edges[0] - waits->rank_count];
    graph_find_components(&waits->graph);
}

void waits_free(struct waits *waits)
{
    for (size_t i = 0; i < waits->meeting_count; i++) {
        number_set_free(&waits->meetings[i].waiting);
        number_set_free(&waits->meetings[i].absent);
        number_set_free(&waits->meetings[i].unreached);
        number_set_free(&waits->meetings[i].differing);
        number_set_free(&waits->meetings[i].unrecorded);
    }
    free(waits->meetings);
    free(waits->ranks);
    graph_free(&waits->graph);
    map_free(&waits->by_rank);
    table_free(&waits->meeting_keys);
}
