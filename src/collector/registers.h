/* The registers that unwinding needs, as perf and as DWARF number them. */
#pragma once

#include <stdint.h>

struct register_numbers {
    uint8_t perf, dwarf;
};

/* Each list is in perf's order, which is that of a sample. */
#if defined(__x86_64__)
enum { REGISTER_SP = 2, REGISTER_PC = 3, REGISTER_RETURN = REGISTER_PC, REGISTER_COUNT = 9 };
#define REGISTER_NUMBERS                                                         \
    {                                                                            \
        {1, 3}, {6, 6}, {7, 7}, {8, 16}, {18, 10}, {20, 12}, {21, 13}, {22, 14}, \
        {                                                                        \
            23, 15                                                               \
        }                                                                        \
    }
#define CODE_ADDRESS_MASK UINT64_MAX
#elif defined(__aarch64__)
enum { REGISTER_RETURN = 2, REGISTER_SP = 3, REGISTER_PC = 4, REGISTER_COUNT = 5 };
#define REGISTER_NUMBERS                        \
    {                                           \
        {19, 19}, {29, 29}, {30, 30}, {31, 31}, \
        {                                       \
            32, 32                              \
        }                                       \
    }
/* The bits above may sign the pointer. */
#define CODE_ADDRESS_MASK ((1ULL << 48) - 1)
#else
enum { REGISTER_RETURN, REGISTER_SP = 0, REGISTER_PC = 0, REGISTER_COUNT };
#define REGISTER_NUMBERS \
    {                    \
        {                \
            0            \
        }                \
    }
#define CODE_ADDRESS_MASK 0
#endif

#define REGISTERS_ARE_KNOWN (CODE_ADDRESS_MASK != 0)
