/* How to get from a place in a library's code to its caller, by its .eh_frame. Zeroed is empty. */
#pragma once

#include "base/map.h"
#include "collector/elf_file.h"
#include "collector/registers.h"

/* Any other base is a register. */
enum { BASE_FRAME = REGISTER_COUNT, BASE_UNCHANGED, BASE_UNKNOWN };

struct location {
    uint8_t base;
    bool in_memory; /* or else base plus offset is the value itself */
    int8_t addend;  /* to what was read */
    int32_t offset;
};

struct call_rule {
    struct location frame, registers[REGISTER_COUNT]; /* the caller's */
    bool is_outermost, is_signal;
};

struct call_frames {
    struct unwind_tables {
        void *elf, *tables;
    } whole; /* only of a file without an index */
    struct map by_address;
    struct call_rule *rules;
    size_t capacity;
};

/* Valid until the next call; `frame` is unknown if there is no rule. */
const struct call_rule *call_frames_rule(struct call_frames *frames, const struct elf_file *file,
                                         uint64_t address);
void call_frames_close(struct call_frames *frames);
