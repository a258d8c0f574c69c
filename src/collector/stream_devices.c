#include "collector/stream_devices.h"

#include "collector/demangle.h"
#include "model/cores.h"
#include "ring/device_record.h"

/* Vendors map device times onto the host's clock, with errors below this. */
#define CLOCK_SLACK_NS (50 * NS_PER_MS)
/* Readers look ahead by the worst delay, so one outlier must not count in full. */
#define MOST_DELAY_NS (5 * NS_PER_SECOND)
#define MOST_CALL_DELAY_NS (60 * NS_PER_SECOND)

void stream_devices_notice(struct watched *watched, struct device device, bool in_collective)
{
    if (device.kind == DEVICE_CPU || device.index == ANY_DEVICE ||
        (watched->device.kind != DEVICE_CPU &&
         (!in_collective || memcmp(&device, &watched->device, sizeof device) == 0)))
        return;
    watched->device = device;
    STRING_COPY(watched->process.device, device_label(device).text);
}

struct dates {
    int64_t begin_ns, late_ns;
    bool doubtful; /* it is then placed at its arrival, without a length */
};

static struct dates date(struct watched *watched, const struct timebase *timebase, int64_t begin_ns,
                         int64_t end_ns)
{
    int64_t latest_ns = watched->now.time_ns - 1;
    int64_t earliest_ns = watched->process.begin_ns - MOST_DELAY_NS;
    if (time_is_plausible(begin_ns) && time_is_plausible(end_ns) && begin_ns <= end_ns) {
        begin_ns += timebase->epoch_offset_ns;
        end_ns += timebase->epoch_offset_ns;
        int64_t ahead_ns = MAX(end_ns - latest_ns, 0);
        if (begin_ns >= earliest_ns && ahead_ns <= CLOCK_SLACK_NS)
            return (struct dates){begin_ns - ahead_ns, latest_ns + 1 - (end_ns - ahead_ns)};
    }
    watched->process.doubtful_times++;
    return (struct dates){latest_ns, 1, true};
}

static void note_delay(struct watched *watched, int64_t delay_ns, int64_t most_ns)
{
    /* In coarse steps, as the process is written again with each change. */
    delay_ns = MIN(delay_ns, most_ns);
    if (delay_ns > watched->process.late_ns)
        watched->process.late_ns = delay_ns + delay_ns / 4;
}

static bool take_task(struct watched *watched, const struct timebase *timebase,
                      const struct drained *record)
{
    struct record_device_task task;
    struct text name = {(const char *)record->data + sizeof task, record->head.value & 0xffff};
    size_t type_size = record->head.value >> 16;
    uint32_t kind = record->head.small % (1U << TASK_KIND_BITS);
    uint32_t core = record->head.small >> TASK_KIND_BITS;
    if (sizeof task + name.size + type_size > record->head.size || kind >= TASK_KIND_COUNT ||
        core >= CORE_COUNT)
        return false;
    memcpy(&task, record->data, sizeof task);
    struct device device = device_unpack(task.device);
    if (device.kind >= DEVICE_KIND_COUNT || task.bytes < -1)
        return false;
    struct dates dates = date(watched, timebase, task.begin_ns, task.end_ns);
    struct event event = {EVENT_DEVICE_TASK, .late_ns = dates.late_ns};
    event.device_task = (struct device_task){
        .device = device,
        .stream = task.stream,
        .name = demangle_cached(name),
        .type = {name.data + name.size, type_size},
        .link = task.link,
        .begin_ns = dates.begin_ns,
        .bytes = task.bytes,
        .issuing_step = NO_STEP,
        .kind = kind,
        .core = core,
        .time_is_doubtful = dates.doubtful,
    };
    stream_devices_notice(watched, device, false);
    note_delay(watched, dates.late_ns, MOST_DELAY_NS);
    watched_write(watched, &event);
    return true;
}

static bool take_call(struct watched *watched, const struct timebase *timebase,
                      const struct drained *record)
{
    struct record_device_call call;
    if (sizeof call + (size_t)record->head.value > record->head.size)
        return false;
    memcpy(&call, record->data, sizeof call);
    struct dates dates = date(watched, timebase, call.begin_ns, call.end_ns);
    struct text name = {(const char *)record->data + sizeof call, record->head.value};
    note_delay(watched, watched->now.time_ns - dates.begin_ns, MOST_CALL_DELAY_NS);
    watched_write_for_thread(watched, &(struct event){
                                          EVENT_DEVICE_CALL,
                                          (uint32_t)call.thread,
                                          text_of(""),
                                          .late_ns = dates.late_ns,
                                          .device_call = {name, call.link, dates.begin_ns},
                                      });
    return true;
}

bool stream_devices_take(struct watched *watched, const struct timebase *timebase,
                         const struct drained *record)
{
    return (record->head.type == RECORD_DEVICE_TASK ? take_task : take_call)(watched, timebase,
                                                                             record);
}

void stream_devices_date_stage(struct watched *watched, const struct timebase *timebase,
                               int64_t monotonic_ns, struct event *event)
{
    struct dates dates = date(watched, timebase, monotonic_ns, monotonic_ns);
    event->late_ns = dates.late_ns;
    event->collective.time_is_doubtful = dates.doubtful;
    note_delay(watched, dates.late_ns, MOST_DELAY_NS);
}
