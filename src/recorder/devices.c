#include "recorder/devices.h"

#include <pthread.h>
#include <stdlib.h>

#include "recorder/record.h"
#include "recorder/recorder.h"
#include "ring/writer.h"

#define PATIENCE_MS 1000
#define MAX_NPUS 64

static uint32_t visible_npus[MAX_NPUS], visible_count;

static void read_visible_npus(void)
{
    char *end;
    for (const char *at = getenv("ASCEND_RT_VISIBLE_DEVICES"); at && visible_count < MAX_NPUS;
         at = *end == ',' ? end + 1 : NULL) {
        visible_npus[visible_count] = (uint32_t)strtoul(at, &end, 10);
        visible_count += end != at;
    }
}

struct device devices_npu_of(uint32_t logic_id)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_visible_npus);
    for (uint32_t i = 0; i < visible_count; i++)
        if (visible_npus[i] == logic_id)
            return (struct device){DEVICE_NPU, i};
    return (struct device){DEVICE_NPU, logic_id};
}

int64_t devices_realtime_offset(void)
{
    int64_t offset_ns = 0, least_ns = INT64_MAX;
    /* The thread may lose its CPU between two readings. */
    for (int i = 0; i < 3; i++) {
        int64_t before_ns = clock_ns(CLOCK_MONOTONIC), real_ns = clock_ns(CLOCK_REALTIME);
        int64_t took_ns = clock_ns(CLOCK_MONOTONIC) - before_ns;
        if (took_ns < least_ns) {
            least_ns = took_ns;
            offset_ns = before_ns + took_ns / 2 - real_ns;
        }
    }
    return offset_ns;
}

static bool is_crowded(const struct ring *ring)
{
    unsigned taken = 0;
    for (size_t i = 0; ring && i < COUNT_OF(ring->taken); i++)
        taken += (unsigned)__builtin_popcountll(ring->taken[i]);
    return taken > ring_chunk_limit(PRIORITY_DETAIL) * 3 / 4;
}

void devices_wait_for_room(void)
{
    /* A collector that has stalled is waited for once, not once a record. */
    static __thread int waited_ms;
    for (; is_crowded(recorder_attachment->ring); waited_ms++) {
        if (waited_ms >= PATIENCE_MS)
            return;
        nanosleep(&(struct timespec){0, NS_PER_MS}, NULL);
    }
    waited_ms = 0;
}

static size_t add_text(char *room, size_t used, struct text text, size_t longest)
{
    text.size = MIN(text.size, longest);
    if (text.size)
        memcpy(room + used, text.data, text.size);
    return text.size;
}

void record_device_task(const struct device_task *task, int64_t end_ns)
{
    union {
        struct record_device_task record;
        char room[sizeof(struct record_device_task) + RECORD_MAX_NAME + DEVICE_MAX_TYPE];
    } whole;
    size_t name_size = add_text(whole.room, sizeof whole.record, task->name, RECORD_MAX_NAME);
    size_t used = sizeof whole.record + name_size;
    size_t type_size = add_text(whole.room, used, task->type, DEVICE_MAX_TYPE);
    whole.record = (struct record_device_task){
        .head = {(uint16_t)record_padded(used + type_size), RECORD_DEVICE_TASK,
                 (uint8_t)(task->core << TASK_KIND_BITS | task->kind),
                 (uint32_t)(name_size | type_size << 16)},
        .begin_ns = task->begin_ns,
        .end_ns = end_ns,
        .bytes = task->bytes,
        .link = task->link,
        .device = device_pack(task->device),
        .stream = task->stream,
    };
    record_whole(&whole.record.head, PRIORITY_DETAIL);
}

void record_device_call(struct text name, uint32_t thread, uint64_t link, int64_t begin_ns,
                        int64_t end_ns)
{
    union {
        struct record_device_call record;
        char room[sizeof(struct record_device_call) + RECORD_MAX_NAME];
    } whole;
    size_t size = add_text(whole.room, sizeof whole.record, name, RECORD_MAX_NAME);
    struct record head = {(uint16_t)record_padded(sizeof whole.record + size), RECORD_DEVICE_CALL,
                          0, (uint32_t)size};
    whole.record = (struct record_device_call){head, begin_ns, end_ns, link, thread};
    record_whole(&whole.record.head, PRIORITY_DETAIL);
}
