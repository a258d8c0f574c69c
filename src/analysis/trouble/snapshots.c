#include "analysis/trouble/snapshots.h"

#include <inttypes.h>
#include <stdlib.h>

#include "analysis/absences.h"
#include "model/tasks.h"

#define MAX_DEPTH 256

static const char *intern(struct snapshots *snapshots, struct text text)
{
    size_t known = snapshots->string_keys.count;
    uint32_t index = table_add(&snapshots->string_keys, text);
    ARRAY_RESERVE(snapshots->strings, snapshots->string_capacity, (size_t)index + 1);
    if (index == known)
        snapshots->strings[index] = xasprintf("%.*s", (int)text.size, text.size ? text.data : "");
    return snapshots->strings[index];
}

static uint32_t adopt_stack(struct snapshots *snapshots, const struct stacks *own, uint32_t stack,
                            int depth)
{
    struct frame frame;
    if (depth == MAX_DEPTH || !stacks_frame(own, stack, &frame))
        return NO_STACK;
    frame.caller = adopt_stack(snapshots, own, frame.caller, depth + 1);
    uintptr_t key[] = {frame.caller, frame.line, (uintptr_t)intern(snapshots, frame.function),
                       (uintptr_t)intern(snapshots, frame.file)};
    frame.stack = table_add(&snapshots->stack_keys, (struct text){(char *)key, sizeof key}) + 1;
    stacks_add(&snapshots->stacks, &frame);
    return frame.stack;
}

static const char *place_of(struct snapshots *snapshots, const struct stacks *own, uint32_t stack)
{
    struct buffer place = {0};
    stacks_where(own, stack, &place);
    const char *kept = intern(snapshots, buffer_text(&place));
    buffer_free(&place);
    return kept;
}

static void add_thread(struct snapshots *snapshots, struct snapshot *snapshot,
                       const struct stacks *own, const struct event *event)
{
    struct seen_thread thread = {event->thread, event->sample.state,
                                 adopt_stack(snapshots, own, event->sample.stack, 0),
                                 intern(snapshots, event->thread_name)};
    ARRAY_RESERVE(snapshot->threads, snapshot->thread_capacity, snapshot->thread_count + 1);
    snapshot->threads[snapshot->thread_count++] = thread;
    if (thread.id == snapshot->process->stall.thread) {
        snapshot->stepping = thread;
        snapshot->place = place_of(snapshots, own, event->sample.stack);
    }
}

static void add_call(struct snapshots *snapshots, struct snapshot *snapshot,
                     const struct stacks *own, const struct last_call *last)
{
    const struct collective *call = &last->call;
    ARRAY_RESERVE(snapshot->calls, snapshot->call_capacity, snapshot->call_count + 1);
    snapshot->calls[snapshot->call_count++] = (struct seen_call){
        .group = intern(snapshots, call->group),
        .members = intern(snapshots, call->members),
        .operation = intern(snapshots, call->operation),
        .place = place_of(snapshots, own, call->stack),
        .stage = call->stage,
        .pattern = call->pattern,
        .failed = call->failed,
        .on_device = collective_is_on_device(call),
        .is_timed = call->timed_by.size || call->stage != COLLECTIVE_ISSUED,
        .sequence = call->sequence,
        .peer = call->peer,
        .tag = call->tag,
        .bytes = call->bytes,
        .earlier_uses = last->earlier_uses,
    };
}

static void read_one(struct snapshots *snapshots, struct snapshot *snapshot, struct source *source)
{
    int64_t time_ns = snapshot->process->snapshot_ns;
    struct selection wanted = {.from_ns = time_ns, .to_ns = INT64_MAX, .skips_old_files = true};
    struct cursor *cursor = source->read(source, snapshot->process, &wanted);
    struct stacks own = {0};
    for (struct event event; cursor->next(cursor, &event);) {
        if (event.kind == EVENT_FRAME)
            stacks_add(&own, &event.frame);
        else if (event.time_ns > time_ns)
            break;
        else if (event.time_ns < time_ns)
            continue;
        else if (event.kind == EVENT_SAMPLE && event.sample.kind == SAMPLE_STALL)
            add_thread(snapshots, snapshot, &own, &event);
        else if (event.kind == EVENT_LAST_CALL)
            add_call(snapshots, snapshot, &own, &event.last_call);
    }
    stacks_free(&own);
    cursor->close(cursor);
}

static bool can_be_timed(const struct snapshot *snapshot)
{
    return snapshot->process->role == ROLE_RANK && snapshot->skew.is_measured;
}

/*
 * What a rank last did is out of date once others have gone on. If they only wait, it may be at
 * work behind a file system that lags, and gets as long as a rank without a record.
 */
static void find_silent(struct snapshots *snapshots)
{
    struct snapshot *end = snapshots->items + snapshots->count;
    int64_t present_ns = 0, progress_ns = 0, patience_ns = SILENCE_NS;
    for (const struct snapshot *at = snapshots->items; at < end; at++) {
        const struct process *rank = at->process;
        if (!can_be_timed(at))
            continue;
        present_ns = MAX(present_ns, snapshot_end_ns(at));
        progress_ns = MAX(progress_ns, skew_undo(at->skew, rank->stall.since_ns ?: rank->end_ns));
        patience_ns = MAX(patience_ns,
                          saturating_multiply(rank->stall.limit_ns,
                                              rank->facts.host.hang_after_ns ? 1 : STALL_PATIENCE));
    }
    for (struct snapshot *at = snapshots->items; at < end; at++) {
        const struct process *rank = at->process;
        int64_t end_ns = MAX(snapshot_end_ns(at), 0);
        if (can_be_timed(at) && !rank->ended && rank->facts.world_size > 1 &&
            (progress_ns - end_ns > SILENCE_NS ||
             (!rank->stall.since_ns && present_ns - end_ns > patience_ns)))
            at->silent_ns = present_ns - end_ns;
    }
}

void snapshots_read(struct snapshots *snapshots, struct source *source)
{
    *snapshots = (struct snapshots){
        source, xcalloc(source->process_count, sizeof *snapshots->items), source->process_count};
    struct skew *skews = skews_estimate(source);
    for (size_t i = 0; i < source->process_count; i++)
        snapshots->items[i] = (struct snapshot){&source->processes[i], skews[i], .place = ""};
    free(skews);
    find_silent(snapshots);
    for (size_t i = 0; i < source->process_count; i++) {
        const struct process *process = &source->processes[i];
        if (process->snapshot_ns && process->rank >= 0 && !snapshots->items[i].silent_ns &&
            (process->stall.since_ns || (process->ended && process->role == ROLE_RANK)))
            read_one(snapshots, &snapshots->items[i], source);
    }
}

void snapshots_free(struct snapshots *snapshots)
{
    for (size_t i = 0; i < snapshots->count; i++) {
        free(snapshots->items[i].threads);
        free(snapshots->items[i].calls);
    }
    for (size_t i = 0; i < snapshots->string_keys.count; i++)
        free(snapshots->strings[i]);
    free(snapshots->items);
    free(snapshots->strings);
    stacks_free(&snapshots->stacks);
    table_free(&snapshots->stack_keys);
    table_free(&snapshots->string_keys);
}

const struct seen_call *snapshot_device_call(const struct snapshot *snapshot)
{
    const struct seen_call *found = NULL;
    for (size_t i = 0; i < snapshot->call_count && !(found && found->is_timed); i++)
        if (snapshot->calls[i].on_device && snapshot->calls[i].stage != COLLECTIVE_FINISHED)
            found = &snapshot->calls[i];
    return found;
}

static bool in_one_sequence(const struct seen_call *own, const struct seen_call *call)
{
    return !seen_call_is_message(own) && own->group == call->group && own->members == call->members;
}

const struct seen_call *snapshot_counterpart(const struct snapshot *snapshot,
                                             const struct seen_call *call)
{
    for (size_t i = 0; i < snapshot->call_count; i++)
        if (in_one_sequence(&snapshot->calls[i], call) &&
            snapshot->calls[i].sequence == call->sequence)
            return &snapshot->calls[i];
    return NULL;
}

bool snapshot_has_reached(const struct snapshot *snapshot, const struct seen_call *call)
{
    for (size_t i = 0; i < snapshot->call_count; i++)
        if (in_one_sequence(&snapshot->calls[i], call) &&
            snapshot->calls[i].sequence >= call->sequence)
            return true;
    return false;
}

void seen_call_describe(const struct seen_call *call, struct buffer *out)
{
    buffer_add_string(out, call->operation);
    if (call->sequence >= 0)
        buffer_printf(out, " number %" PRId64, call->sequence);
    if (call->peer >= 0)
        buffer_printf(out, " %s rank %" PRId64,
                      call->pattern == PATTERN_SEND      ? "to"
                      : call->pattern == PATTERN_RECEIVE ? "from"
                                                         : "rooted at",
                      call->peer);
    buffer_printf(out, " of group %s (ranks %s", call->group, call->members);
    if (call->tag > 0)
        buffer_printf(out, "; tag %" PRId64, call->tag);
    if (call->bytes > 0)
        buffer_printf(out, "; %s", bytes_label(call->bytes).text);
    if (*call->place)
        buffer_printf(out, "; issued at %s", call->place);
    buffer_add_string(out, ")");
}
