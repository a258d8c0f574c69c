/* How a test job plays CANN's part, and tells the stand-in for mspti what happened. */
#pragma once

#include <stdint.h>

struct mspti_report {
    uint32_t kind;
    uint32_t variant;    /* a copy's direction, plus 8 if it is asynchronous; or the data type */
    uint64_t start, end; /* CLOCK_REALTIME */
    uint32_t device;
    uint32_t place; /* the stream, or a call's thread */
    uint64_t correlation;
    const char *name; /* must last */
    uint64_t amount;  /* bytes, or elements of a collective */
};

void stand_in_mspti_report(const struct mspti_report *report);
