/*
 * The counters of hosts and devices. They are stored as they are given, so many are running totals.
 * A reading is the EVENT_COUNTERs that changed, and then one named as below. -1 is unknown.
 */
#pragma once

#include "model/process.h"

/* The value of each is the time that was meant to lie between readings. */
#define HOST_READING "host_reading"
#define DEVICE_READING "device_reading"
#define DEVICE_SYS_READING "device_sys_reading"
/* In an event's name, it parts the counter from its disk, interface, port or accelerator. */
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
    /* Of an accelerator, always on. */
    CARD_MEMORY_LIMIT,
    CARD_MEMORY_AVAILABLE,
    CARD_BUSY,
    CARD_CLOCK,
    CARD_THROTTLED,
    CARD_THROTTLED_BY_POWER,
    CARD_THROTTLED_BY_HEAT,
    CARD_POWER,
    CARD_TEMPERATURE,
    /* On request. Those that one call gives are in its order. */
    CARD_AI_CORE,
    CARD_VECTOR_CORE,
    CARD_AI_CPU,
    CARD_CONTROL_CPU,
    CARD_SM_BUSY,
    CARD_SM_OCCUPANCY,
    CARD_TENSOR_BUSY,
    CARD_CLOCK_MAX,
    CARD_POWER_LIMIT,
    CARD_HEALTH,
    CARD_MEMORY_CLOCK,
    CARD_MEMORY_BUSY,
    CARD_MEMORY_BANDWIDTH,
    CARD_MEMORY_TEMPERATURE,
    CARD_LLC_WRITE_HITS,
    CARD_LLC_READ_HITS,
    CARD_LLC_THROUGHPUT,
    CARD_PCIE_SENT,
    CARD_PCIE_RECEIVED,
    CARD_PCIE_SENT_POSTED,
    CARD_PCIE_SENT_NON_POSTED,
    CARD_PCIE_SENT_COMPLETIONS,
    CARD_PCIE_LATENCY,
    CARD_PCIE_RECEIVED_POSTED,
    CARD_PCIE_RECEIVED_NON_POSTED,
    CARD_PCIE_RECEIVED_COMPLETIONS,
    CARD_NVLINK_SENT,
    CARD_NVLINK_RECEIVED,
    CARD_HCCS_SENT,
    CARD_HCCS_RECEIVED,
    CARD_ROCE_SENT,
    CARD_ROCE_RECEIVED,
    CARD_VIDEO_DECODER,
    CARD_VIDEO_ENCODER,
    CARD_JPEG_DECODER,
    CARD_DVPP_VDEC,
    CARD_DVPP_VPC,
    CARD_DVPP_VENC,
    CARD_DVPP_JPEGE,
    CARD_DVPP_JPEGD,
    HOST_COUNTER_COUNT
};
#define FIRST_CARD_COUNTER CARD_MEMORY_LIMIT
#define FIRST_CARD_COUNTER_ON_REQUEST CARD_AI_CORE

enum measure {
    TOTAL_CPU_NS,
    TOTAL_NS, /* of the clock, so that its rate is a share */
    TOTAL_BYTES,
    TOTAL_COUNT,
    LEVEL_BYTES,
    LEVEL_NUMBER,
    LEVEL_SPEED,
    LEVEL_PERCENT,
    LEVEL_FLAG, /* shown as the share of readings in which it is set */
    LEVEL_MHZ,
    LEVEL_MILLIWATTS,
    LEVEL_CELSIUS,
    LEVEL_NS,
    /* As vendors name them, who do not say whether their kilo is 1,000 or 1,024. */
    LEVEL_KB_PER_S,
    LEVEL_MB_PER_S,
    LEVEL_MB_PER_MS,
    LEVEL_MILLI_GB_PER_S,
    LEVEL_UNITLESS,
    MEASURE_COUNT
};

const char *host_counter_name(enum host_counter counter);
enum measure host_counter_measure(enum host_counter counter);
/* The name that ends the readings in which it is taken. */
const char *host_counter_reading(enum host_counter counter);
/* Splits an event's name. False if it is no host counter. */
bool host_counter_parse(struct text name, enum host_counter *counter, struct text *device);

/* Of stored values, such as "ns", "bytes" or "mW". */
const char *measure_unit(enum measure measure);
/* Of a total's rate, or of a level: also "CPUs", "%" and "per second". */
const char *measure_shown_unit(enum measure measure);
/* In that unit. */
double measure_rate(enum measure measure, int64_t growth, int64_t elapsed_ns);
double measure_level(enum measure measure, int64_t value);

static inline bool process_has_counters(const struct process *process)
{
    return process->role != ROLE_LAUNCHER &&
           (process->facts.host.sources & HOST_COUNTER_SOURCES || process->has_device_counters);
}

static inline bool measure_is_total(enum measure measure)
{
    return measure < LEVEL_BYTES;
}
