/* A snapshot's lists of frames, as the stacks of a feed. */
#pragma once

#include "base/map.h"
#include "import/feed.h"
#include "import/snapshot/pickle.h"

struct snapshot_frames {
    struct pickle *pickle;
    struct feed *feed;
    pickle_value keys[3];
    struct map stacks, places; /* by a list, and by a frame's dict */
    struct known_frame *known;
    size_t known_capacity;
    struct pickle_items items;
};

void snapshot_frames_init(struct snapshot_frames *frames, struct pickle *pickle, struct feed *feed);
uint32_t snapshot_frames_stack(struct snapshot_frames *frames, pickle_value list);
void snapshot_frames_free(struct snapshot_frames *frames);
