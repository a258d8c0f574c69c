/* The domains and registered strings of mstx and NVTX. Each is kept once, for good, without a lock.
 */
#pragma once

#include "base/text.h"

struct kept_name {
    void *_Atomic other_handle; /* another tool's, for the same domain */
    uint32_t size;
    bool is_library; /* as a domain, it is a vendor's and has a range for each call */
    char text[];
};

/* Never NULL: once the room has run out, all new names are one. */
struct kept_name *names_keep(struct text name);
/* NULL for a handle that names_keep() did not give. */
struct kept_name *names_find(const void *handle);
/* Accepts NULL, and cuts at the longest name of a record. */
struct text names_text_of(const char *string);
