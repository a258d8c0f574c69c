#include "collector/device_counters.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "collector/devices/feed.h"
#include "collector/devices/variables.h"

#define READINGS_PER_STEP 6
#define LONGEST_STRIDE 10

/* Each has a reader, so that a slow call for more never delays what is always on. */
enum { BASICS, MORE, FEEDS_PER_DEVICE };

struct device_counters {
    struct observer observer;
    struct watched *watched;
    const struct step_fold *fold;
    const bool *wants_more;
    struct device_request request;
    size_t count;
    struct device_feed feeds[];
};

static void start_feed(struct device_feed *feed, struct device_request request, bool is_more,
                       int64_t now_ns)
{
    const struct host_options *options = &feed->owner->facts.host;
    request.sources = is_more ? options->device_sources : 0;
    request.interval_ns = NS_PER_SECOND / (is_more ? MAX(options->device_hz, 1) : 1);
    device_feed_start(feed, &request, now_ns);
}

static void stop_feeds(struct device_counters *counters, int64_t now_ns)
{
    for (size_t i = 0; i < counters->count; i++)
        device_feed_stop(&counters->feeds[i], now_ns);
}

static void follow_process(struct device_counters *counters, int64_t now_ns)
{
    struct watched *watched = counters->watched;
    struct device_request *request = &counters->request;
    struct device_feed *feeds = counters->feeds;
    if (memcmp(&watched->device, &request->device, sizeof request->device) != 0) {
        stop_feeds(counters, now_ns);
        if (feeds[BASICS].has_read)
            process_note(&watched->process,
                         "The first device counters are those of %s, which was used first.",
                         device_label(request->device).text);
        *request = (struct device_request){READ_FOR_PROCESS, watched->device,
                                           .pid = watched->process.id.pid};
        device_variables_read(&request->variables, watched->device.kind, watched->memory_fd,
                              watched->process.facts.environ_address);
        start_feed(&feeds[BASICS], *request, false, now_ns);
    }
    int64_t stride = counters->fold->last_step_ns / (READINGS_PER_STEP * NS_PER_SECOND) + 1;
    feeds[BASICS].stride = MIN(stride, LONGEST_STRIDE);
    if (*counters->wants_more && !feeds[MORE].is_started)
        start_feed(&feeds[MORE], *request, true, now_ns);
    else if (!*counters->wants_more && feeds[MORE].is_started)
        device_feed_stop(&feeds[MORE], now_ns);
}

static void look(struct observer *observer, int64_t now_ns)
{
    struct device_counters *counters = (struct device_counters *)observer;
    if (counters->watched)
        follow_process(counters, now_ns);
    observer->due_ns = INT64_MAX;
    for (size_t i = 0; i < counters->count; i++) {
        int64_t due_ns = device_feed_look(&counters->feeds[i], now_ns);
        observer->due_ns = MIN(observer->due_ns, due_ns);
    }
}

static void finish(struct observer *observer, int64_t now_ns)
{
    stop_feeds((struct device_counters *)observer, now_ns);
    free(observer);
}

static struct device_counters *make(size_t devices, const struct device_feed *pattern)
{
    size_t count = devices * FEEDS_PER_DEVICE;
    struct device_counters *counters = xcalloc(1, sizeof *counters + count * sizeof *pattern);
    counters->observer = (struct observer){look, finish, .fd = -1};
    counters->watched = pattern->watched;
    for (; counters->count < count; counters->count++)
        counters->feeds[counters->count] = *pattern;
    return counters;
}

struct observer *device_counters_open(struct watched *watched, const struct step_fold *fold,
                                      const bool *wants_more)
{
    if (watched->device.kind == DEVICE_CPU || !device_readers_are_enabled())
        return NULL;
    struct device_counters *counters =
        make(1, &(struct device_feed){&watched->process, watched->writer, watched});
    counters->fold = fold;
    counters->wants_more = wants_more;
    return &counters->observer;
}

struct observer *machine_devices_open(struct process *machine, struct trace_writer *writer,
                                      struct error *err)
{
    struct device_message npus = device_reader_list(DEVICE_NPU);
    struct device_message gpus = device_reader_list(DEVICE_CUDA);
    uint32_t count = npus.device_count + gpus.device_count;
    if (!count) {
        error_set(err, "no device's counters can be read here: %s; %s", npus.text, gpus.text);
        return NULL;
    }
    struct device_counters *counters = make(count, &(struct device_feed){machine, writer});
    for (uint32_t i = 0; i < counters->count; i++) {
        uint32_t place = i / FEEDS_PER_DEVICE;
        struct device_request request = {READ_FOR_MACHINE, {DEVICE_NPU, place}};
        if (place >= npus.device_count)
            request.device = (struct device){DEVICE_CUDA, place - npus.device_count};
        start_feed(&counters->feeds[i], request, i % FEEDS_PER_DEVICE == MORE, machine->begin_ns);
    }
    return &counters->observer;
}
