/* What we use of libdcmi. */
#pragma once

#include <stdint.h>

enum {
    DC_NOT_PERMITTED = -8002,
    DC_NOT_IN_CONTAINER = -8013,
    DC_NOT_SUPPORTED = -8255,
    DC_LOAD_AI_CORE = 2,
    DC_LOAD_AI_CPU = 3,
    DC_LOAD_CONTROL_CPU = 4,
    DC_LOAD_DDR_BANDWIDTH = 5,
    DC_LOAD_VECTOR_CORE = 12,
    DC_LOAD_NPU = 13,
    DC_CLOCK_DDR = 1,
    DC_CLOCK_AI_CORE = 7,
    DC_CLOCK_AI_CORE_RATED = 9,
    DC_INFO_LOW_POWER = 8,
    DC_INFO_SLOW_CAUSES = 9,
    DC_SLOW_HEAT = 1 << 2,
    /* Too much current, lasting or brief; the board's power brake; a cap set by the BMC. */
    DC_SLOW_POWER = 1 << 3 | 1 << 4 | 1 << 5 | 1 << 10,
};

struct dc_hbm {
    uint64_t size_mib;
    uint32_t mhz;
    uint64_t used_mib;
    int32_t celsius;
    uint32_t bandwidth_percent;
};

struct dc_ddr {
    uint64_t size_mib, available_mib;
    uint32_t mhz;
    uint64_t huge_pages[3];
    uint32_t percent;
    uint8_t reserved[60];
};

struct dc_process {
    int32_t pid;
    uint64_t bytes;
};

struct dc_pcie {
    int32_t window_ms;
    /* Sent: posted, non-posted, completions, then latency. Received: the first three again. */
    struct {
        uint32_t least, most, mean;
    } figures[7];
};

struct dc_hccs {
    int32_t window_ms;
    double sent, received, by_link[2][16];
};

_Static_assert(sizeof(struct dc_hbm) == 32 && sizeof(struct dc_ddr) == 112 &&
                   sizeof(struct dc_pcie) == 88 && sizeof(struct dc_hccs) == 280,
               "the vendor's sizes");
