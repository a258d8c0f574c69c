/* Reads the counters of InfiniBand and RoCE ports, whose traffic passes by /proc/net/dev. */
#pragma once

#include "collector/host_reading.h"

void host_rdma_read(struct host_reading *reading);
