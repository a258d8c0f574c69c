/* Names who took the CPUs that a thread waited for. It looks only while one waits. Zeroed is ready.
 */
#pragma once

#include "collector/watched.h"

struct rivals {
    uint32_t thread;
    int64_t since_ns, waiting_ns; /* at the last check */
    int64_t census_ns;            /* the last one used */
};

/* `waiting_ns` is the thread's total so far. Posts EVENT_RIVALs. */
void rivals_watch(struct rivals *rivals, struct watched *watched, uint32_t thread,
                  int64_t waiting_ns, int64_t now_ns);
