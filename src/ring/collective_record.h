/* One stage of a collective, send or receive. It holds the whole call, so a drop spoils no other.
 */
#pragma once

#include "ring/layout.h"

#define COLLECTIVE_MAX_NAME 64
#define COLLECTIVE_MAX_MEMBERS 2048

enum collective_text { TEXT_GROUP, TEXT_MEMBERS, TEXT_TIMED_BY, TEXT_OPERATION, COLLECTIVE_TEXTS };

/* `small`: the stage; `value`: the stack. The texts follow in order. See struct collective. */
struct record_collective {
    struct record head;
    uint64_t call;
    int64_t sequence, bytes;
    int32_t peer, tag;
    uint16_t text_sizes[COLLECTIVE_TEXTS];
    uint32_t pattern;
    uint16_t failed;
    uint16_t steps_ago;      /* since the job asked for it, if another thread issues it */
    uint32_t device, stream; /* see ring/device_record.h */
    int64_t at_ns;           /* for a stage that lies in the past; else 0 */
    char text[];
};
