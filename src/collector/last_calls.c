#include "collector/last_calls.h"

#include <stdlib.h>

#include "model/tasks.h"

#define MAX_OPEN_CALLS 256
/* A host runs ahead of its device, which is at the oldest of them. */
#define MAX_QUEUED_CALLS 4096
#define MAX_GROUPS 4096
#define MAX_TEXTS (4 * MAX_GROUPS)

static struct kept_call keep(struct last_calls *calls, const struct collective *call,
                             uint32_t thread)
{
    struct kept_call kept = {{*call}, .thread = thread};
    kept.group = table_add(&calls->texts, call->group);
    kept.members = table_add(&calls->texts, call->members);
    kept.operation = table_add(&calls->texts, call->operation);
    return kept;
}

static uint64_t group_key(const struct kept_call *kept)
{
    return (uint64_t)kept->group << 32 | kept->members;
}

static void remove_open(struct last_calls *calls, size_t at)
{
    memmove(calls->open + at, calls->open + at + 1,
            (--calls->open_count - at) * sizeof *calls->open);
}

static void issue(struct last_calls *calls, const struct collective *call, uint32_t thread)
{
    /* A job that makes groups without end has long left the old ones behind. */
    if (calls->group_count == MAX_GROUPS || calls->texts.count >= MAX_TEXTS)
        last_calls_free(calls);
    struct kept_call kept = keep(calls, call, thread);
    kept.last.earlier_uses = (int64_t)(*map_at(&calls->uses_by_stack, call->stack))++;
    if (calls->open_count >= (calls->has_device_times ? MAX_QUEUED_CALLS : MAX_OPEN_CALLS))
        remove_open(calls, 0);
    ARRAY_RESERVE(calls->open, calls->open_capacity, calls->open_count + 1);
    calls->open[calls->open_count++] = kept;
    if (collective_is_message(call))
        return;
    uint64_t *place = map_at(&calls->groups, group_key(&kept));
    if (!*place)
        *place = ++calls->group_count;
    ARRAY_RESERVE(calls->newest, calls->group_capacity, calls->group_count);
    calls->newest[*place - 1] = kept;
}

/* A group's collectives finish in order, so older ones that are still open were never timed. */
static void forget_older(struct last_calls *calls, const struct kept_call *finished, size_t before)
{
    while (before--)
        if (!collective_is_message(&calls->open[before].last.call) &&
            group_key(&calls->open[before]) == group_key(finished) &&
            calls->open[before].last.call.stream == finished->last.call.stream &&
            calls->open[before].last.call.stage == COLLECTIVE_ISSUED)
            remove_open(calls, before);
}

uint32_t last_calls_take(struct last_calls *calls, const struct collective *call, uint32_t thread)
{
    if (call->stage == COLLECTIVE_ISSUED) {
        issue(calls, call, thread);
        return thread;
    }
    calls->has_device_times |= collective_is_on_device(call) && !call->failed;
    size_t at = 0;
    while (at < calls->open_count && calls->open[at].last.call.call != call->call)
        at++;
    if (at == calls->open_count)
        return 0;
    calls->open[at].last.call.stage = call->stage;
    calls->open[at].last.call.failed = call->failed;
    struct kept_call kept = calls->open[at];
    const uint64_t *place = map_find(&calls->groups, group_key(&kept));
    if (place && calls->newest[*place - 1].last.call.call == call->call)
        calls->newest[*place - 1] = kept;
    if (call->failed)
        calls->failed = kept;
    if (call->stage == COLLECTIVE_FINISHED)
        remove_open(calls, at);
    if (call->stage == COLLECTIVE_FINISHED && collective_is_on_device(call))
        forget_older(calls, &kept, at);
    return kept.thread;
}

bool last_calls_await_device(const struct last_calls *calls)
{
    for (size_t i = 0; calls->has_device_times && i < calls->open_count; i++)
        if (collective_is_on_device(&calls->open[i].last.call))
            return true;
    return false;
}

static void write_call(const struct last_calls *calls, const struct kept_call *kept,
                       struct watched *watched)
{
    struct event event = {EVENT_LAST_CALL, kept->thread, text_of(""), .last_call = kept->last};
    event.last_call.call.group = table_text(&calls->texts, kept->group);
    event.last_call.call.members = table_text(&calls->texts, kept->members);
    event.last_call.call.operation = table_text(&calls->texts, kept->operation);
    event.last_call.call.timed_by = text_of(calls->has_device_times ? "device" : "");
    watched_write_for_thread(watched, &event);
}

void last_calls_write(const struct last_calls *calls, struct watched *watched)
{
    for (size_t i = 0; i < MIN(calls->open_count, MAX_OPEN_CALLS); i++)
        write_call(calls, &calls->open[i], watched);
    for (size_t i = 0; i < calls->group_count; i++)
        if (calls->newest[i].last.call.stage == COLLECTIVE_FINISHED &&
            calls->newest[i].last.call.call != calls->failed.last.call.call)
            write_call(calls, &calls->newest[i], watched);
    if (calls->failed.last.call.failed)
        write_call(calls, &calls->failed, watched);
}

void last_calls_free(struct last_calls *calls)
{
    table_free(&calls->texts);
    free(calls->open);
    free(calls->newest);
    map_free(&calls->groups);
    map_free(&calls->uses_by_stack);
    *calls = (struct last_calls){0};
}
