/* One device's history, joined to its last state so that it ends in just that state. */
#pragma once

#include "import/snapshot/contents.h"
#include "import/snapshot/frames.h"

struct history_setting {
    struct device device;
    int64_t padding;          /* that the allocator adds to each request */
    int64_t begin_ns, end_ns; /* of the whole snapshot */
};

/* Every entry must have a time. */
void history_feed(struct snapshot_frames *frames, const struct device_state *state,
                  const struct history_setting *setting);
