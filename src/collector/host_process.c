#include "collector/host_process.h"

#include <errno.h>
#include <inttypes.h>
#include <time.h>

#include "base/procfs.h"

static void read_cpu(struct host_reading *reading, const struct procfs_status *status)
{
    clockid_t clock;
    struct timespec used;
    /* Finer than the hundredths of a second in /proc. */
    if (clock_getcpuclockid((pid_t)reading->owner->id.pid, &clock) == 0 &&
        clock_gettime(clock, &used) == 0)
        host_reading_set(reading, PROCESS_CPU, NULL, used.tv_sec * NS_PER_SECOND + used.tv_nsec, 1);
    host_reading_set(reading, PROCESS_CPU_USER, NULL, status->user_ticks, procfs_tick_ns());
    host_reading_set(reading, PROCESS_CPU_SYSTEM, NULL, status->system_ticks, procfs_tick_ns());
    host_reading_set(reading, PROCESS_THREADS, NULL, status->threads, 1);
}

/* The files of a process that is giving up its memory pass to root, which is worth no note. */
static const char *read_entry(struct host_reading *reading, const char *entry, const char *what,
                              const char *shown_path)
{
    int64_t pid = reading->owner->id.pid;
    const char *lines = host_reading_file(reading, "/proc/%" PRId64 "/%s", pid, entry);
    int failure = errno;
    struct procfs_status status;
    if (!lines && procfs_status(pid, &status) && status.mapped_bytes) {
        errno = failure;
        host_reading_refused(reading, what, shown_path);
    }
    return lines ? lines : "";
}

static void read_memory(struct host_reading *reading, const struct procfs_status *status)
{
    const char *lines = read_entry(reading, "status", "a process's memory", "/proc/PID/status");
    host_reading_set(reading, PROCESS_RESIDENT, NULL, procfs_number_in(lines, "VmRSS:"), 1024);
    host_reading_set(reading, PROCESS_SWAPPED, NULL, procfs_number_in(lines, "VmSwap:"), 1024);
    host_reading_set(reading, PROCESS_MINOR_FAULTS, NULL, status->minor_faults, 1);
    host_reading_set(reading, PROCESS_MAJOR_FAULTS, NULL, status->major_faults, 1);
}

static void read_io(struct host_reading *reading)
{
    const char *lines = read_entry(reading, "io", "a process's I/O", "/proc/PID/io");
    host_reading_set(reading, PROCESS_DISK_READ, NULL, procfs_number_in(lines, "read_bytes:"), 1);
    host_reading_set(reading, PROCESS_DISK_WRITTEN, NULL, procfs_number_in(lines, "write_bytes:"),
                     1);
    host_reading_set(reading, PROCESS_CALLS_READ, NULL, procfs_number_in(lines, "rchar:"), 1);
    host_reading_set(reading, PROCESS_CALLS_WRITTEN, NULL, procfs_number_in(lines, "wchar:"), 1);
}

bool host_process_read(struct host_reading *reading)
{
    struct process_id id = reading->owner->id;
    struct procfs_status status;
    if (!procfs_status(id.pid, &status) || status.started != id.started)
        return false;
    if (host_reading_wants(reading, HOST_CPU))
        read_cpu(reading, &status);
    if (host_reading_wants(reading, HOST_MEMORY))
        read_memory(reading, &status);
    if (host_reading_wants(reading, HOST_DISK))
        read_io(reading);
    return true;
}
