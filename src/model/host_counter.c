#include "model/host_counter.h"

static const struct {
    const char *name;
    enum measure measure;
} counters[HOST_COUNTER_COUNT] = {
    [PROCESS_CPU] = {"cpu", TOTAL_CPU_NS},
    [PROCESS_CPU_USER] = {"cpu_user", TOTAL_CPU_NS},
    [PROCESS_CPU_SYSTEM] = {"cpu_system", TOTAL_CPU_NS},
    [PROCESS_THREADS] = {"threads", LEVEL_NUMBER},
    [PROCESS_RESIDENT] = {"resident", LEVEL_BYTES},
    [PROCESS_SWAPPED] = {"swapped", LEVEL_BYTES},
    [PROCESS_MINOR_FAULTS] = {"minor_faults", TOTAL_COUNT},
    [PROCESS_MAJOR_FAULTS] = {"major_faults", TOTAL_COUNT},
    [PROCESS_DISK_READ] = {"storage_read", TOTAL_BYTES},
    [PROCESS_DISK_WRITTEN] = {"storage_written", TOTAL_BYTES},
    [PROCESS_CALLS_READ] = {"io_read", TOTAL_BYTES},
    [PROCESS_CALLS_WRITTEN] = {"io_written", TOTAL_BYTES},
    [MACHINE_CPUS] = {"cpus", LEVEL_NUMBER},
    [MACHINE_CPU_USER] = {"cpus_user", TOTAL_CPU_NS},
    [MACHINE_CPU_SYSTEM] = {"cpus_system", TOTAL_CPU_NS},
    [MACHINE_CPU_IDLE] = {"cpus_idle", TOTAL_CPU_NS},
    [MACHINE_CPU_IOWAIT] = {"cpus_iowait", TOTAL_CPU_NS},
    [MACHINE_CPU_STEAL] = {"cpus_steal", TOTAL_CPU_NS},
    [MACHINE_RUNNABLE] = {"runnable_threads", LEVEL_NUMBER},
    [MACHINE_SWITCHES] = {"context_switches", TOTAL_COUNT},
    [MACHINE_CPU_PRESSURE] = {"cpu_pressure", TOTAL_NS},
    [MACHINE_MEMORY_TOTAL] = {"memory_total", LEVEL_BYTES},
    [MACHINE_MEMORY_USED] = {"memory_used", LEVEL_BYTES},
    [MACHINE_MEMORY_CACHED] = {"memory_cached", LEVEL_BYTES},
    [MACHINE_MEMORY_DIRTY] = {"memory_dirty", LEVEL_BYTES},
    [MACHINE_SWAP_USED] = {"swap_used", LEVEL_BYTES},
    [MACHINE_MEMORY_PRESSURE] = {"memory_pressure", TOTAL_NS},
    [MACHINE_DISK_PRESSURE] = {"io_pressure", TOTAL_NS},
    [DISK_READ] = {"disk_read", TOTAL_BYTES},
    [DISK_WRITTEN] = {"disk_written", TOTAL_BYTES},
    [DISK_READS] = {"disk_reads", TOTAL_COUNT},
    [DISK_WRITES] = {"disk_writes", TOTAL_COUNT},
    [DISK_BUSY] = {"disk_busy", TOTAL_NS},
    [MACHINE_TCP_RETRANSMITS] = {"tcp_retransmits", TOTAL_COUNT},
    [NETWORK_SPEED] = {"network_speed", LEVEL_SPEED},
    [NETWORK_RECEIVED] = {"network_received", TOTAL_BYTES},
    [NETWORK_SENT] = {"network_sent", TOTAL_BYTES},
    [NETWORK_ERRORS] = {"network_errors", TOTAL_COUNT},
    [NETWORK_DROPS] = {"network_drops", TOTAL_COUNT},
    [RDMA_SPEED] = {"rdma_speed", LEVEL_SPEED},
    [RDMA_RECEIVED] = {"rdma_received", TOTAL_BYTES},
    [RDMA_SENT] = {"rdma_sent", TOTAL_BYTES},
    [RDMA_RECEIVE_ERRORS] = {"rdma_receive_errors", TOTAL_COUNT},
    [RDMA_SEND_DISCARDS] = {"rdma_send_discards", TOTAL_COUNT},
    [RDMA_SEND_WAIT_TICKS] = {"rdma_send_wait_ticks", TOTAL_COUNT},
    [RDMA_LINK_DOWNS] = {"rdma_link_downs", TOTAL_COUNT},
    [RDMA_ECN_MARKS] = {"rdma_ecn_marks", TOTAL_COUNT},
    [RDMA_CNPS_SENT] = {"rdma_cnps_sent", TOTAL_COUNT},
    [RDMA_CNPS_HANDLED] = {"rdma_cnps_handled", TOTAL_COUNT},
    [RDMA_ACK_TIMEOUTS] = {"rdma_ack_timeouts", TOTAL_COUNT},
    [RDMA_SEQUENCE_ERRORS] = {"rdma_sequence_errors", TOTAL_COUNT},
    [RDMA_RETRANSMITS] = {"rdma_retransmits", TOTAL_COUNT},
    [RDMA_OUT_OF_BUFFER] = {"rdma_out_of_buffer", TOTAL_COUNT},
};

static const struct {
    const char *unit, *shown_unit;
    double per_ns; /* what a growth of 1 in a nanosecond shows as */
} measures[MEASURE_COUNT] = {
    [TOTAL_CPU_NS] = {"ns", "CPUs", 1},        [TOTAL_NS] = {"ns", "%", 100},
    [TOTAL_BYTES] = {"bytes", "bytes/s", 1e9}, [TOTAL_COUNT] = {"count", "per second", 1e9},
    [LEVEL_BYTES] = {"bytes", "bytes"},        [LEVEL_NUMBER] = {"count", "count"},
    [LEVEL_SPEED] = {"bytes/s", "bytes/s"},
};

const char *host_counter_name(enum host_counter counter)
{
    return counters[counter].name;
}

enum measure host_counter_measure(enum host_counter counter)
{
    return counters[counter].measure;
}

bool host_counter_parse(struct text name, enum host_counter *counter, struct text *device)
{
    const char *mark = name.size ? memchr(name.data, HOST_DEVICE_MARK, name.size) : NULL;
    struct text head = {name.data, mark ? (size_t)(mark - name.data) : name.size};
    *device = mark ? (struct text){mark + 1, name.size - head.size - 1} : text_of("");
    for (*counter = 0; *counter < HOST_COUNTER_COUNT; ++*counter)
        if (text_equal(head, text_of(counters[*counter].name)))
            return true;
    return false;
}

const char *measure_unit(enum measure measure)
{
    return measures[measure].unit;
}

const char *measure_shown_unit(enum measure measure)
{
    return measures[measure].shown_unit;
}

double measure_rate(enum measure measure, int64_t growth, int64_t elapsed_ns)
{
    return elapsed_ns > 0 ? measures[measure].per_ns * (double)growth / (double)elapsed_ns : 0;
}
