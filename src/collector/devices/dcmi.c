/* Ascend's counters, through DCMI. */
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>

#include "collector/devices/choice.h"
#include "collector/devices/dcmi_abi.h"
#include "collector/devices/vendor.h"

/* The shortest that all bandwidth calls accept. Each sleeps that long. */
#define WINDOW_MS 100
#define MAX_PROCESSES 1024

static void *library;
static bool takes_logic_ids; /* as the dcmiv2 functions do, from Ascend 950 on */
static struct chip {
    int logic, card, device;
} chips[MAX_DEVICES], chosen;
static int chip_count;

static void *find(const char *name)
{
    char symbol[80];
    snprintf(symbol, sizeof symbol, "dcmi%s_%s", takes_logic_ids ? "v2" : "", name);
    return dlsym(library, symbol);
}

#define LIST(...) __VA_ARGS__
#define ASK_CHIP(chip, name, types, ...)                                                           \
    ({                                                                                             \
        void *function_ = find(name);                                                              \
        !function_ ? (int)DC_NOT_SUPPORTED                                                         \
        : takes_logic_ids                                                                          \
            ? ((int (*)(int, LIST types))function_)((chip).logic, __VA_ARGS__)                     \
            : ((int (*)(int, int, LIST types))function_)((chip).card, (chip).device, __VA_ARGS__); \
    })
#define ASK(...) ASK_CHIP(chosen, __VA_ARGS__)

static const char *refusal_of(int result)
{
    static char others[256][24];
    if (!result)
        return NULL;
    if (result == DC_NOT_SUPPORTED)
        return "not supported by this chip or virtual instance";
    if (result == DC_NOT_PERMITTED)
        return "not permitted";
    if (result == DC_NOT_IN_CONTAINER)
        return "not offered in a container";
    char *text = others[(unsigned)result % COUNT_OF(others)];
    snprintf(text, sizeof others[0], "DCMI error %d", result);
    return text;
}

static int list_chips(void)
{
    int (*start)(void) = find("init");
    int result = start ? start() : DC_NOT_SUPPORTED;
    if (!result && takes_logic_ids) {
        int (*list)(int *, int *, int) = find("get_device_list");
        int ids[MAX_DEVICES], count = 0;
        result = list ? list(ids, &count, MAX_DEVICES) : DC_NOT_SUPPORTED;
        for (; !result && chip_count < MIN(count, MAX_DEVICES); chip_count++)
            chips[chip_count].logic = ids[chip_count];
        return result;
    }
    int (*locate)(int *, int *, unsigned) = find("get_card_id_device_id_from_logicid");
    if (result || !locate)
        return result ?: DC_NOT_SUPPORTED;
    for (int logic = 0; logic < MAX_DEVICES; logic++) {
        struct chip *chip = &chips[logic];
        chip->logic = logic;
        if (locate(&chip->card, &chip->device, (unsigned)logic) == 0)
            chip_count = logic + 1;
        else
            chip->card = chip->device = -1;
    }
    return 0;
}

static int open_library(struct device_poll *poll, struct error *err)
{
    static const char *const names[] = {"libdcmi.so", "/usr/local/dcmi/libdcmi.so",
                                        "/usr/local/Ascend/driver/lib64/driver/libdcmi.so", NULL};
    (void)poll;
    library = vendor_load(names, err);
    if (!library)
        return -1;
    int result = list_chips();
    if (!chip_count) {
        takes_logic_ids = true;
        result = list_chips() ? result : 0;
    }
    return result ? error_set(err, "DCMI does not start (%s)", refusal_of(result)) : chip_count;
}

static bool runs_process(int candidate, int64_t pid)
{
    static struct dc_process processes[MAX_PROCESSES];
    int count = 0;
    if (ASK_CHIP(chips[candidate],
                 takes_logic_ids ? "get_device_proc_mem_info" : "get_device_resource_info",
                 (struct dc_process *, int *), processes, &count))
        return false;
    for (int i = 0; i < MIN(count, MAX_PROCESSES); i++)
        if (processes[i].pid == pid)
            return true;
    return false;
}

static int choose(struct device_poll *poll, struct error *err)
{
    int place =
        choose_device(poll->request, &(struct candidates){NULL, chip_count, runs_process}, err);
    if (place < 0 || chips[place].card < 0)
        return place < 0 ? -1 : error_set(err, "DCMI does not list it");
    chosen = chips[place];
    return 0;
}

/* Gives DCMI's result. */
static int read_of_kind(struct device_poll *poll, enum host_counter counter, int kind)
{
    unsigned value = 0;
    bool is_clock = host_counter_measure(counter) == LEVEL_MHZ;
    int result = ASK(is_clock ? "get_device_frequency" : "get_device_utilization_rate",
                     (int, unsigned *), kind, &value);
    vendor_put(poll, counter, refusal_of(result), value);
    return result;
}

static void read_number(struct device_poll *poll, enum host_counter counter, const char *name,
                        int64_t scale)
{
    int value = 0, result = ASK(name, (int *), &value);
    vendor_put(poll, counter, refusal_of(result), value * scale);
}

/* Inference chips have DDR and no HBM. */
static void read_capacity(struct device_poll *poll)
{
    struct dc_hbm hbm = {0};
    struct dc_ddr ddr = {0};
    int result = ASK("get_device_hbm_info", (struct dc_hbm *), &hbm);
    uint64_t size = hbm.size_mib, available = size - MIN(hbm.used_mib, size);
    if (result == DC_NOT_SUPPORTED || (!result && !size)) {
        result = ASK("get_device_memory_info_v3", (struct dc_ddr *), &ddr);
        size = ddr.size_mib;
        available = ddr.available_mib;
    }
    const char *refusal = refusal_of(result ?: size ? 0 : DC_NOT_SUPPORTED);
    vendor_put(poll, CARD_MEMORY_LIMIT, refusal, (int64_t)(size << 20));
    vendor_put(poll, CARD_MEMORY_AVAILABLE, refusal, (int64_t)(available << 20));
}

static void read_basics(struct device_poll *poll)
{
    read_capacity(poll);
    if (read_of_kind(poll, CARD_BUSY, DC_LOAD_NPU))
        read_of_kind(poll, CARD_BUSY, DC_LOAD_AI_CORE);
    read_of_kind(poll, CARD_CLOCK, DC_CLOCK_AI_CORE);
    read_number(poll, CARD_POWER, "get_device_power_info", 100);
    read_number(poll, CARD_TEMPERATURE, "get_device_temperature", 1);
    uint64_t causes = 0;
    unsigned size = sizeof causes;
    int result = ASK("get_device_info", (int, unsigned, void *, unsigned *), DC_INFO_LOW_POWER,
                     DC_INFO_SLOW_CAUSES, &causes, &size);
    vendor_put_throttling(poll, refusal_of(result), causes & DC_SLOW_POWER, causes & DC_SLOW_HEAT,
                          false);
}

static void read_core(struct device_poll *poll)
{
    read_of_kind(poll, CARD_AI_CORE, DC_LOAD_AI_CORE);
    read_of_kind(poll, CARD_VECTOR_CORE, DC_LOAD_VECTOR_CORE);
    read_of_kind(poll, CARD_AI_CPU, DC_LOAD_AI_CPU);
    read_of_kind(poll, CARD_CONTROL_CPU, DC_LOAD_CONTROL_CPU);
    read_of_kind(poll, CARD_CLOCK_MAX, DC_CLOCK_AI_CORE_RATED);
    read_number(poll, CARD_HEALTH, "get_device_health", 1);
}

/* For a call that fills in one number for each of `count` counters in a row. */
static void put_row(struct device_poll *poll, enum host_counter first, int result,
                    const uint32_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        vendor_put(poll, first + i, refusal_of(result), values[i]);
}

static void read_memory(struct device_poll *poll)
{
    struct dc_hbm hbm = {0};
    int result = ASK("get_device_hbm_info", (struct dc_hbm *), &hbm);
    result = result ?: hbm.size_mib ? 0 : DC_NOT_SUPPORTED;
    vendor_put(poll, CARD_MEMORY_CLOCK, refusal_of(result), hbm.mhz);
    vendor_put(poll, CARD_MEMORY_BANDWIDTH, refusal_of(result), hbm.bandwidth_percent);
    vendor_put(poll, CARD_MEMORY_TEMPERATURE, refusal_of(result), hbm.celsius);
    if (result == DC_NOT_SUPPORTED) {
        read_of_kind(poll, CARD_MEMORY_CLOCK, DC_CLOCK_DDR);
        read_of_kind(poll, CARD_MEMORY_BANDWIDTH, DC_LOAD_DDR_BANDWIDTH);
    }
    uint32_t llc[3] = {0};
    result = ASK("get_device_llc_perf_para", (void *), llc);
    put_row(poll, CARD_LLC_WRITE_HITS, result, llc, COUNT_OF(llc));
}

static void read_links(struct device_poll *poll)
{
    struct dc_pcie pcie = {WINDOW_MS};
    int result = ASK("get_pcie_link_bandwidth_info", (struct dc_pcie *), &pcie);
    for (size_t i = 0; i < COUNT_OF(pcie.figures); i++)
        vendor_put(poll, CARD_PCIE_SENT_POSTED + i, refusal_of(result), pcie.figures[i].mean);

    struct dc_hccs hccs = {WINDOW_MS};
    result = ASK("get_hccs_link_bandwidth_info", (struct dc_hccs *), &hccs);
    vendor_put(poll, CARD_HCCS_SENT, refusal_of(result), llround(hccs.sent * 1000));
    vendor_put(poll, CARD_HCCS_RECEIVED, refusal_of(result), llround(hccs.received * 1000));

    uint32_t roce[2] = {0};
    result = ASK("get_rdma_bandwidth_info", (int, unsigned, void *), 0, WINDOW_MS, roce);
    put_row(poll, CARD_ROCE_SENT, result, roce, COUNT_OF(roce));
}

static void read_media(struct device_poll *poll)
{
    uint32_t ratios[5] = {0};
    int result = ASK("get_device_dvpp_ratio_info", (void *), ratios);
    put_row(poll, CARD_DVPP_VDEC, result, ratios, COUNT_OF(ratios));
}

const struct vendor dcmi_vendor = {
    "DCMI", open_library, choose, read_basics, {read_core, read_memory, read_links, read_media},
};
