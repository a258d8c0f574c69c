/* Checks what a job says of its devices' past, and writes it as late events. */
#pragma once

#include "collector/timebase.h"
#include "collector/watched.h"
#include "ring/drain.h"

/* Takes a RECORD_DEVICE_TASK or RECORD_DEVICE_CALL. False if it is malformed. */
bool stream_devices_take(struct watched *watched, const struct timebase *timebase,
                         const struct drained *record);
/* Sets how late the stage of a collective is that happened at this monotonic time. */
void stream_devices_date_stage(struct watched *watched, const struct timebase *timebase,
                               int64_t monotonic_ns, struct event *event);
/* The process's device is the first that it uses, until a collective shows which one counts. */
void stream_devices_notice(struct watched *watched, struct device device, bool in_collective);
