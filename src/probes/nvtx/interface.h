/* NVTX's injection interface, version 2. A test compares it with NVIDIA's headers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define NVTX_PATH_VARIABLE "NVTX_INJECTION64_PATH"
#define NVTX_LIBRARY_NAME "libsteptrace-nvtx.so"

enum { INJECTION_EXPORTS_CALLBACKS = 1, INJECTION_MODULE_CORE = 1, INJECTION_MODULE_DOMAINS = 5 };

enum {
    SLOT_MARK_EX = 1,
    SLOT_MARK_A,
    SLOT_MARK_W,
    SLOT_START_EX,
    SLOT_START_A,
    SLOT_START_W,
    SLOT_END,
    SLOT_PUSH_EX,
    SLOT_PUSH_A,
    SLOT_PUSH_W,
    SLOT_POP,
};

enum {
    SLOT_DOMAIN_MARK = 1,
    SLOT_DOMAIN_START,
    SLOT_DOMAIN_END,
    SLOT_DOMAIN_PUSH,
    SLOT_DOMAIN_POP,
    SLOT_REGISTER_STRING_A = 10,
    SLOT_REGISTER_STRING_W,
    SLOT_DOMAIN_CREATE_A,
    SLOT_DOMAIN_CREATE_W,
};

enum { MESSAGE_NARROW = 1, MESSAGE_WIDE, MESSAGE_REGISTERED };

struct nvtx_attributes {
    uint16_t version, size;
    uint32_t category, color_type, color, payload_type, reserved;
    uint64_t payload;
    int32_t message_type;
    const void *message;
};

typedef const void *(*nvtx_export_getter)(uint32_t table);
