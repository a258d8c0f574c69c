#include "collector/host_machine.h"

#include <errno.h>
#include <stdlib.h>

#include "base/procfs.h"
#include "collector/host_rdma.h"

/* In /proc/diskstats, whatever the device's own size. */
#define SECTOR_BYTES 512
#define BYTES_PER_MEGABIT 125000

static char *read_needed(struct host_reading *reading, const char *what, const char *path)
{
    char *lines = host_reading_file(reading, "%s", path);
    if (!lines)
        host_reading_refused(reading, what, path);
    return lines;
}

/* False unless there are that many. Each is capped, so that a few can be added up. */
static bool scan_numbers(const char *at, int64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char *end;
        uint64_t number = strtoull(at, &end, 10);
        if (end == at)
            return false;
        numbers[i] = (int64_t)MIN(number, INT64_MAX / 4);
        at = end;
    }
    return true;
}

/* Many kernels are built or booted without these files. */
static void read_pressure(struct host_reading *reading, enum host_counter counter, const char *path)
{
    const char *lines = host_reading_file(reading, "%s", path);
    const char *total = lines ? strstr(lines, "total=") : NULL;
    if (total)
        host_reading_set(reading, counter, NULL, procfs_number_in(total, "total="), NS_PER_US);
    else if (!lines && errno != ENOENT && errno != EOPNOTSUPP)
        host_reading_refused(reading, "pressure", "/proc/pressure");
}

static void read_cpus(struct host_reading *reading)
{
    enum { USER, NICE, SYSTEM, IDLE, IOWAIT, IRQ, SOFTIRQ, STEAL, FIELD_COUNT };
    const char *lines = read_needed(reading, "the machine's CPUs", "/proc/stat");
    int64_t ticks[FIELD_COUNT], tick_ns = procfs_tick_ns(), cpus = 0;
    if (!lines || strncmp(lines, "cpu ", 4) != 0 || !scan_numbers(lines + 4, ticks, FIELD_COUNT))
        return;
    for (const char *at = lines; (at = strstr(at, "\ncpu")); at++)
        cpus++;
    host_reading_set(reading, MACHINE_CPUS, NULL, cpus, 1);
    host_reading_set(reading, MACHINE_CPU_USER, NULL, ticks[USER] + ticks[NICE], tick_ns);
    host_reading_set(reading, MACHINE_CPU_SYSTEM, NULL, ticks[SYSTEM] + ticks[IRQ] + ticks[SOFTIRQ],
                     tick_ns);
    host_reading_set(reading, MACHINE_CPU_IDLE, NULL, ticks[IDLE], tick_ns);
    host_reading_set(reading, MACHINE_CPU_IOWAIT, NULL, ticks[IOWAIT], tick_ns);
    host_reading_set(reading, MACHINE_CPU_STEAL, NULL, ticks[STEAL], tick_ns);
    /* Less the thread that is reading this. */
    host_reading_set(reading, MACHINE_RUNNABLE, NULL, procfs_number_in(lines, "procs_running") - 1,
                     1);
    host_reading_set(reading, MACHINE_SWITCHES, NULL, procfs_number_in(lines, "ctxt"), 1);
}

static int64_t difference(const char *lines, const char *whole_key, const char *part_key)
{
    int64_t whole = procfs_number_in(lines, whole_key), part = procfs_number_in(lines, part_key);
    return whole < 0 || part < 0 ? -1 : whole - part;
}

static void read_memory(struct host_reading *reading)
{
    const char *lines = read_needed(reading, "the machine's memory", "/proc/meminfo");
    if (!lines)
        return;
    host_reading_set(reading, MACHINE_MEMORY_TOTAL, NULL, procfs_number_in(lines, "MemTotal:"),
                     1024);
    host_reading_set(reading, MACHINE_MEMORY_USED, NULL,
                     difference(lines, "MemTotal:", "MemAvailable:"), 1024);
    host_reading_set(reading, MACHINE_MEMORY_CACHED, NULL, procfs_number_in(lines, "Cached:"),
                     1024);
    host_reading_set(reading, MACHINE_MEMORY_DIRTY, NULL, procfs_number_in(lines, "Dirty:"), 1024);
    host_reading_set(reading, MACHINE_SWAP_USED, NULL, difference(lines, "SwapTotal:", "SwapFree:"),
                     1024);
}

/* As sda1 to sda, and nvme0n1p1 to nvme0n1. A disk's line comes before its partitions'. */
static bool is_partition_of(const char *name, const char *disk)
{
    size_t size = strlen(disk);
    if (!size || strncmp(name, disk, size) != 0)
        return false;
    const char *number = name + size;
    if (disk[size - 1] >= '0' && disk[size - 1] <= '9' && *number++ != 'p')
        return false;
    return *number && !number[strspn(number, "0123456789")];
}

static void read_disks(struct host_reading *reading)
{
    enum { READS, SECTORS_READ = 2, WRITES = 4, SECTORS_WRITTEN = 6, BUSY_MS = 9, FIELD_COUNT };
    char *lines = read_needed(reading, "disks", "/proc/diskstats");
    const char *disk = "";
    for (char *line; (line = strsep(&lines, "\n"));) {
        line += strspn(line, " 0123456789");
        const char *name = strsep(&line, " ");
        int64_t fields[FIELD_COUNT];
        if (!line || !scan_numbers(line, fields, FIELD_COUNT) || is_partition_of(name, disk))
            continue;
        disk = name;
        host_reading_set(reading, DISK_READ, disk, fields[SECTORS_READ], SECTOR_BYTES);
        host_reading_set(reading, DISK_WRITTEN, disk, fields[SECTORS_WRITTEN], SECTOR_BYTES);
        host_reading_set(reading, DISK_READS, disk, fields[READS], 1);
        host_reading_set(reading, DISK_WRITES, disk, fields[WRITES], 1);
        host_reading_set(reading, DISK_BUSY, disk, fields[BUSY_MS], NS_PER_MS);
    }
}

static void read_interfaces(struct host_reading *reading)
{
    enum { BYTES, ERRORS = 2, DROPS, SENT = 8, FIELD_COUNT = 16 };
    const char *file = read_needed(reading, "network interfaces", "/proc/net/dev");
    if (!file)
        return;
    char *copy = xstrdup(file), *lines = copy;
    for (char *line; (line = strsep(&lines, "\n"));) {
        line += strspn(line, " ");
        const char *name = strsep(&line, ":");
        int64_t fields[FIELD_COUNT];
        if (!line || !scan_numbers(line, fields, FIELD_COUNT))
            continue;
        size_t known = reading->names.count;
        host_reading_set(reading, NETWORK_RECEIVED, name, fields[BYTES], 1);
        host_reading_set(reading, NETWORK_SENT, name, fields[SENT + BYTES], 1);
        host_reading_set(reading, NETWORK_ERRORS, name, fields[ERRORS] + fields[SENT + ERRORS], 1);
        host_reading_set(reading, NETWORK_DROPS, name, fields[DROPS] + fields[SENT + DROPS], 1);
        /* Only once, as the kernel takes a global lock and asks the driver. */
        const char *speed = reading->names.count > known
                                ? host_reading_file(reading, "/sys/class/net/%s/speed", name)
                                : NULL;
        if (speed)
            host_reading_set(reading, NETWORK_SPEED, name, procfs_number_in(speed, ""),
                             BYTES_PER_MEGABIT);
    }
    free(copy);
}

/* A line of names is followed by a line of numbers. */
static void read_retransmits(struct host_reading *reading)
{
    const char *lines = read_needed(reading, "TCP", "/proc/net/snmp");
    const char *name = lines ? strstr(lines, "\nTcp: ") : NULL;
    const char *number = name ? strstr(name + 1, "\nTcp: ") : NULL;
    while (name && number && strncmp(name, " RetransSegs ", strlen(" RetransSegs ")) != 0) {
        name = strchr(name + 1, ' ');
        number = strchr(number + 1, ' ');
    }
    if (name && number)
        host_reading_set(reading, MACHINE_TCP_RETRANSMITS, NULL, procfs_number_in(number, ""), 1);
}

void host_machine_read(struct host_reading *reading)
{
    if (host_reading_wants(reading, HOST_CPU)) {
        read_cpus(reading);
        read_pressure(reading, MACHINE_CPU_PRESSURE, "/proc/pressure/cpu");
    }
    if (host_reading_wants(reading, HOST_MEMORY)) {
        read_memory(reading);
        read_pressure(reading, MACHINE_MEMORY_PRESSURE, "/proc/pressure/memory");
    }
    if (host_reading_wants(reading, HOST_DISK)) {
        read_disks(reading);
        read_pressure(reading, MACHINE_DISK_PRESSURE, "/proc/pressure/io");
    }
    if (host_reading_wants(reading, HOST_NETWORK)) {
        read_interfaces(reading);
        read_retransmits(reading);
        host_rdma_read(reading);
    }
}
