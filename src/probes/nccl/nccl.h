/* What the two ways of seeing NCCL share: standing in for its functions, and its plugin. */
#pragma once

#include "probes/ccl/communicators.h"

enum { NCCL_SYSTEM_ERROR = 2, NCCL_IN_PROGRESS = 7 };

extern const struct ccl_library nccl_library;

/* Once NCCL has taken the plugin, which then records every call. */
bool nccl_plugin_is_taken(void);
/* Around the making of a communicator, for which NCCL starts the plugin on a thread of its own. */
void nccl_plugin_expect(const struct group_description *description);
void nccl_plugin_expect_no_more(const struct group_description *description);
