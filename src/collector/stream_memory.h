/* The memory side of a stream: its records, its totals at each step's end, and its samples. */
#pragma once

#include "collector/fold_permit.h"
#include "collector/memory_sampler.h"
#include "collector/watched.h"
#include "model/memory_fold.h"
#include "ring/drain.h"

struct stream_memory {
    struct watched *watched;
    struct memory_fold fold;
    struct fold_permit permit;
    struct memory_sampler sampler;
    uint32_t backward_stack;  /* of the last backward pass */
    struct allocation denied; /* a device's last failure, until it grants as much */
    bool has_device_tensors;
};

/* With `in_detail`, each block is written too. False for a malformed record. */
bool stream_memory_take(struct stream_memory *memory, const struct drained *record,
                        enum phase phase, bool in_detail);
bool stream_memory_take_small(struct stream_memory *memory, const struct drained *record);
/* At the end of a step that the job has counted. */
void stream_memory_review_folding(struct stream_memory *memory);
/* Writes the totals so far, and starts on the next step's. */
void stream_memory_end_step(struct stream_memory *memory, enum fold_span span);
void stream_memory_sample(struct stream_memory *memory, int64_t now_ns, enum urgency urgency);
void stream_memory_take_accesses(struct stream_memory *memory, const struct drained *record);
void stream_memory_free(struct stream_memory *memory);
