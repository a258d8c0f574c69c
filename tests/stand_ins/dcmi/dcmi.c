/*
 * Stands in for libdcmi: two chips on each of the cards 4 to 6. Logic id 2 is a split chip, and 5
 * has DDR and no HBM. A chip's temperature is 40 plus its logic id. It starts if there is a file
 * "present-0". With "v2-0", only the dcmiv2 functions work, as on Ascend 950.
 */
#include <stdint.h>

#include "../switches.h"

enum { CHIPS = 6, FIRST_CARD = 4, SPLIT = 2, WITH_DDR = 5 };
enum { INVALID = -8001, NOT_PERMITTED = -8002, NO_SUCH_ID = -8007, NOT_SUPPORTED = -8255 };

#define PUT(type, base, offset, value) \
    memcpy((char *)(base) + (offset), &(type){value}, sizeof(type))
#define LIST(...) __VA_ARGS__
/* Defines both forms of a function, from one body that knows the logic id. */
#define BOTH(name, parameters, arguments)                                                     \
    int dcmiv2_##name(int chip, LIST parameters);                                             \
    int dcmi_##name(int card, int device, LIST parameters)                                    \
    {                                                                                         \
        int chip = (card - FIRST_CARD) * 2 + device;                                          \
        if (is_switched("v2", 0))                                                             \
            return NOT_SUPPORTED;                                                             \
        return chip < 0 || chip >= CHIPS || device > 1 ? NO_SUCH_ID                           \
                                                       : dcmiv2_##name(chip, LIST arguments); \
    }                                                                                         \
    int dcmiv2_##name(int chip, LIST parameters)

int dcmi_init(void)
{
    return !is_switched("present", 0) ? NOT_PERMITTED : is_switched("v2", 0) ? NOT_SUPPORTED : 0;
}

int dcmiv2_init(void)
{
    return is_switched("v2", 0) ? 0 : NOT_SUPPORTED;
}

int dcmiv2_get_device_list(int *ids, int *count, int capacity)
{
    for (*count = 0; *count < CHIPS && *count < capacity; ++*count)
        ids[*count] = *count;
    return 0;
}

int dcmi_get_card_id_device_id_from_logicid(int *card, int *device, unsigned logic)
{
    if (logic >= CHIPS)
        return NO_SUCH_ID;
    *card = FIRST_CARD + (int)logic / 2;
    *device = (int)logic % 2;
    return 0;
}

BOTH(get_device_resource_info, (void *processes, int *count), (processes, count))
{
    *count = is_switched("pid", chip);
    PUT(int32_t, processes, 0, (int32_t)switch_value("pid", chip));
    return 0;
}

BOTH(get_device_utilization_rate, (int type, unsigned *percent), (type, percent))
{
    *percent = 50 + (unsigned)type;
    return type == 13 && chip == WITH_DDR ? NOT_SUPPORTED : 0;
}

BOTH(get_device_frequency, (int type, unsigned *mhz), (type, mhz))
{
    *mhz = type == 7 && switch_value("slow", chip) > 0 ? 800 : type == 1 ? 2100 : 1800;
    return 0;
}

BOTH(get_device_hbm_info, (void *info), (info))
{
    PUT(uint64_t, info, 0, 65536);
    PUT(uint32_t, info, 8, 1600);
    PUT(uint64_t, info, 16, 4096);
    PUT(int32_t, info, 24, 38);
    PUT(uint32_t, info, 28, 27);
    return chip == WITH_DDR ? NOT_SUPPORTED : 0;
}

BOTH(get_device_memory_info_v3, (void *info), (info))
{
    memset(info, 0, 112);
    PUT(uint64_t, info, 0, 24576);
    PUT(uint64_t, info, 8, 20480);
    return chip == WITH_DDR ? 0 : NOT_SUPPORTED;
}

BOTH(get_device_power_info, (int *tenths), (tenths))
{
    misbehave_if_switched(chip);
    *tenths = 3125;
    return chip == SPLIT ? NOT_PERMITTED : 0;
}

BOTH(get_device_temperature, (int *celsius), (celsius))
{
    *celsius = is_switched("sensor", chip) ? 0x7fff : 40 + chip;
    return 0;
}

BOTH(get_device_health, (unsigned *health), (health))
{
    *health = chip == WITH_DDR;
    return 0;
}

BOTH(get_device_info, (int command, unsigned part, void *to, unsigned *size),
     (command, part, to, size))
{
    if (command != 8 || part != 9 || *size != 8)
        return INVALID;
    /* Bit 0 says that the chip is idle. */
    PUT(uint64_t, to, 0, is_switched("slow", chip) ? (uint64_t)switch_value("slow", chip) : 1);
    *size = 8;
    return chip == SPLIT ? NOT_SUPPORTED : 0;
}

BOTH(get_device_llc_perf_para, (unsigned *figures), (figures))
{
    memcpy(figures, (unsigned[]){71, 82, 93000}, 3 * sizeof *figures);
    return chip == SPLIT ? NOT_SUPPORTED : 0;
}

BOTH(get_device_dvpp_ratio_info, (int *ratios), (ratios))
{
    memcpy(ratios, (int[]){11, 12, 13, 14, 15}, 5 * sizeof *ratios);
    return chip == SPLIT ? NOT_SUPPORTED : 0;
}

static int measure(int chip, int window_ms, int least, int most)
{
    if (chip == SPLIT)
        return NOT_SUPPORTED;
    if (window_ms < least || window_ms > most)
        return INVALID;
    usleep((unsigned)window_ms * 1000);
    return 0;
}

BOTH(get_pcie_link_bandwidth_info, (int *info), (info))
{
    for (int i = 0; i < 7; i++)
        memcpy(info + 1 + (size_t)i * 3, (int[]){1, 99, 21 + i}, 3 * sizeof *info);
    return measure(chip, *info, 0, 2000);
}

BOTH(get_hccs_link_bandwidth_info, (int *info), (info))
{
    memset(info + 2, 0, 272);
    PUT(double, info, 8, 12.5);
    PUT(double, info, 16, 7.25);
    return measure(chip, *info, 1, 1000);
}

BOTH(get_rdma_bandwidth_info, (int port, unsigned window_ms, unsigned *rates),
     (port, window_ms, rates))
{
    rates[0] = 1100;
    rates[1] = 2200;
    return port ? INVALID : measure(chip, (int)window_ms, 100, 10000);
}
