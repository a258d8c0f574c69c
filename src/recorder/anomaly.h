/* Notices that steps have been much slower than is usual. Zeroed is new. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define USUAL_STEPS 16

struct anomaly_watch {
    int64_t recent_ns[USUAL_STEPS], count;
    int64_t usual_ns;            /* 0 before the first step */
    int64_t slow_steps, lost_ns; /* in a row, up to now */
};

/* True if an anomaly ends with this step, or has now lasted long enough for a verdict. */
bool anomaly_take_step(struct anomaly_watch *watch, int64_t ns);
