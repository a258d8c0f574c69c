/* NVIDIA's counters, through NVML. */
#include <dlfcn.h>
#include <math.h>

#include "base/clock.h"
#include "collector/devices/choice.h"
#include "collector/devices/jetson.h"
#include "collector/devices/nvml_abi.h"
#include "collector/devices/vendor.h"

/* Up to seven MIG instances each. */
#define MAX_CANDIDATES (7 * MAX_DEVICES)
#define MAX_PROCESSES 1024
/* GPM wants its samples over 100 ms apart. */
#define GPM_WINDOW_NS (110 * NS_PER_MS)

static void *library;
static struct candidate candidates[MAX_CANDIDATES];
static struct handles {
    void *own, *board; /* they differ for a MIG instance */
} handles[MAX_CANDIDATES], chosen;
static int candidate_count;

/* Older drivers lack functions, so each is looked up as it is called. */
#define CALL(name, types, ...)                                    \
    ({                                                            \
        typeof(int types) *function_ = dlsym(library, name);      \
        function_ ? function_(__VA_ARGS__) : (int)ML_NO_FUNCTION; \
    })

static const char *refusal_of(int result)
{
    if (!result)
        return NULL;
    if (result == ML_NOT_SUPPORTED || result == ML_NO_FUNCTION)
        return "not supported";
    if (result == ML_NO_PERMISSION)
        return "not permitted";
    const char *(*describe)(int) = dlsym(library, "nvmlErrorString");
    return (describe ? describe(result) : NULL) ?: "an unknown error";
}

static void add_candidate(void *own, void *board)
{
    if (candidate_count == MAX_CANDIDATES)
        return;
    struct candidate *candidate = &candidates[candidate_count];
    struct ml_pci pci = {0};
    CALL("nvmlDeviceGetUUID", (void *, char *, unsigned), own, candidate->uuid,
         sizeof candidate->uuid);
    CALL("nvmlDeviceGetName", (void *, char *, unsigned), board, candidate->model,
         sizeof candidate->model);
    CALL("nvmlDeviceGetPciInfo_v3", (void *, struct ml_pci *), board, &pci);
    candidate->bus_address = (uint64_t)pci.domain << 32 | pci.bus << 8 | pci.device;
    candidate->is_instance = own != board;
    handles[candidate_count++] = (struct handles){own, board};
}

static void add_board(void *board, bool with_instances)
{
    unsigned mode = 0, pending, most = 0;
    CALL("nvmlDeviceGetMigMode", (void *, unsigned *, unsigned *), board, &mode, &pending);
    if (!with_instances || mode != ML_MIG_ON)
        return add_candidate(board, board);
    CALL("nvmlDeviceGetMaxMigDeviceCount", (void *, unsigned *), board, &most);
    void *instance;
    for (unsigned i = 0; i < MIN(most, MAX_DEVICES); i++)
        if (!CALL("nvmlDeviceGetMigDeviceHandleByIndex", (void *, unsigned, void **), board, i,
                  &instance))
            add_candidate(instance, board);
}

static int open_library(struct device_poll *poll, struct error *err)
{
    if (poll->request->task != READ_LIST && jetson_is_here(""))
        vendor_note(poll, JETSON_NOTE);
    library = vendor_load((const char *const[]){"libnvidia-ml.so.1", NULL}, err);
    if (!library)
        return -1;
    unsigned count = 0;
    int result = CALL("nvmlInit_v2", (void)) ?: CALL("nvmlDeviceGetCount_v2", (unsigned *), &count);
    if (result)
        return error_set(err, "NVML does not start (%s)", refusal_of(result));
    /* A GPU that a cgroup withholds is counted, has no handle, and has no number in CUDA. */
    void *board;
    for (unsigned i = 0; i < MIN(count, MAX_DEVICES); i++)
        if (!CALL("nvmlDeviceGetHandleByIndex_v2", (unsigned, void **), i, &board))
            add_board(board, poll->request->task == READ_FOR_PROCESS);
    STRING_COPY(poll->reading.text, candidates[0].model);
    return candidate_count;
}

static bool runs_process(int candidate, int64_t pid)
{
    static struct ml_process processes[MAX_PROCESSES];
    unsigned count = MAX_PROCESSES;
    if (CALL("nvmlDeviceGetComputeRunningProcesses_v3", (void *, unsigned *, struct ml_process *),
             handles[candidate].own, &count, processes))
        return false;
    for (unsigned i = 0; i < MIN(count, MAX_PROCESSES); i++)
        if (processes[i].pid == pid)
            return true;
    return false;
}

static int choose(struct device_poll *poll, struct error *err)
{
    const struct device_request *request = poll->request;
    int place = choose_device(request,
                              &(struct candidates){candidates, candidate_count, runs_process}, err);
    if (place < 0)
        return -1;
    chosen = handles[place];
    if (chosen.own != chosen.board)
        vendor_note(poll,
                    "%s is a MIG instance: its clocks, power, temperature, throttling and links "
                    "are those of the whole GPU.",
                    device_label(request->device).text);
    return 0;
}

static void read_number(struct device_poll *poll, enum host_counter counter, const char *name)
{
    unsigned value = 0;
    int result = CALL(name, (void *, unsigned *), chosen.board, &value);
    vendor_put(poll, counter, refusal_of(result), value);
}

static void read_of_kind(struct device_poll *poll, enum host_counter counter, const char *name,
                         int kind)
{
    unsigned value = 0;
    int result = CALL(name, (void *, int, unsigned *), chosen.board, kind, &value);
    vendor_put(poll, counter, refusal_of(result), value);
}

static void read_utilization(struct device_poll *poll, enum host_counter counter)
{
    struct ml_utilization busy = {0};
    int result =
        CALL("nvmlDeviceGetUtilizationRates", (void *, struct ml_utilization *), chosen.own, &busy);
    vendor_put(poll, counter, refusal_of(result), counter == CARD_BUSY ? busy.gpu : busy.memory);
}

static void read_throttling(struct device_poll *poll)
{
    uint64_t reasons = 0;
    int result = CALL("nvmlDeviceGetCurrentClocksEventReasons", (void *, uint64_t *), chosen.board,
                      &reasons);
    if (result == ML_NO_FUNCTION)
        result = CALL("nvmlDeviceGetCurrentClocksThrottleReasons", (void *, uint64_t *),
                      chosen.board, &reasons);
    vendor_put_throttling(
        poll, refusal_of(result), reasons & (ML_SLOW_POWER_CAP | ML_SLOW_POWER_BRAKE),
        reasons & (ML_SLOW_HEAT | ML_SLOW_HEAT_HARDWARE), reasons & ML_SLOW_HARDWARE);
}

static void read_basics(struct device_poll *poll)
{
    struct ml_memory memory = {0};
    int result = CALL("nvmlDeviceGetMemoryInfo", (void *, struct ml_memory *), chosen.own, &memory);
    vendor_put(poll, CARD_MEMORY_LIMIT, refusal_of(result), (int64_t)memory.total);
    vendor_put(poll, CARD_MEMORY_AVAILABLE, refusal_of(result), (int64_t)memory.free);
    read_utilization(poll, CARD_BUSY);
    read_of_kind(poll, CARD_CLOCK, "nvmlDeviceGetClockInfo", ML_CLOCK_SM);
    read_number(poll, CARD_POWER, "nvmlDeviceGetPowerUsage");
    read_of_kind(poll, CARD_TEMPERATURE, "nvmlDeviceGetTemperature", ML_SENSOR_GPU);
    read_throttling(poll);
}

static int take_gpm_sample(void **sample)
{
    unsigned instance = 0;
    int result = *sample ? 0 : CALL("nvmlGpmSampleAlloc", (void **), sample);
    if (chosen.own == chosen.board)
        return result ?: CALL("nvmlGpmSampleGet", (void *, void *), chosen.board, *sample);
    result =
        result ?: CALL("nvmlDeviceGetGpuInstanceId", (void *, unsigned *), chosen.own, &instance);
    return result
               ?: CALL("nvmlGpmMigSampleGet", (void *, unsigned, void *), chosen.board, instance,
                       *sample);
}

/* Over the time since the last one. Gives NVML's result. */
static int measure_with_gpm(struct ml_gpm_query *query)
{
    static int64_t sampled_ns;
    struct ml_gpm_support support = {ML_GPM_VERSION};
    int result = 0;
    if (!sampled_ns) {
        result = CALL("nvmlGpmQueryDeviceSupport", (void *, struct ml_gpm_support *), chosen.board,
                      &support);
        result = result ?: support.is_supported ? take_gpm_sample(&query->later) : ML_NOT_SUPPORTED;
        if (result)
            return result;
        sampled_ns = clock_ns(CLOCK_MONOTONIC);
    }
    int64_t left_ns = sampled_ns + GPM_WINDOW_NS - clock_ns(CLOCK_MONOTONIC);
    if (left_ns > 0)
        nanosleep(&(struct timespec){0, left_ns}, NULL);
    void *spare = query->earlier;
    query->earlier = query->later;
    query->later = spare;
    result = take_gpm_sample(&query->later);
    sampled_ns = result ? 0 : clock_ns(CLOCK_MONOTONIC);
    return result ?: CALL("nvmlGpmMetricsGet", (struct ml_gpm_query *), query);
}

/* Once in a reading, for both of the sources that need it. */
static void read_gpm(struct device_poll *poll)
{
    static const struct {
        uint32_t id;
        enum host_counter counter;
        enum device_source source;
    } metrics[] = {
        {ML_GPM_SM_BUSY, CARD_SM_BUSY, DEVICE_SYS_CORE},
        {ML_GPM_OCCUPANCY, CARD_SM_OCCUPANCY, DEVICE_SYS_CORE},
        {ML_GPM_TENSOR_BUSY, CARD_TENSOR_BUSY, DEVICE_SYS_CORE},
        {ML_GPM_BANDWIDTH, CARD_MEMORY_BANDWIDTH, DEVICE_SYS_MEM},
    };
    static struct ml_gpm_query query;
    query.version = ML_GPM_VERSION;
    query.count = COUNT_OF(metrics);
    for (size_t i = 0; i < COUNT_OF(metrics); i++)
        query.metrics[i] = (struct ml_gpm_metric){metrics[i].id};
    int result = measure_with_gpm(&query);
    for (size_t i = 0; i < COUNT_OF(metrics); i++)
        if (poll->request->sources >> metrics[i].source & 1)
            vendor_put(poll, metrics[i].counter, refusal_of(result ?: query.metrics[i].result),
                       llround(query.metrics[i].value));
}

static void read_core(struct device_poll *poll)
{
    read_of_kind(poll, CARD_CLOCK_MAX, "nvmlDeviceGetMaxClockInfo", ML_CLOCK_SM);
    read_number(poll, CARD_POWER_LIMIT, "nvmlDeviceGetEnforcedPowerLimit");
    read_gpm(poll);
}

static void read_memory(struct device_poll *poll)
{
    read_of_kind(poll, CARD_MEMORY_CLOCK, "nvmlDeviceGetClockInfo", ML_CLOCK_MEMORY);
    read_utilization(poll, CARD_MEMORY_BUSY);
    if (!(poll->request->sources >> DEVICE_SYS_CORE & 1))
        read_gpm(poll);
}

static void read_links(struct device_poll *poll)
{
    read_of_kind(poll, CARD_PCIE_SENT, "nvmlDeviceGetPcieThroughput", ML_PCIE_SENT);
    read_of_kind(poll, CARD_PCIE_RECEIVED, "nvmlDeviceGetPcieThroughput", ML_PCIE_RECEIVED);
    /* This scope sums all links. */
    struct ml_field fields[] = {{ML_FIELD_NVLINK_SENT, UINT32_MAX},
                                {ML_FIELD_NVLINK_RECEIVED, UINT32_MAX}};
    int result = CALL("nvmlDeviceGetFieldValues", (void *, int, struct ml_field *), chosen.board,
                      COUNT_OF(fields), fields);
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        vendor_put(poll, i ? CARD_NVLINK_RECEIVED : CARD_NVLINK_SENT,
                   refusal_of(result ?: fields[i].result),
                   fields[i].type == ML_TYPE_U64 ? (int64_t)(fields[i].value << 10) : -1);
}

static void read_engine(struct device_poll *poll, enum host_counter counter, const char *name)
{
    unsigned percent = 0, period_us;
    int result = CALL(name, (void *, unsigned *, unsigned *), chosen.own, &percent, &period_us);
    vendor_put(poll, counter, refusal_of(result), percent);
}

static void read_media(struct device_poll *poll)
{
    read_engine(poll, CARD_VIDEO_DECODER, "nvmlDeviceGetDecoderUtilization");
    read_engine(poll, CARD_VIDEO_ENCODER, "nvmlDeviceGetEncoderUtilization");
    read_engine(poll, CARD_JPEG_DECODER, "nvmlDeviceGetJpgUtilization");
}

const struct vendor nvml_vendor = {
    "NVML", open_library, choose, read_basics, {read_core, read_memory, read_links, read_media},
};
