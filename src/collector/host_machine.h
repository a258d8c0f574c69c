/* Reads a machine's counters from /proc and /sys. */
#pragma once

#include "collector/host_reading.h"

void host_machine_read(struct host_reading *reading);
