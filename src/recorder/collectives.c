#include "recorder/collectives.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "model/members.h"
#include "recorder/record.h"
#include "recorder/recorder.h"
#include "recorder/stack_cache.h"
#include "recorder/stacks.h"
#include "recorder/steps.h"
#include "ring/device_record.h"
#include "ring/writer.h"

#define COUNTERS (1U << 16)
#define COUNTER_PROBES 32

struct collective_group {
    _Atomic int holders;
    _Atomic int64_t issued;
    uint64_t identity; /* the same on every member */
    int count;
    bool is_whole_job, in_framework;
    uint16_t text_sizes[TEXT_OPERATION];
    size_t text_size;
    char *text; /* as a record has it */
    int ranks[];
};

/* Messages by channel, and groups by name. None is ever removed, or its count would restart. */
static struct counter_slot {
    _Atomic uint64_t key;
    _Atomic int64_t count;
} counters[COUNTERS];

static _Atomic uint64_t last_call;
static _Atomic int64_t open_calls;
static __thread struct {
    int depth;
    uint64_t span;
} waiting;

static _Atomic int64_t *counter_for(uint64_t key)
{
    key |= 1;
    for (uint64_t i = 0; i < COUNTER_PROBES; i++) {
        struct counter_slot *slot = &counters[((key >> 32) + i) % COUNTERS];
        uint64_t found = slot->key;
        if ((!found && atomic_compare_exchange_strong(&slot->key, &found, key)) || found == key)
            return &slot->count;
    }
    static _Atomic bool noted;
    if (!atomic_exchange(&noted, true))
        recorder_note("Later sends and receives cannot all be matched across ranks: the job used "
                      "over 40,000 combinations of group, peer and tag.");
    return NULL;
}

/* The child's own groups are counted with its peers', who never saw the parent's. */
static void forget_parent(void)
{
    for (size_t i = 0; i < COUNTERS; i++) {
        if (counters[i].key) {
            counters[i].key = 0;
            counters[i].count = 0;
        }
    }
    open_calls = 0;
}

static uint64_t identity_of(const char *name, const int *ranks, int count)
{
    struct text members = {(const char *)ranks, (size_t)count * sizeof *ranks};
    return stack_hash_add(text_stable_hash(text_of(name)), text_stable_hash(members));
}

struct collective_group *collective_group_open(const char *library, const char *name,
                                               const int *ranks, int count, int own_place)
{
    static _Atomic bool watches_forks;
    if (!atomic_exchange(&watches_forks, true))
        pthread_atfork(NULL, NULL, forget_parent);
    const struct process_facts *facts = recorder_edit_facts();
    int64_t rank = facts->rank;
    bool is_whole_job = count >= facts->world_size, in_framework = *facts->framework;
    recorder_release_facts();
    if (own_place < 0 || own_place >= count || (rank >= 0 && rank != ranks[own_place])) {
        recorder_note("The calls of a %s group are not recorded: it does not number its members "
                      "as the job does.",
                      library);
        return NULL;
    }
    char members[COLLECTIVE_MAX_MEMBERS], short_name[COLLECTIVE_MAX_NAME];
    uint64_t identity = identity_of(name, ranks, count);
    if (strlen(name) > COLLECTIVE_MAX_NAME) {
        snprintf(short_name, sizeof short_name, "%016llx", (unsigned long long)identity);
        name = short_name;
    }
    const struct text texts[] = {
        [TEXT_GROUP] = text_of(name),
        [TEXT_MEMBERS] = {members, members_write(ranks, (size_t)count, members, sizeof members)},
        [TEXT_TIMED_BY] = {library, strnlen(library, COLLECTIVE_MAX_NAME)},
    };
    size_t ranks_size = (size_t)count * sizeof *ranks;
    size_t text_size = texts[0].size + texts[1].size + texts[2].size;
    struct collective_group *group =
        texts[TEXT_MEMBERS].size ? malloc(sizeof *group + ranks_size + text_size) : NULL;
    if (!group) {
        recorder_note("The calls of a %s group are not recorded: its list of members is too long.",
                      library);
        return NULL;
    }
    *group = (struct collective_group){.holders = 1,
                                       .identity = identity,
                                       .count = count,
                                       .is_whole_job = is_whole_job,
                                       .in_framework = in_framework};
    group->text = (char *)memcpy(group->ranks, ranks, ranks_size) + ranks_size;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        memcpy(group->text + group->text_size, texts[i].data, texts[i].size);
        group->text_size += group->text_sizes[i] = (uint16_t)texts[i].size;
    }
    return group;
}

struct collective_group *collective_group_open_again(const char *library, const char *name,
                                                     const int *ranks, int count, int own_place)
{
    _Atomic int64_t *opened = counter_for(identity_of(name, ranks, count));
    if (!opened)
        return NULL;
    char numbered[4 * COLLECTIVE_MAX_NAME];
    long long number = ++*opened;
    snprintf(numbered, sizeof numbered, "%.200s#%lld", name, number);
    return collective_group_open(library, number == 1 ? name : numbered, ranks, count, own_place);
}

void collective_group_hold(struct collective_group *group)
{
    if (group)
        group->holders++;
}

void collective_group_release(struct collective_group *group)
{
    if (group && --group->holders == 0)
        free(group);
}

struct text collective_group_name(const struct collective_group *group)
{
    return (struct text){group->text, group->text_sizes[TEXT_GROUP]};
}

const int *collective_group_ranks(const struct collective_group *group)
{
    return group->ranks;
}

static void write_stage(const struct collective_call *call, enum collective_stage stage,
                        bool failed, int64_t at_ns)
{
    if (recorder_is_paused())
        return;
    union {
        struct record_collective record;
        char room[sizeof(struct record_collective) + COLLECTIVE_MAX_MEMBERS +
                  3 * COLLECTIVE_MAX_NAME + 8];
    } whole;
    const struct collective_group *group = call->group;
    size_t operation_size = strnlen(call->operation, COLLECTIVE_MAX_NAME);
    size_t size = record_padded(sizeof whole.record + group->text_size + operation_size);
    whole.record = (struct record_collective){
        .head = {(uint16_t)size, RECORD_COLLECTIVE, (uint8_t)stage, (uint32_t)call->stack},
        .call = call->id,
        .sequence = call->sequence,
        .bytes = MAX(call->bytes, -1),
        .peer = call->peer >= 0 && call->peer < group->count ? group->ranks[call->peer] : -1,
        .tag = MAX(call->tag, -1),
        .text_sizes = {group->text_sizes[0], group->text_sizes[1], group->text_sizes[2],
                       (uint16_t)operation_size},
        .pattern = call->pattern,
        .failed = failed,
        .steps_ago = call->steps_ago,
        .device = device_pack(call->device),
        .stream = call->stream,
        .at_ns = at_ns,
    };
    char *text = whole.room + sizeof whole.record;
    memcpy(text, group->text, group->text_size);
    memcpy(text + group->text_size, call->operation, operation_size);
    record_whole(&whole.record.head, PRIORITY_VITAL);
}

static bool is_message(const struct collective_call *call)
{
    return call->pattern == PATTERN_SEND || call->pattern == PATTERN_RECEIVE;
}

static _Atomic int64_t *counter_of(const struct collective_call *call)
{
    if (!is_message(call))
        return &call->group->issued;
    if (call->peer < 0 || call->tag < 0)
        return NULL;
    uint64_t channel = (uint64_t)call->peer << 32 | (uint32_t)call->tag;
    return counter_for(
        stack_hash_add(stack_hash_add(call->group->identity, call->pattern), channel));
}

static void take_number(struct collective_call *call)
{
    _Atomic int64_t *counter = counter_of(call);
    call->sequence = counter ? (*counter)++ : -1;
}

/* Only what all ranks see alike may decide a step. */
static void offer_as_step(const struct collective_call *call)
{
    const struct collective_group *group = call->group;
    if (!group->is_whole_job || is_message(call) || !steps_may_go_by_collectives())
        return;
    bool is_broadcast = strcmp(call->operation, "broadcast") == 0;
    /* Training jobs hand out their weights in a loop of these. */
    if (group->in_framework && (is_broadcast || strstr(call->operation, "barrier")))
        return;
    uint64_t kind = stack_hash_add(group->identity, text_stable_hash(text_of(call->operation)));
    bool same_size_everywhere = is_broadcast || strstr(call->operation, "reduce");
    steps_collective_begin(stack_hash_add(kind, same_size_everywhere ? call->bytes : 0) | 1);
}

static void open_call(struct collective_call *call)
{
    offer_as_step(call);
    call->group->holders++;
    open_calls++;
    call->id = ++last_call;
    take_number(call);
}

void collective_issue(struct collective_call *call)
{
    open_call(call);
    bool is_recording = !recorder_is_paused() && (recorder_attachment->ring || recorder_attach());
    call->stack = is_recording ? stack_current() : NO_STACK;
    write_stage(call, COLLECTIVE_ISSUED, false, 0);
}

void collective_issue_for(struct collective_call *call, uint32_t stack, int64_t step)
{
    int64_t steps_ago = steps_open_number() - step;
    /* Where collectives make the steps, they do so on this thread. */
    if (steps_ago > 0 && steps_ago <= UINT16_MAX && !steps_may_go_by_collectives())
        call->steps_ago = (uint16_t)steps_ago;
    open_call(call);
    call->stack = stack;
    write_stage(call, COLLECTIVE_ISSUED, false, 0);
}

void collective_start(const struct collective_call *call)
{
    write_stage(call, COLLECTIVE_STARTED, false, 0);
}

/* In a record, 0 would mean now. */
void collective_start_at(const struct collective_call *call, int64_t at_ns)
{
    write_stage(call, COLLECTIVE_STARTED, false, at_ns ? at_ns : -1);
}

void collective_match(struct collective_call *call, int peer, int tag)
{
    if (call->peer >= 0 && call->tag >= 0)
        return;
    call->peer = peer;
    call->tag = tag;
    take_number(call);
}

void collective_forget(const struct collective_call *call)
{
    open_calls--;
    collective_group_release(call->group);
}

void collective_finish(const struct collective_call *call, bool failed)
{
    write_stage(call, COLLECTIVE_FINISHED, failed, 0);
    collective_forget(call);
}

void collective_finish_at(const struct collective_call *call, bool failed, int64_t at_ns)
{
    write_stage(call, COLLECTIVE_FINISHED, failed, at_ns ? at_ns : -1);
    collective_forget(call);
}

void collective_cancel(struct collective_call *call)
{
    _Atomic int64_t *counter = call->sequence >= 0 && is_message(call) ? counter_of(call) : NULL;
    if (counter)
        --*counter;
    call->sequence = -1;
    collective_finish(call, true);
}

bool collectives_are_open(void)
{
    return open_calls > 0;
}

void collective_wait_begin(const char *name)
{
    if (waiting.depth++ == 0 && !recorder_is_paused())
        waiting.span =
            record_call_begin(SPAN_WAIT, PHASE_NONE, ACTIVITY_COLLECTIVE_WAIT, text_of(name));
}

void collective_wait_end(void)
{
    if (--waiting.depth == 0) {
        record_span_end(waiting.span);
        waiting.span = 0;
        steps_wait_end();
    }
}
