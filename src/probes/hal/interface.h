/* The Ascend driver's calls for memory. */
#pragma once

#include <stdint.h>

enum { HAL_OUT_OF_MEMORY = 6, HAL_NOT_SUPPORTED = 0xfffe };

/* The parts of halMemAlloc's flags. */
#define HAL_DEVICE_OF(flags) ((uint32_t)((flags)&0x3ff))
#define HAL_SPACE_OF(flags) ((flags) >> 10 & 0xf)
#define HAL_MODULE_OF(flags) ((uint32_t)((flags) >> 56))
enum { HAL_SPACE_DEVICE = 1, HAL_SPACE_DVPP = 3 };

enum { HAL_SIDE_DEVICE = 1 };

struct hal_properties {
    uint32_t side, device, module, page_type, memory_type;
    uint64_t reserved;
};
