/* What the system knows about a process, which the process need not tell. */
#pragma once

#include "model/process.h"

/* False if the process cannot be seen from here. */
bool identity_describe(struct process *process, int64_t pid, int64_t now_ns);
bool identity_is_alive(struct process_id id);
/* "NVIDIA", "Ascend" or "AMD", if this machine shows such a device; else NULL. */
const char *identity_accelerator(void);
