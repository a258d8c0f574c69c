/* Joins a kernel's launch to the rows that time it on the device, which only some dumps have. */
#include <stdlib.h>

#include "import/msleaks/attributes.h"
#include "import/msleaks/dump.h"

#define MAX_WAITING_LAUNCHES (1 << 19)

struct launch {
    struct lane *lane; /* NULL once its task is fed */
    struct device device;
    uint32_t name, stream;
    uint64_t link;
    int64_t time_ns, begin_ns;
};

static void feed_task(const struct dump *dump, struct launch *launch, int64_t end_ns)
{
    bool is_timed = end_ns >= 0 && launch->begin_ns >= 0;
    struct device_task task = {
        launch->device,
        launch->stream,
        table_text(&dump->names, launch->name),
        text_of(""),
        launch->link,
        is_timed ? launch->begin_ns : launch->time_ns,
        .bytes = -1,
        .time_is_doubtful = !is_timed,
    };
    struct feed *feed = launch->lane->feed;
    feed_event(feed,
               &(struct event){EVENT_DEVICE_TASK, .time_ns = is_timed ? end_ns : task.begin_ns,
                               .device_task = task});
    launch->lane = NULL;
    if (is_timed)
        return;
    /* Its time is missing, and not wrong. */
    feed_process(feed)->doubtful_times--;
    process_note(feed_process(feed),
                 "The dump has launches of kernels without their device times.");
}

static int64_t stream_of(const struct row *row)
{
    int64_t misspelt = attribute_integer(row->attributes, "steamId", 0);
    return attribute_integer(row->attributes, "streamId", misspelt);
}

/* 0 if the row has no task id. The device's rows have no process. */
static uint64_t task_key(const struct row *row)
{
    int64_t task = attribute_integer(row->attributes, "taskId", -1);
    return task < 0 ? 0 : dump_key(row->device, stream_of(row), (uint64_t)task, 0);
}

/* In our own dumps of a CPU, kernels are the innermost operators, with their ends. */
static void take_operator(const struct lane *lane, const struct row *row)
{
    int64_t end_ns = attribute_integer(row->attributes, "end", -1);
    if (end_ns >= 0)
        feed_span(
            lane->feed, row->thread,
            &(struct span){.kind = SPAN_OPERATOR, .name = row->name, .begin_ns = row->time_ns},
            end_ns);
}

void dump_take_launch(struct dump *dump, const struct row *row)
{
    struct lane *lane = dump_lane(dump, row, row->device);
    if (lane->kind == DEVICE_CPU)
        return take_operator(lane, row);
    struct launch launch = {lane,
                            lane_device(lane, row->device),
                            table_add(&dump->names, row->name),
                            (uint32_t)stream_of(row),
                            ++dump->link,
                            row->time_ns,
                            -1};
    struct span call = {
        .kind = SPAN_DEVICE_API, .name = row->name, .link = launch.link, .begin_ns = row->time_ns};
    feed_span(lane->feed, row->thread, &call, row->time_ns);
    uint64_t key = task_key(row);
    if (!key)
        return feed_task(dump, &launch, -1);
    if (dump->launch_count == MAX_WAITING_LAUNCHES)
        dump_finish_launches(dump);
    uint64_t *place = map_at(&dump->launch_places, key);
    if (!*place)
        *place = ++dump->launch_count;
    ARRAY_RESERVE(dump->launches, dump->launch_capacity, dump->launch_count);
    /* Task ids wrap around. */
    if (dump->launches[*place - 1].lane)
        feed_task(dump, &dump->launches[*place - 1], -1);
    dump->launches[*place - 1] = launch;
}

void dump_take_execution(struct dump *dump, const struct row *row)
{
    const uint64_t *place = map_find(&dump->launch_places, task_key(row));
    struct launch *launch = place ? &dump->launches[*place - 1] : NULL;
    if (!launch || !launch->lane)
        return;
    if (row->kind == ROW_KERNEL_BEGIN)
        launch->begin_ns = row->time_ns;
    else
        feed_task(dump, launch, row->time_ns);
}

void dump_finish_launches(struct dump *dump)
{
    for (size_t i = 0; i < dump->launch_count; i++)
        if (dump->launches[i].lane)
            feed_task(dump, &dump->launches[i], -1);
    free(dump->launches);
    dump->launches = NULL;
    dump->launch_count = dump->launch_capacity = 0;
    map_free(&dump->launch_places);
}
