/* The blocks of torch_npu's, MindSpore's and ATB's pools, as they report them through mstx. */
#pragma once

#include "probes/mstx/interface.h"

/* The handle of a pool's domain, or NULL for any other name. */
void *mstx_pool_named(const char *name);

/* These ignore the handle of any other domain. */
const void *mstx_heap_add(const void *handle, const struct mstx_heap *heap);
void mstx_heap_remove(const void *handle, const void *heap);
void mstx_regions_add(const void *handle, const struct mstx_regions *regions);
void mstx_regions_remove(const void *handle, const struct mstx_references *references);
