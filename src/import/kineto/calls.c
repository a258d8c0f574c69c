#include "import/kineto/calls.h"

#include <ctype.h>
#include <stdlib.h>

#include "import/kineto/inputs.h"
#include "model/tasks.h"
#include "model/torch_types.h"

#define MAX_HELD (1 << 18)

/* Names vary, as in "_allgather_base" and "ncclKernel_AllGather_RING". The first part found wins.
 */
static const struct operation {
    const char *part, *name;
    enum collective_pattern pattern;
} operations[] = {
    {"allreduce", "all_reduce", PATTERN_ALL}, {"reducescatter", "reduce_scatter", PATTERN_ALL},
    {"allgather", "all_gather", PATTERN_ALL}, {"alltoall", "all_to_all", PATTERN_ALL},
    {"barrier", "barrier", PATTERN_ALL},      {"broadcast", "broadcast", PATTERN_ROOTED},
    {"reduce", "reduce", PATTERN_ROOTED},     {"gather", "gather", PATTERN_ROOTED},
    {"scatter", "scatter", PATTERN_ROOTED},   {"sendrecv", NULL},
    {"send", "send", PATTERN_SEND},           {"recv", "recv", PATTERN_RECEIVE},
};

/* One kernel serves sends, receives, batches of them and all_to_all. */
static const struct operation unknown_operation = {"", "unknown", PATTERN_ALL};

struct held_call {
    const struct operation *operation;
    int64_t begin_ns, end_ns, bytes, sequence;
    uint64_t link;
    int32_t peer;
    uint32_t group, stream;
    struct device device;
};

static const struct operation *find_operation(struct text name)
{
    char letters[64];
    size_t size = 0;
    for (size_t i = 0; i < name.size && name.data[i] != '(' && size + 1 < sizeof letters; i++)
        if (isalpha((unsigned char)name.data[i]))
            letters[size++] = (char)tolower((unsigned char)name.data[i]);
    letters[size] = '\0';
    for (size_t i = 0; size && i < COUNT_OF(operations); i++)
        if (strstr(letters, operations[i].part))
            return operations[i].name ? &operations[i] : NULL;
    return NULL;
}

bool kineto_is_collective_kernel(const struct kineto_record *kernel)
{
    static const char *const prefixes[] = {"nccl",        "rccl",      "hccl",
                                           "mscclKernel", "void nccl", "void rccl"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_starts_with(kernel->event->name, prefixes[i]))
            return true;
    return false;
}

static int64_t bytes_of(const struct kineto_record *record, const struct operation *operation)
{
    bool by_output =
        operation->pattern == PATTERN_RECEIVE || strcmp(operation->name, "scatter") == 0;
    int64_t count = kineto_number(record, by_output ? "Out msg nelems" : "In msg nelems", -1);
    const struct torch_type *type = torch_type_named(trace_arg(record->event, "dtype").text);
    return count >= 0 && type ? saturating_multiply(count, type->size)
                              : kineto_input_bytes(record->event);
}

static struct held_call *hold(struct kineto_calls *calls, const struct kineto_record *record)
{
    if (calls->count == MAX_HELD)
        kineto_calls_flush(calls, record->feed);
    const struct trace_event *event = record->event;
    const struct operation *operation = find_operation(trace_arg(event, "Collective name").text)
                                            ?: find_operation(event->name) ?: &unknown_operation;
    int64_t peer =
        kineto_number(record, operation->pattern == PATTERN_SEND ? "Dst Rank" : "Src Rank", -1);
    ARRAY_RESERVE(calls->held, calls->capacity, calls->count + 1);
    calls->held[calls->count] = (struct held_call){
        .operation = operation,
        .begin_ns = record->begin_ns,
        .end_ns = record->end_ns,
        .bytes = bytes_of(record, operation),
        .sequence = kineto_number(record, "Seq", -1),
        .peer = peer >= 0 && peer <= INT32_MAX ? (int32_t)peer : -1,
        .group = kineto_groups_of_call(&calls->groups, record),
    };
    return &calls->held[calls->count++];
}

void kineto_calls_take_kernel(struct kineto_calls *calls, const struct kineto_record *kernel,
                              const struct device_task *task)
{
    struct held_call *held = hold(calls, kernel);
    held->link = task->link;
    held->device = task->device;
    held->stream = task->stream;
    if (held->group != NO_GROUP)
        return;
    calls->has_several_streams |=
        calls->has_nameless_stream && calls->nameless_stream != task->stream;
    calls->has_nameless_stream = true;
    calls->nameless_stream = task->stream;
}

void kineto_calls_take_range(struct kineto_calls *calls, const struct kineto_record *range)
{
    hold(calls, range);
}

static const struct kineto_group *find_group(struct kineto_calls *calls,
                                             const struct held_call *held, uint32_t world,
                                             struct process *process)
{
    uint32_t index = held->group;
    bool is_kernel = held->device.kind != DEVICE_CPU;
    if (index == NO_GROUP && !(is_kernel && calls->has_several_streams))
        index = world;
    if (index == NO_GROUP || held->operation == &unknown_operation)
        return NULL;
    return kineto_groups_get(&calls->groups, index, process->facts.world_size);
}

/* Leaves the members empty if the call cannot be matched with those of other ranks. */
static struct collective describe(const struct held_call *held, const struct kineto_group *group,
                                  int64_t own_rank)
{
    struct collective call = {
        .operation = text_of(held->operation->name),
        .timed_by = text_of("kineto"),
        .pattern = held->operation->pattern,
        .sequence = SEQUENCE_BY_ORDER,
        .peer = -1,
        .tag = -1,
        .bytes = held->bytes,
        .device = held->device,
        .stream = held->stream,
    };
    if (group && collective_is_message(&call))
        call.peer = kineto_group_peer(group, own_rank, held->peer);
    if (!group || (collective_is_message(&call) && call.peer < 0))
        return call;
    call.group = text_of(group->name);
    call.members = text_of(group->members);
    /* For messages, "Seq" does not count each pair apart. */
    if (!collective_is_message(&call) && held->sequence >= 0)
        call.sequence = held->sequence;
    return call;
}

void kineto_calls_flush(struct kineto_calls *calls, struct feed *feed)
{
    struct process *process = feed_process(feed);
    uint32_t world = kineto_groups_world(&calls->groups, process->facts.world_size);
    bool any_unmatched = false, any_assumed = false, any_on_host = false;
    for (const struct held_call *held = calls->held; held < calls->held + calls->count; held++) {
        /* A lagging rank runs calls from before the profile, which its peers' files do not hold. */
        bool is_older = held->link && held->link < calls->first_launch && held->sequence < 0;
        const struct kineto_group *group =
            is_older ? NULL : find_group(calls, held, world, process);
        struct collective call = describe(held, group, process->facts.rank);
        any_unmatched |= !call.members.size && !is_older;
        any_assumed |= call.members.size && held->group == NO_GROUP;
        int64_t end_ns = held->end_ns;
        if (!collective_is_on_device(&call)) {
            end_ns = kineto_pauses_take_call(&calls->pauses, held->begin_ns, end_ns);
            any_on_host = true;
        }
        feed_device_collective(feed, &call, held->link, held->begin_ns, end_ns);
    }
    calls->count = 0;
    if (any_unmatched)
        process_note(process, "Some collectives are not matched across ranks: the PyTorch "
                              "profiler did not record their group, kind or peer.");
    if (any_assumed && kineto_groups_configured(&calls->groups) != 1)
        process_note(process, "Collectives that name no group are taken to be among all ranks.");
    if (any_on_host)
        process_note(process, "Waits for collectives on the CPU are inferred from pauses between "
                              "operators: the PyTorch profiler does not record them.");
}

void kineto_calls_free(struct kineto_calls *calls)
{
    kineto_groups_free(&calls->groups);
    free(calls->pauses.items);
    free(calls->held);
}
