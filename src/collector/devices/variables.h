#pragma once

#include "collector/devices/messages.h"

/* From the process's memory, since /proc shows only the variables that it started with. */
void device_variables_read(struct device_variables *variables, enum device_kind kind, int memory_fd,
                           uint64_t environ_address);
