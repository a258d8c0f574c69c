#include "model/host_counter.h"

#include "model/device_counter.h"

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
    [CARD_MEMORY_LIMIT] = {DEVICE_MEMORY_LIMIT_NAME, LEVEL_BYTES},
    [CARD_MEMORY_AVAILABLE] = {DEVICE_MEMORY_AVAILABLE_NAME, LEVEL_BYTES},
    [CARD_BUSY] = {DEVICE_BUSY_NAME, LEVEL_PERCENT},
    [CARD_CLOCK] = {DEVICE_CLOCK_NAME, LEVEL_MHZ},
    [CARD_THROTTLED] = {DEVICE_THROTTLED_NAME, LEVEL_FLAG},
    [CARD_THROTTLED_BY_POWER] = {"device_throttled_by_power", LEVEL_FLAG},
    [CARD_THROTTLED_BY_HEAT] = {"device_throttled_by_heat", LEVEL_FLAG},
    [CARD_POWER] = {"device_power", LEVEL_MILLIWATTS},
    [CARD_TEMPERATURE] = {"device_temperature", LEVEL_CELSIUS},
    [CARD_AI_CORE] = {"device_ai_core", LEVEL_PERCENT},
    [CARD_VECTOR_CORE] = {"device_vector_core", LEVEL_PERCENT},
    [CARD_AI_CPU] = {"device_ai_cpu", LEVEL_PERCENT},
    [CARD_CONTROL_CPU] = {"device_control_cpu", LEVEL_PERCENT},
    [CARD_SM_BUSY] = {"device_sm_busy", LEVEL_PERCENT},
    [CARD_SM_OCCUPANCY] = {"device_sm_occupancy", LEVEL_PERCENT},
    [CARD_TENSOR_BUSY] = {"device_tensor_busy", LEVEL_PERCENT},
    [CARD_CLOCK_MAX] = {"device_clock_max", LEVEL_MHZ},
    [CARD_POWER_LIMIT] = {"device_power_limit", LEVEL_MILLIWATTS},
    [CARD_HEALTH] = {"device_health", LEVEL_UNITLESS},
    [CARD_MEMORY_CLOCK] = {"device_memory_clock", LEVEL_MHZ},
    [CARD_MEMORY_BUSY] = {"device_memory_busy", LEVEL_PERCENT},
    [CARD_MEMORY_BANDWIDTH] = {"device_memory_bandwidth", LEVEL_PERCENT},
    [CARD_MEMORY_TEMPERATURE] = {"device_memory_temperature", LEVEL_CELSIUS},
    [CARD_LLC_WRITE_HITS] = {"device_llc_write_hits", LEVEL_PERCENT},
    [CARD_LLC_READ_HITS] = {"device_llc_read_hits", LEVEL_PERCENT},
    [CARD_LLC_THROUGHPUT] = {"device_llc_throughput", LEVEL_KB_PER_S},
    [CARD_PCIE_SENT] = {"device_pcie_sent", LEVEL_KB_PER_S},
    [CARD_PCIE_RECEIVED] = {"device_pcie_received", LEVEL_KB_PER_S},
    [CARD_PCIE_SENT_POSTED] = {"device_pcie_sent_posted", LEVEL_MB_PER_MS},
    [CARD_PCIE_SENT_NON_POSTED] = {"device_pcie_sent_non_posted", LEVEL_MB_PER_MS},
    [CARD_PCIE_SENT_COMPLETIONS] = {"device_pcie_sent_completions", LEVEL_MB_PER_MS},
    [CARD_PCIE_LATENCY] = {"device_pcie_latency", LEVEL_NS},
    [CARD_PCIE_RECEIVED_POSTED] = {"device_pcie_received_posted", LEVEL_MB_PER_MS},
    [CARD_PCIE_RECEIVED_NON_POSTED] = {"device_pcie_received_non_posted", LEVEL_MB_PER_MS},
    [CARD_PCIE_RECEIVED_COMPLETIONS] = {"device_pcie_received_completions", LEVEL_MB_PER_MS},
    [CARD_NVLINK_SENT] = {"device_nvlink_sent", TOTAL_BYTES},
    [CARD_NVLINK_RECEIVED] = {"device_nvlink_received", TOTAL_BYTES},
    [CARD_HCCS_SENT] = {"device_hccs_sent", LEVEL_MILLI_GB_PER_S},
    [CARD_HCCS_RECEIVED] = {"device_hccs_received", LEVEL_MILLI_GB_PER_S},
    [CARD_ROCE_SENT] = {"device_roce_sent", LEVEL_MB_PER_S},
    [CARD_ROCE_RECEIVED] = {"device_roce_received", LEVEL_MB_PER_S},
    [CARD_VIDEO_DECODER] = {"device_video_decoder", LEVEL_PERCENT},
    [CARD_VIDEO_ENCODER] = {"device_video_encoder", LEVEL_PERCENT},
    [CARD_JPEG_DECODER] = {"device_jpeg_decoder", LEVEL_PERCENT},
    [CARD_DVPP_VDEC] = {"device_dvpp_vdec", LEVEL_UNITLESS},
    [CARD_DVPP_VPC] = {"device_dvpp_vpc", LEVEL_UNITLESS},
    [CARD_DVPP_VENC] = {"device_dvpp_venc", LEVEL_UNITLESS},
    [CARD_DVPP_JPEGE] = {"device_dvpp_jpege", LEVEL_UNITLESS},
    [CARD_DVPP_JPEGD] = {"device_dvpp_jpegd", LEVEL_UNITLESS},
};

static const struct {
    const char *unit, *shown_unit;
    double scale; /* what a level of 1, or a growth of 1 in a nanosecond, shows as */
} measures[MEASURE_COUNT] = {
    [TOTAL_CPU_NS] = {"ns", "CPUs", 1},
    [TOTAL_NS] = {"ns", "%", 100},
    [TOTAL_BYTES] = {"bytes", "bytes/s", 1e9},
    [TOTAL_COUNT] = {"count", "per second", 1e9},
    [LEVEL_BYTES] = {"bytes", "bytes", 1},
    [LEVEL_NUMBER] = {"count", "count", 1},
    [LEVEL_SPEED] = {"bytes/s", "bytes/s", 1},
    [LEVEL_PERCENT] = {"%", "%", 1},
    [LEVEL_FLAG] = {"flag", "%", 100},
    [LEVEL_MHZ] = {"MHz", "MHz", 1},
    [LEVEL_MILLIWATTS] = {"mW", "W", 1e-3},
    [LEVEL_CELSIUS] = {"Celsius", "Celsius", 1},
    [LEVEL_NS] = {"ns", "ns", 1},
    [LEVEL_KB_PER_S] = {"KB/s", "KB/s", 1},
    [LEVEL_MB_PER_S] = {"MB/s", "MB/s", 1},
    [LEVEL_MB_PER_MS] = {"MB/ms", "MB/ms", 1},
    [LEVEL_MILLI_GB_PER_S] = {"0.001 GB/s", "GB/s", 1e-3},
    [LEVEL_UNITLESS] = {"", "", 1},
};

const char *host_counter_name(enum host_counter counter)
{
    return counters[counter].name;
}

enum measure host_counter_measure(enum host_counter counter)
{
    return counters[counter].measure;
}

const char *host_counter_reading(enum host_counter counter)
{
    return counter < FIRST_CARD_COUNTER              ? HOST_READING
           : counter < FIRST_CARD_COUNTER_ON_REQUEST ? DEVICE_READING
                                                     : DEVICE_SYS_READING;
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
    return elapsed_ns > 0 ? measures[measure].scale * (double)growth / (double)elapsed_ns : 0;
}

double measure_level(enum measure measure, int64_t value)
{
    return measures[measure].scale * (double)value;
}
