/*
 * The counters of --host-sys. They are stored as the kernel gives them, so most are running totals.
 * A reading is the EVENT_COUNTERs that changed, and then one named HOST_READING.
 */
#pragma once

#include "model/process.h"

/* Its value is the time that was meant to lie between readings. */
#define HOST_READING "host_reading"
/* In an event's name, it parts the counter from its disk, interface or port. */
#define HOST_DEVICE_MARK ':'
#define HOST_COUNTER_SOURCES \
    (1U << HOST_CPU | 1U << HOST_MEMORY | 1U << HOST_DISK | 1U << HOST_NETWORK)

/* Runs hold the names, not these numbers. */
enum host_counter {
    PROCESS_CPU,
    PROCESS_CPU_USER,
    PROCESS_CPU_SYSTEM,
    PROCESS_THREADS,
    PROCESS_RESIDENT,
    PROCESS_SWAPPED,
    PROCESS_MINOR_FAULTS,
    PROCESS_MAJOR_FAULTS,
    PROCESS_DISK_READ,
    PROCESS_DISK_WRITTEN,
    PROCESS_CALLS_READ,
    PROCESS_CALLS_WRITTEN,
    MACHINE_CPUS,
    MACHINE_CPU_USER,
    MACHINE_CPU_SYSTEM,
    MACHINE_CPU_IDLE,
    MACHINE_CPU_IOWAIT,
    MACHINE_CPU_STEAL,
    MACHINE_RUNNABLE,
    MACHINE_SWITCHES,
    MACHINE_CPU_PRESSURE,
    MACHINE_MEMORY_TOTAL,
    MACHINE_MEMORY_USED,
    MACHINE_MEMORY_CACHED,
    MACHINE_MEMORY_DIRTY,
    MACHINE_SWAP_USED,
    MACHINE_MEMORY_PRESSURE,
    MACHINE_DISK_PRESSURE,
    DISK_READ,
    DISK_WRITTEN,
    DISK_READS,
    DISK_WRITES,
    DISK_BUSY,
    MACHINE_TCP_RETRANSMITS,
    NETWORK_SPEED,
    NETWORK_RECEIVED,
    NETWORK_SENT,
    NETWORK_ERRORS,
    NETWORK_DROPS,
    RDMA_SPEED,
    RDMA_RECEIVED,
    RDMA_SENT,
    RDMA_RECEIVE_ERRORS,
    RDMA_SEND_DISCARDS,
    RDMA_SEND_WAIT_TICKS,
    RDMA_LINK_DOWNS,
    RDMA_ECN_MARKS,
    RDMA_CNPS_SENT,
    RDMA_CNPS_HANDLED,
    RDMA_ACK_TIMEOUTS,
    RDMA_SEQUENCE_ERRORS,
    RDMA_RETRANSMITS,
    RDMA_OUT_OF_BUFFER,
    HOST_COUNTER_COUNT
};

enum measure {
    TOTAL_CPU_NS,
    TOTAL_NS, /* of the clock, so that its rate is a share */
    TOTAL_BYTES,
    TOTAL_COUNT,
    LEVEL_BYTES,
    LEVEL_NUMBER,
    LEVEL_SPEED,
    MEASURE_COUNT
};

const char *host_counter_name(enum host_counter counter);
enum measure host_counter_measure(enum host_counter counter);
/* Splits an event's name. False if it is no host counter. */
bool host_counter_parse(struct text name, enum host_counter *counter, struct text *device);

/* Of stored values: "ns", "bytes", "count" or "bytes/s". */
const char *measure_unit(enum measure measure);
/* Of a total's rate, or of a level: also "CPUs", "%" and "per second". */
const char *measure_shown_unit(enum measure measure);
/* In that unit. */
double measure_rate(enum measure measure, int64_t growth, int64_t elapsed_ns);

static inline bool measure_is_total(enum measure measure)
{
    return measure < LEVEL_BYTES;
}
