#include "collector/devices/vendor.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/clock.h"

#define SLOW_READINGS_NEEDED 5

void *vendor_load(const char *const *names, struct error *err)
{
    for (const char *const *name = names; *name; name++) {
        void *library = dlopen(*name, RTLD_LAZY | RTLD_LOCAL);
        if (library)
            return library;
        if (name == names)
            error_set(err, "%s", dlerror());
    }
    return NULL;
}

/* Libraries mark what they do not know with values such as 0x7fff and 0xffffffff. */
static bool is_possible(enum measure measure, int64_t value)
{
    return value >= 0 && (measure != LEVEL_PERCENT || value <= 100) &&
           (measure != LEVEL_CELSIUS || value <= 250) &&
           (value != UINT32_MAX || measure == TOTAL_BYTES || measure == LEVEL_BYTES);
}

void vendor_put(struct device_poll *poll, enum host_counter counter, const char *refusal,
                int64_t value)
{
    if (!refusal && !is_possible(host_counter_measure(counter), value))
        refusal = "an impossible value";
    poll->refusals[counter] = refusal;
    poll->reading.values[counter] = refusal ? -1 : value;
}

void vendor_put_throttling(struct device_poll *poll, const char *refusal, bool by_power,
                           bool by_heat, bool by_either)
{
    vendor_put(poll, CARD_THROTTLED, refusal, by_power || by_heat || by_either);
    if (refusal)
        return;
    vendor_put(poll, CARD_THROTTLED_BY_POWER, NULL, by_power);
    vendor_put(poll, CARD_THROTTLED_BY_HEAT, NULL, by_heat);
}

static void tell(const struct device_poll *poll, const struct device_message *message)
{
    if (TEMP_FAILURE_RETRY(send(poll->socket, message, sizeof *message, MSG_NOSIGNAL)) < 0)
        _exit(0);
}

void vendor_note(struct device_poll *poll, const char *format, ...)
{
    struct device_message note = {MESSAGE_NOTE};
    va_list values;
    va_start(values, format);
    vsnprintf(note.text, sizeof note.text, format, values);
    va_end(values);
    tell(poll, &note);
}

/* One note for each reason, and each counter in one note only. */
static void note_refusals(struct device_poll *poll, bool is_first, bool noted[HOST_COUNTER_COUNT])
{
    for (int first = 0; first < HOST_COUNTER_COUNT; first++) {
        const char *reason = poll->refusals[first];
        if (!reason || noted[first])
            continue;
        struct buffer names = {0};
        for (int counter = first; counter < HOST_COUNTER_COUNT; counter++) {
            if (noted[counter] || !poll->refusals[counter] ||
                strcmp(poll->refusals[counter], reason) != 0)
                continue;
            noted[counter] = true;
            buffer_printf(&names, "%s%s", names.size ? ", " : "", host_counter_name(counter));
        }
        vendor_note(poll, "%s %s (%s): %s.", device_label(poll->request->device).text,
                    is_first ? "gives no such counters" : "later failed to give counters", reason,
                    buffer_string(&names));
        buffer_free(&names);
    }
}

static void take_reading(const struct vendor *vendor, struct device_poll *poll)
{
    poll->reading.kind = MESSAGE_READING;
    memset(poll->reading.values, 0xff, sizeof poll->reading.values);
    memset(poll->refusals, 0, sizeof poll->refusals);
    if (!poll->request->sources)
        vendor->read_basics(poll);
    for (int source = 0; source < DEVICE_SOURCE_COUNT; source++)
        if (poll->request->sources >> source & 1)
            vendor->read[source](poll);
    tell(poll, &poll->reading);
}

static _Noreturn void keep_reading(const struct vendor *vendor, struct device_poll *poll)
{
    bool noted[HOST_COUNTER_COUNT] = {0};
    int64_t interval_ns = poll->request->interval_ns, slow_count = 0;
    for (bool is_first = true;; is_first = false) {
        int64_t begin_ns = clock_ns(CLOCK_MONOTONIC);
        take_reading(vendor, poll);
        note_refusals(poll, is_first, noted);
        int64_t cost_ns = clock_ns(CLOCK_MONOTONIC) - begin_ns;
        slow_count = cost_ns > interval_ns ? slow_count + 1 : 0;
        if (slow_count == SLOW_READINGS_NEEDED)
            vendor_note(poll, "Some device counters take long to read, so they were read less "
                              "often than asked.");
        /* The job needs the driver too. */
        int64_t pause_ns = MAX(interval_ns - cost_ns, cost_ns / 4);
        nanosleep(&(struct timespec){pause_ns / NS_PER_SECOND, pause_ns % NS_PER_SECOND}, NULL);
    }
}

int vendor_serve(int socket)
{
    struct device_request request;
    if (recv(socket, &request, sizeof request, MSG_DONTWAIT) != sizeof request)
        return -1;
    const struct vendor *vendor = vendor_of(request.device.kind);
    struct device_poll poll = {&request, socket, {MESSAGE_LIST}};
    struct error err;
    int count = vendor->open(&poll, &err);
    if (count == 0)
        error_set(&err, "%s lists no device", vendor->name);
    if (request.task == READ_LIST) {
        poll.reading.device_count = (uint32_t)MAX(count, 0);
        if (count <= 0)
            STRING_COPY(poll.reading.text, err.message);
        tell(&poll, &poll.reading);
        return 0;
    }
    if (count > 0 && vendor->choose(&poll, &err) == 0)
        keep_reading(vendor, &poll);
    /* Without the library no device has any, and equal notes of ranks are shown as one. */
    vendor_note(&poll, "The counters of %s are missing: %s.",
                count > 0 ? device_label(request.device).text : "the devices", err.message);
    return 0;
}
