/* Opens and closes windows at level kernel, on the poller. A job's thread only waits for it. */
#pragma once

#include <stdint.h>

/* The job has chosen this device, by its own numbering. Cheap when nothing changes. */
void ascend_session_use(uint32_t device);
/* The job is about to shut CANN down. */
void ascend_session_end(void);
