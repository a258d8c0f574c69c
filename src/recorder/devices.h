/*
 * What the probe of any accelerator records. Times are those of CLOCK_MONOTONIC, and may lie in
 * the past. The collector flags those that cannot be true, so pass them on as they are.
 */
#pragma once

#include "ring/device_record.h"

/* What to add to a time of CLOCK_REALTIME. Ask again for each batch, as the clock may be set. */
int64_t devices_realtime_offset(void);
/* For the poller, between records of a batch: lets the collector catch up, for a second at most. */
void devices_wait_for_room(void);

/* The job counts only the NPUs that it may see, while the driver and mspti count all. */
struct device devices_npu_of(uint32_t logic_id);

/* These two are detail. The task's `issuing_step` and `flags` are not read. */
void record_device_task(const struct device_task *task, int64_t end_ns);
/* A runtime call that `thread` made. */
void record_device_call(struct text name, uint32_t thread, uint64_t link, int64_t begin_ns,
                        int64_t end_ns);
