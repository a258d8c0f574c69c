#include "trace/fields.h"

#include <stddef.h>

#include "base/number_list.h"
#include "model/cores.h"
#include "trace/age.h"

enum field_type { FIELD_U32, FIELD_SIZE, FIELD_64, FIELD_64_ARRAY, FIELD_TEXT, FIELD_STRING };

struct field {
    enum field_type type;
    size_t offset, size;
    uint64_t limit; /* a FIELD_U32 or FIELD_SIZE is below this */
};

struct layout {
    const struct field *fields;
    size_t count;
};

#define FIELD(type, member, limit)                                         \
    {                                                                      \
        type, offsetof(OWNER, member), sizeof(((OWNER *)0)->member), limit \
    }
#define ENUM(member, limit) FIELD(FIELD_U32, member, limit)
#define U32(member) ENUM(member, 1ULL << 32)
#define SIZE(member) FIELD(FIELD_SIZE, member, INT64_MAX)
#define I64(member) FIELD(FIELD_64, member, 0)
#define ARRAY(member) FIELD(FIELD_64_ARRAY, member, 0)
#define TEXT(member) FIELD(FIELD_TEXT, member, 0)
#define STRING(member) FIELD(FIELD_STRING, member, 0)
#define LAYOUT(fields)           \
    {                            \
        fields, COUNT_OF(fields) \
    }

#define OWNER struct event
static const struct field step_fields[] = {
    I64(summary.count),
    I64(summary.begin_ns),
    I64(summary.next),
    ENUM(summary.source, STEP_SOURCE_COUNT),
    U32(summary.flags),
    ARRAY(summary.phase_ns),
    U32(summary.thread),
    ARRAY(summary.activity_ns),
    SIZE(summary.on_cpu_ns),
    SIZE(summary.waiting_ns),
    SIZE(summary.throttled_ns),
    ARRAY(summary.cost_ns),
    ENUM(summary.stands_for, MAX_STRIDE + 1),
};
static const struct field mark_fields[] = {TEXT(mark.name)};
static const struct field gap_fields[] = {
    I64(gap.begin_ns),
    I64(gap.count),
    ENUM(gap.priority, PRIORITY_COUNT),
};
/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a path for offsetof */
#define POOL_ID(id) \
    ENUM(id.device.kind, DEVICE_KIND_COUNT), U32(id.device.index), ENUM(id.kind, POOL_COUNT)
/* NOLINTEND(bugprone-macro-parentheses) */
static const struct field allocation_fields[] = {
    POOL_ID(allocation.pool),
    ENUM(allocation.stack, MAX_STACKS),
    I64(allocation.address),
    SIZE(allocation.bytes),
};
static const struct field frame_fields[] = {
    ENUM(frame.stack, MAX_STACKS),
    ENUM(frame.caller, MAX_STACKS),
    U32(frame.line),
    U32(frame.native),
    TEXT(frame.function),
    TEXT(frame.file),
};
static const struct field site_fields[] = {
    POOL_ID(site.id.pool),    ENUM(site.id.stack, MAX_STACKS), ENUM(site.id.phase, PHASE_COUNT),
    ENUM(site.id.weights, 2), SIZE(site.allocated_bytes),      SIZE(site.allocated_blocks),
    SIZE(site.live_bytes),    SIZE(site.live_blocks),          SIZE(site.peak_bytes),
};
static const struct field pool_fields[] = {
    POOL_ID(pool.id),       SIZE(pool.allocated_bytes), SIZE(pool.live_bytes),
    SIZE(pool.live_blocks), SIZE(pool.peak_bytes),      I64(pool.reserved_bytes),
};
static const struct field collective_fields[] = {
    TEXT(collective.group),
    TEXT(collective.members),
    TEXT(collective.operation),
    TEXT(collective.timed_by),
    ENUM(collective.stage, COLLECTIVE_FINISHED + 1),
    ENUM(collective.pattern, PATTERN_COUNT),
    ENUM(collective.stack, MAX_STACKS),
    ENUM(collective.failed, 2),
    I64(collective.call),
    I64(collective.sequence),
    I64(collective.peer),
    I64(collective.tag),
    I64(collective.bytes),
    I64(collective.issuing_step),
    SIZE(late_ns),
    ENUM(collective.device.kind, DEVICE_KIND_COUNT),
    U32(collective.device.index),
    U32(collective.stream),
    ENUM(collective.time_is_doubtful, 2),
};
static const struct field last_call_fields[] = {
    TEXT(last_call.call.group),
    TEXT(last_call.call.members),
    TEXT(last_call.call.operation),
    ENUM(last_call.call.stage, COLLECTIVE_FINISHED + 1),
    ENUM(last_call.call.pattern, PATTERN_COUNT),
    ENUM(last_call.call.stack, MAX_STACKS),
    ENUM(last_call.call.failed, 2),
    I64(last_call.call.sequence),
    I64(last_call.call.peer),
    I64(last_call.call.tag),
    I64(last_call.call.bytes),
    SIZE(last_call.earlier_uses),
    ENUM(last_call.call.device.kind, DEVICE_KIND_COUNT),
    TEXT(last_call.call.timed_by),
};
static const struct field device_task_fields[] = {
    ENUM(device_task.device.kind, DEVICE_KIND_COUNT),
    U32(device_task.device.index),
    U32(device_task.stream),
    TEXT(device_task.name),
    TEXT(device_task.type),
    I64(device_task.link),
    SIZE(device_task.begin_ns),
    I64(device_task.bytes),
    I64(device_task.issuing_step),
    ENUM(device_task.kind, TASK_KIND_COUNT),
    ENUM(device_task.time_is_doubtful, 2),
    SIZE(late_ns),
    ENUM(device_task.core, CORE_COUNT),
};
static const struct field device_call_fields[] = {
    TEXT(device_call.name),
    I64(device_call.link),
    SIZE(device_call.begin_ns),
    SIZE(late_ns),
};
static const struct field access_fields[] = {I64(access.address)};
static const struct field counter_fields[] = {
    TEXT(counter.name),
    TEXT(counter.unit),
    I64(counter.value),
};
static const struct field sample_fields[] = {
    ENUM(sample.stack, MAX_STACKS),         ENUM(sample.kind, SAMPLE_KIND_COUNT),
    ENUM(sample.state, THREAD_STATE_COUNT), SIZE(sample.weight_ns),
    ENUM(sample.phase, PHASE_COUNT),        ENUM(sample.activity, ACTIVITY_COUNT),
};
static const struct field thread_time_fields[] = {
    SIZE(thread_time.elapsed_ns),   SIZE(thread_time.on_cpu_ns),    SIZE(thread_time.waiting_ns),
    SIZE(thread_time.minor_faults), SIZE(thread_time.major_faults),
};
static const struct field rival_fields[] = {
    TEXT(rival.name),
    I64(rival.pid),
    SIZE(rival.begin_ns),
    SIZE(rival.cpu_ns),
};
static const struct field system_call_fields[] = {
    TEXT(system_call.name),
    TEXT(system_call.file),
    ENUM(system_call.activity, ACTIVITY_COUNT),
    ENUM(system_call.stack, MAX_STACKS),
    SIZE(system_call.begin_ns),
    I64(system_call.bytes),
};
#undef OWNER

static const struct layout event_layouts[EVENT_KIND_COUNT] = {
    [EVENT_STEP] = LAYOUT(step_fields),
    [EVENT_MARK] = LAYOUT(mark_fields),
    [EVENT_GAP] = LAYOUT(gap_fields),
    [EVENT_ALLOCATE] = LAYOUT(allocation_fields),
    [EVENT_FREE] = LAYOUT(allocation_fields),
    [EVENT_OUT_OF_MEMORY] = LAYOUT(allocation_fields),
    [EVENT_COLLECTIVE] = LAYOUT(collective_fields),
    [EVENT_DEVICE_TASK] = LAYOUT(device_task_fields),
    [EVENT_COUNTER] = LAYOUT(counter_fields),
    [EVENT_SAMPLE] = LAYOUT(sample_fields),
    [EVENT_FRAME] = LAYOUT(frame_fields),
    [EVENT_SITE] = LAYOUT(site_fields),
    [EVENT_POOL] = LAYOUT(pool_fields),
    [EVENT_THREAD_TIME] = LAYOUT(thread_time_fields),
    [EVENT_RIVAL] = LAYOUT(rival_fields),
    [EVENT_SYSTEM_CALL] = LAYOUT(system_call_fields),
    [EVENT_LAST_CALL] = LAYOUT(last_call_fields),
    [EVENT_DEVICE_CALL] = LAYOUT(device_call_fields),
    [EVENT_ACCESS] = LAYOUT(access_fields),
};

#define OWNER struct process
static const struct field process_fields[] = {
    STRING(facts.launch),
    STRING(facts.job),
    STRING(facts.rendezvous),
    STRING(facts.framework),
    I64(facts.restart),
    I64(facts.rank),
    I64(facts.world_size),
    I64(facts.worker),
    I64(facts.first_step),
    U32(facts.role),
    U32(facts.rank_source),
    U32(facts.level),
    U32(facts.can_record_operators),
    U32(facts.detailed_from_start),
    STRING(facts.notes),
    STRING(host),
    STRING(title),
    STRING(device),
    I64(id.pid),
    I64(id.started),
    ARRAY(ancestors),
    I64(begin_ns),
    I64(end_ns),
    U32(ended),
    I64(exit_code),
    I64(exit_signal),
    I64(lost_events),
    ENUM(step_source, STEP_SOURCE_COUNT),
    U32(provisional),
    U32(numbering),
    I64(early_step),
    U32(facts.exited),
    I64(facts.exit_code),
    I64(killed_at_bytes),
    STRING(limit_name),
    STRING(facts.environment),
    STRING(notes),
    U32(facts.host.sample_hz),
    U32(facts.host.sources),
    U32(facts.host.counter_hz),
    SIZE(facts.host.call_threshold_ns),
    SIZE(facts.host.hang_after_ns),
    I64(facts.storage_limit),
    U32(facts.budget_ppm),
    STRING(facts.functions),
    SIZE(snapshot_ns),
    SIZE(forgotten_blocks),
    SIZE(stall.since_ns),
    SIZE(stall.limit_ns),
    I64(stall.step),
    U32(stall.flags),
    U32(stall.thread),
    ENUM(stall.phase, PHASE_COUNT),
    ENUM(stall.activity, ACTIVITY_COUNT),
    SIZE(ending.gone_ns),
    SIZE(ending.failed_ns),
    SIZE(ending.lost_peer_ns),
    SIZE(ending.signalled_ns),
    I64(ending.step),
    SIZE(ending.seen_ns),
    ENUM(ending.phase, PHASE_COUNT),
    STRING(ending.place),
    STRING(ending.exception),
    STRING(command),
    SIZE(late_ns),
    SIZE(doubtful_times),
    U32(facts.host.device_sources),
    U32(facts.host.device_hz),
    U32(has_device_counters),
    STRING(facts.job_step),
    STRING(facts.node_list),
    I64(facts.node_index),
    STRING(boot),
};
#undef OWNER

static const struct layout process_layout = LAYOUT(process_fields);

static void put_field(const struct field *field, const void *at, struct table *texts,
                      struct buffer *out)
{
    switch (field->type) {
    case FIELD_U32:
        buffer_add_varint(out, *(const uint32_t *)at);
        break;
    case FIELD_SIZE:
        buffer_add_varint(out, *(const uint64_t *)at);
        break;
    case FIELD_64_ARRAY:
        buffer_add_varint(out, field->size / sizeof(uint64_t));
        /* fall through */
    case FIELD_64:
        for (size_t i = 0; i < field->size / sizeof(uint64_t); i++)
            buffer_add_varint(out, zigzag(((const uint64_t *)at)[i]));
        break;
    case FIELD_TEXT:
        buffer_add_varint(out, table_add(texts, *(const struct text *)at));
        break;
    case FIELD_STRING:
        buffer_add_text(out, text_of(at));
        break;
    }
}

static ALWAYS_INLINE void scan_field(const struct field *field, void *at, const struct texts *texts,
                                     struct scanner *in)
{
    size_t count = 1;
    switch (field->type) {
    case FIELD_U32:
        *(uint32_t *)at = (uint32_t)scan_below(in, field->limit);
        break;
    case FIELD_SIZE:
        *(uint64_t *)at = scan_below(in, field->limit);
        break;
    case FIELD_64_ARRAY:
        count = scan_below(in, field->size / sizeof(uint64_t) + 1);
        /* fall through */
    case FIELD_64:
        for (size_t i = 0; i < count; i++)
            ((uint64_t *)at)[i] = unzigzag(scan_varint(in));
        break;
    case FIELD_TEXT:
        *(struct text *)at = scan_listed_text(in, texts);
        break;
    case FIELD_STRING:
        text_copy(at, field->size, scan_text(in));
        break;
    }
}

static void put_fields(const struct layout *layout, const void *owner, struct table *texts,
                       struct buffer *out)
{
    buffer_add_varint(out, layout->count);
    for (size_t i = 0; i < layout->count; i++)
        put_field(&layout->fields[i], (const char *)owner + layout->fields[i].offset, texts, out);
}

static void scan_fields(const struct layout *layout, void *owner, const struct texts *texts,
                        struct scanner *in)
{
    for (size_t i = 0, count = scan_below(in, layout->count + 1); i < count; i++)
        scan_field(&layout->fields[i], (char *)owner + layout->fields[i].offset, texts, in);
}

/* For a constant layout, the table compiles away. */
static ALWAYS_INLINE void scan_frequent(enum event_kind kind, struct event *event,
                                        const struct texts *texts, struct scanner *from)
{
    const struct layout *layout = &event_layouts[kind];
    struct scanner in = *from;
    size_t count = scan_below(&in, layout->count + 1);
#pragma GCC unroll 20
    for (size_t i = 0; i < layout->count; i++) {
        char *at = (char *)event + layout->fields[i].offset;
        if (LIKELY(i < count))
            scan_field(&layout->fields[i], at, texts, &in);
        else
            memset(at, 0, layout->fields[i].size);
    }
    *from = in;
}

void fields_put_event(const struct event *event, struct table *texts, struct buffer *out)
{
    put_fields(&event_layouts[event->kind], event, texts, out);
}

static bool is_plausible_step(const struct event *event)
{
    const struct step *step = &event->summary;
    for (size_t i = 0; i < PHASE_COUNT; i++)
        if (!time_is_plausible(step->phase_ns[i]))
            return false;
    for (size_t i = 0; i < ACTIVITY_COUNT; i++)
        if (!time_is_plausible(step->activity_ns[i]))
            return false;
    return time_is_plausible(step->on_cpu_ns) && time_is_plausible(step->waiting_ns) &&
           step->count >= 1 && step->count <= INT32_MAX && step->begin_ns >= 0 &&
           step->begin_ns <= event->time_ns;
}

void fields_scan_event(struct event *event, const struct texts *texts, struct scanner *in)
{
    if (event->kind == EVENT_ALLOCATE || event->kind == EVENT_FREE) {
        scan_frequent(EVENT_ALLOCATE, event, texts, in);
    } else if (event->kind == EVENT_DEVICE_TASK) {
        scan_frequent(EVENT_DEVICE_TASK, event, texts, in);
    } else if (event->kind == EVENT_DEVICE_CALL) {
        scan_frequent(EVENT_DEVICE_CALL, event, texts, in);
    } else if (event->kind == EVENT_FRAME) {
        scan_frequent(EVENT_FRAME, event, texts, in);
    } else if (event->kind == EVENT_COUNTER) {
        scan_frequent(EVENT_COUNTER, event, texts, in);
    } else if (event->kind == EVENT_COLLECTIVE) {
        scan_frequent(EVENT_COLLECTIVE, event, texts, in);
    } else if (event->kind == EVENT_SITE) {
        scan_frequent(EVENT_SITE, event, texts, in);
    } else if (event->kind == EVENT_THREAD_TIME) {
        scan_frequent(EVENT_THREAD_TIME, event, texts, in);
    } else {
        size_t head_size = offsetof(struct event, span);
        memset((char *)event + head_size, 0, sizeof *event - head_size);
        scan_fields(&event_layouts[event->kind], event, texts, in);
    }
    if ((event->kind == EVENT_STEP && !is_plausible_step(event)) ||
        (event->kind == EVENT_SYSTEM_CALL && event->system_call.begin_ns > event->time_ns) ||
        (event->kind == EVENT_DEVICE_TASK && event->device_task.begin_ns > event->time_ns) ||
        (event->kind == EVENT_GAP && !time_is_plausible(event->gap.begin_ns)))
        in->failed = true;
}

void fields_put_process(const struct process *process, struct buffer *out)
{
    put_fields(&process_layout, process, NULL, out);
}

bool fields_scan_process(struct process *process, struct text payload)
{
    static const struct texts no_texts;
    struct scanner in = scanner_over(payload);
    process_init(process);
    scan_fields(&process_layout, process, &no_texts, &in);
    process_facts_repair(&process->facts);
    return !in.failed && time_is_plausible(process->begin_ns) &&
           time_is_plausible(process->end_ns) && step_is_plausible(process->early_step) &&
           process->lost_events >= 0 && process->lost_events <= NUMBER_MAX;
}
