/* Turns mspti's records into ours. */
#pragma once

#include "model/event.h"

struct mspti_batch {
    struct device device; /* for records that name none */
    unsigned kinds;       /* a bit for each that is enabled */
    int64_t offset_ns;    /* from mspti's clock to ours */
    uint64_t kept_tasks;
    bool has_async_copies;
};

void mspti_record_take(struct mspti_batch *batch, const void *record);
