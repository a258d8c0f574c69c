/* The latest values of one process's or machine's counters, and the files that they come from. */
#pragma once

#include "base/table.h"
#include "model/host_counter.h"

/* Zeroed but for `owner` and `root` is empty. */
struct host_reading {
    struct process *owner; /* says what to read, and takes the notes */
    const char *root;      /* what /proc and /sys lie under: "" but in tests */
    struct table names;
    struct host_value {
        enum host_counter counter;
        int64_t value;
        bool changed;
    } * values;
    size_t capacity;
    struct buffer file;
};

static inline bool host_reading_wants(const struct host_reading *reading, enum host_source source)
{
    return reading->owner->facts.host.sources >> source & 1;
}

/* The whole file, valid until the next call. NULL with errno set. */
char *host_reading_file(struct host_reading *reading, const char *format, ...) PRINTF_LIKE(2, 3);
/* Notes that `what` is missing, with errno as the reason. */
void host_reading_refused(struct host_reading *reading, const char *what, const char *path);
/* Stores `number` times `scale`, unless it is negative. `device` is NULL for none. */
void host_reading_set(struct host_reading *reading, enum host_counter counter, const char *device,
                      int64_t number, int64_t scale);
void host_reading_free(struct host_reading *reading);
