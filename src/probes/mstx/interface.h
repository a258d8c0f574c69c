/* mstx's injection interface. The frameworks leave the fields named `unset` uninitialised. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define MSTX_ENTRY "InitInjectionMstx"

enum { MSTX_MODULE_CORE = 1, MSTX_MODULE_DOMAINS, MSTX_MODULE_MEMORY };
enum { MSTX_MARK = 1, MSTX_START, MSTX_END, MSTX_CORE_SLOTS = 5 };
enum {
    MSTX_DOMAIN_CREATE = 1,
    MSTX_DOMAIN_DESTROY,
    MSTX_DOMAIN_MARK,
    MSTX_DOMAIN_START,
    MSTX_DOMAIN_END,
    MSTX_DOMAIN_SLOTS
};
enum { MSTX_HEAP_ADD = 1, MSTX_HEAP_REMOVE, MSTX_REGIONS_ADD, MSTX_REGIONS_REMOVE };

struct mstx_range {
    uint32_t device;
    const void *address;
    uint64_t bytes;
};

struct mstx_heap {
    uint32_t unset_usage, unset_type;
    const struct mstx_range *range;
};

struct mstx_regions {
    const void *unset_heap;
    uint32_t unset_type;
    size_t count;
    const struct mstx_range *ranges;
    const void **unset_handles; /* only ATB sets it */
};

struct mstx_references {
    size_t count;
    const struct mstx_reference {
        uint32_t is_handle;
        const void *region;
    } * items;
};
