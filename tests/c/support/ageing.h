#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Ages every file of a node at once, as the storage limit would in time. */
bool age_node(const char *run, const char *host, int64_t stride);
