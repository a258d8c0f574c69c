#include "collector/devices/feed.h"

#include <stdio.h>
#include <sys/wait.h>

#include "collector/beat.h"
#include "collector/devices/vendor.h"

#define LOOK_INTERVAL_NS (50 * NS_PER_MS)
/* Beyond the interval. A library takes seconds to start on a machine with many devices. */
#define PATIENCE_NS (2 * NS_PER_SECOND)
#define START_PATIENCE_NS (20 * NS_PER_SECOND)

static void write_counter(struct device_feed *feed, int64_t now_ns, const char *name,
                          const char *unit, int64_t value)
{
    struct event event = {EVENT_COUNTER, .time_ns = now_ns, .step = NO_STEP,
                          .counter = {text_of(name), text_of(unit), value}};
    if (feed->watched)
        return watched_post(feed->watched, &event);
    char full[128];
    snprintf(full, sizeof full, "%s%c%s", name, HOST_DEVICE_MARK, device_label(feed->device).text);
    event.counter.name = text_of(full);
    trace_writer_add(feed->writer, &event);
}

static void write_value(struct device_feed *feed, int64_t now_ns, enum host_counter counter,
                        int64_t value)
{
    feed->written[counter] = value;
    write_counter(feed, now_ns, host_counter_name(counter),
                  measure_unit(host_counter_measure(counter)), value);
}

/* No verdict may rest on throttling that is no longer seen. */
static void withdraw_throttling(struct device_feed *feed, int64_t now_ns)
{
    if (feed->written[CARD_THROTTLED] > 0)
        write_value(feed, now_ns, CARD_THROTTLED, 0);
}

static bool is_always_moving(enum host_counter counter)
{
    return counter == CARD_BUSY || counter == CARD_CLOCK || counter == CARD_POWER ||
           counter == CARD_TEMPERATURE;
}

/* Gives what to store: the mean when a stride ends, and before that what is stored already. */
static int64_t smooth(struct device_feed *feed, enum host_counter counter, int64_t value,
                      bool ends_stride)
{
    struct held_sum *held = &feed->held[counter];
    held->sum = saturating_add(held->sum, MAX(value, 0));
    held->count += value >= 0;
    if (!ends_stride)
        return feed->written[counter];
    value = held->count ? held->sum / held->count : -1;
    *held = (struct held_sum){0};
    return value;
}

static void take_reading(struct device_feed *feed, const int64_t *values, int64_t now_ns)
{
    bool afresh = feed->generation != trace_writer_generation(feed->writer), has_any = false;
    feed->generation = trace_writer_generation(feed->writer);
    bool ends_stride = ++feed->readings_held >= feed->stride || !feed->has_read;
    for (int counter = FIRST_CARD_COUNTER; counter < HOST_COUNTER_COUNT; counter++) {
        int64_t value = MAX(values[counter], -1);
        has_any |= value >= 0;
        if (is_always_moving(counter))
            value = smooth(feed, counter, value, ends_stride);
        /* Those of model/device_counter.h hold their last value. */
        if (value < 0 && counter <= CARD_THROTTLED)
            continue;
        if (value != feed->written[counter] || (afresh && value >= 0))
            write_value(feed, now_ns, counter, value);
    }
    if (values[CARD_THROTTLED] < 0)
        withdraw_throttling(feed, now_ns);
    if (has_any && ends_stride)
        write_counter(feed, now_ns, feed->sources ? DEVICE_SYS_READING : DEVICE_READING, "ns",
                      feed->interval_ns * feed->readings_held);
    feed->readings_held = ends_stride ? 0 : feed->readings_held;
    feed->owner->has_device_counters |= has_any;
    feed->has_read = true;
    feed->silent_ns = 0;
}

static void hear(struct device_feed *feed, int64_t now_ns)
{
    for (struct device_message message; device_reader_hear(&feed->reader, &message);) {
        if (message.kind == MESSAGE_READING)
            take_reading(feed, message.values, now_ns);
        else
            process_note(feed->owner, "%s", message.text);
    }
}

void device_feed_start(struct device_feed *feed, const struct device_request *request,
                       int64_t now_ns)
{
    withdraw_throttling(feed, now_ns);
    *feed = (struct device_feed){feed->owner,
                                 feed->writer,
                                 feed->watched,
                                 true,
                                 .device = request->device,
                                 .sources = request->sources,
                                 .interval_ns = request->interval_ns,
                                 .looked_ns = now_ns};
    memset(feed->written, 0xff, sizeof feed->written);
    struct error err;
    if (device_reader_start(&feed->reader, request, &err) < 0)
        process_note(feed->owner, "The counters of %s are missing: %s.",
                     device_label(feed->device).text, err.message);
}

static void note_fault(struct device_feed *feed, int64_t now_ns, const char *fault,
                       const char *outcome)
{
    withdraw_throttling(feed, now_ns);
    process_note(feed->owner, "%s %s, so the %scounters of %s %s.",
                 vendor_of(feed->device.kind)->name, fault, feed->sources ? "--device-sys " : "",
                 device_label(feed->device).text, outcome);
}

int64_t device_feed_look(struct device_feed *feed, int64_t now_ns)
{
    if (!feed->reader.pid)
        return INT64_MAX;
    /* Time in which we were stopped too is not the library's. */
    feed->silent_ns += MIN(now_ns - feed->looked_ns, 4 * LOOK_INTERVAL_NS);
    feed->looked_ns = now_ns;
    hear(feed, now_ns);
    int status = feed->reader.status;
    if (!feed->reader.pid && status) {
        char fault[96];
        snprintf(fault, sizeof fault, "ended its reader (%s)",
                 WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited");
        note_fault(feed, now_ns, fault, "stop there");
    } else if (feed->silent_ns >
               (feed->has_read ? feed->interval_ns + PATIENCE_NS : START_PATIENCE_NS)) {
        note_fault(feed, now_ns, "did not answer for seconds", "are missing for that time");
    }
    /* On a common grid, so that the collector wakes once for all. */
    if (feed->interval_ns >= 10 * BEAT_NS)
        return beat_after(now_ns);
    int64_t step_ns = MIN(feed->interval_ns, LOOK_INTERVAL_NS);
    return (now_ns / step_ns + 1) * step_ns;
}

void device_feed_stop(struct device_feed *feed, int64_t now_ns)
{
    device_feed_look(feed, now_ns);
    if (feed->reader.pid && !feed->has_read && feed->silent_ns > PATIENCE_NS)
        note_fault(feed, now_ns, "gave no first reading in time", "are missing");
    device_reader_stop(&feed->reader);
    feed->is_started = false;
}
