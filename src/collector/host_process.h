/* Reads one process's counters from /proc. */
#pragma once

#include "collector/host_reading.h"

/* False if the process is gone. */
bool host_process_read(struct host_reading *reading);
