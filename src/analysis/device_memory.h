/*
 * A device's pools nest: the driver pool holds the reserves of the tensor and workspace pools, and
 * ATB's lies in theirs. These keep the analyses from counting anything twice.
 */
#pragma once

#include "analysis/memory.h"

/* NULL if the process has no such pool. */
const struct pool_memory *memory_find_pool(const struct memory *memory, struct pool_id id);
/* Drops the leaks of driver pools that are only the other pools' reserves growing. */
void device_memory_merge_leaks(struct memory *memory);
/* The module that asked the driver for most of the leak, or empty. */
struct text device_memory_leak_module(const struct memory *memory, const struct leak *leak);
/* Whether a pool's reserve may come from this module. */
bool device_memory_module_serves_pools(struct text module);
/* Whether the device's tensor pool tells of the same bytes, and better. */
bool device_memory_is_nested(const struct memory *memory, struct pool_id id);
/* Whether the counters of device memory are this device's. */
bool device_memory_has_counters(const struct memory *memory, struct device device);
/* What the pool could still get beyond its last step's peak, or -1. */
int64_t device_memory_headroom(const struct memory *memory, const struct pool_memory *pool);
