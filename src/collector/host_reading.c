#include "collector/host_reading.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define READ_SIZE 16384
/* Virtual interfaces come and go without end on some hosts. */
#define MAX_COUNTERS 4096

char *host_reading_file(struct host_reading *reading, const char *format, ...)
{
    char path[PATH_MAX];
    STRING_COPY(path, reading->root);
    size_t root_size = strlen(path);
    va_list values;
    va_start(values, format);
    vsnprintf(path + root_size, sizeof path - root_size, format, values);
    va_end(values);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    struct buffer *file = &reading->file;
    ssize_t size;
    file->size = 0;
    while ((size = TEMP_FAILURE_RETRY(read(fd, buffer_room(file, READ_SIZE), READ_SIZE))) > 0)
        file->size += (size_t)size;
    /* Container runtimes hide a file by mounting /dev/null on it. */
    int failure = size < 0 ? errno : file->size ? 0 : ENODATA;
    close(fd);
    buffer_add(file, "", 1);
    errno = failure;
    return failure ? NULL : (char *)file->data;
}

void host_reading_refused(struct host_reading *reading, const char *what, const char *path)
{
    process_note(reading->owner, "Counters of %s are missing: cannot read %s (%s).", what, path,
                 strerror(errno));
}

void host_reading_set(struct host_reading *reading, enum host_counter counter, const char *device,
                      int64_t number, int64_t scale)
{
    int64_t value;
    if (number < 0 || __builtin_mul_overflow(number, scale, &value))
        return;
    char name[128];
    snprintf(name, sizeof name, "%s%c%s", host_counter_name(counter),
             device ? HOST_DEVICE_MARK : '\0', device ? device : "");
    uint32_t index = table_find(&reading->names, text_of(name));
    if (index == TABLE_MISSING && reading->names.count == MAX_COUNTERS) {
        process_note(reading->owner, "A machine has over %d counters; the rest are left out.",
                     MAX_COUNTERS);
        return;
    }
    if (index == TABLE_MISSING) {
        index = table_add(&reading->names, text_of(name));
        ARRAY_RESERVE(reading->values, reading->capacity, (size_t)index + 1);
        reading->values[index] = (struct host_value){counter, -1};
    }
    reading->values[index].changed |= reading->values[index].value != value;
    reading->values[index].value = value;
}

void host_reading_free(struct host_reading *reading)
{
    table_free(&reading->names);
    buffer_free(&reading->file);
    free(reading->values);
}
