#include "collector/stream_collectives.h"

#include "collector/stream_devices.h"
#include "ring/collective_record.h"
#include "ring/device_record.h"

/* Calls that never finish pile up. Past this many, their issuing steps are forgotten. */
#define MAX_OPEN_CALLS 32768

static void follow_renumbering(struct stream_collectives *collectives,
                               const struct process *process)
{
    if (collectives->numbering == process->numbering)
        return;
    collectives->numbering = process->numbering;
    for (size_t i = 0; i < collectives->issuing_steps.capacity; i++)
        if (collectives->issuing_steps.entries[i].used)
            collectives->issuing_steps.entries[i].value = (uint64_t)process->early_step;
}

static int64_t issuing_step(struct map *steps, uint64_t call, uint32_t stage, int64_t step)
{
    if (stage == COLLECTIVE_ISSUED) {
        if (steps->count >= MAX_OPEN_CALLS) {
            map_free(steps);
            *steps = (struct map){0};
        }
        *map_at(steps, call) = (uint64_t)step;
        return step;
    }
    const uint64_t *found = map_find(steps, call);
    step = found ? (int64_t)*found : NO_STEP;
    if (stage == COLLECTIVE_FINISHED)
        map_remove(steps, call);
    return step;
}

static bool is_number_or_unknown(int64_t value)
{
    return value >= -1 && value < INT64_MAX / 2;
}

bool stream_collectives_take(struct stream_collectives *collectives, struct watched *watched,
                             const struct timebase *timebase, const struct drained *record,
                             struct collective *taken)
{
    struct record_collective call;
    uint32_t stage = record->head.small;
    if (record->head.size < sizeof call || stage > COLLECTIVE_FINISHED)
        return false;
    memcpy(&call, record->data, sizeof call);
    if (call.pattern >= PATTERN_COUNT || call.failed > 1 || call.peer < -1 || call.tag < -1 ||
        device_unpack(call.device).kind >= DEVICE_KIND_COUNT ||
        !is_number_or_unknown(call.sequence) || !is_number_or_unknown(call.bytes))
        return false;
    struct text texts[COLLECTIVE_TEXTS];
    size_t used = sizeof call;
    for (int i = 0; i < COLLECTIVE_TEXTS; used += call.text_sizes[i++]) {
        size_t longest = i == TEXT_MEMBERS ? COLLECTIVE_MAX_MEMBERS : COLLECTIVE_MAX_NAME;
        if (call.text_sizes[i] > longest || used + call.text_sizes[i] > record->head.size)
            return false;
        texts[i] = (struct text){(const char *)record->data + used, call.text_sizes[i]};
    }
    follow_renumbering(collectives, &watched->process);
    int64_t step = watched->now.step;
    step -= step >= call.steps_ago ? call.steps_ago : 0;
    struct event event = {EVENT_COLLECTIVE};
    event.collective = (struct collective){
        .group = texts[TEXT_GROUP],
        .members = texts[TEXT_MEMBERS],
        .operation = texts[TEXT_OPERATION],
        .timed_by = texts[TEXT_TIMED_BY],
        .stage = stage,
        .pattern = call.pattern,
        .stack = watched_job_stack(watched, record->head.value),
        .failed = call.failed,
        .call = call.call,
        .sequence = call.sequence,
        .peer = call.peer,
        .tag = call.tag,
        .bytes = call.bytes,
        .issuing_step = issuing_step(&collectives->issuing_steps, call.call, stage, step),
        .device = device_unpack(call.device),
        .stream = call.stream,
    };
    stream_devices_notice(watched, event.collective.device, true);
    if (call.at_ns)
        stream_devices_date_stage(watched, timebase, call.at_ns, &event);
    watched_write(watched, &event);
    *taken = event.collective;
    return true;
}

void stream_collectives_free(struct stream_collectives *collectives)
{
    map_free(&collectives->issuing_steps);
}
