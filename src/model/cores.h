/* The kind of core on which an Ascend device ran a task. Stored in runs: only append. */
#pragma once

#include "base/text.h"

enum core {
    CORE_UNKNOWN,
    CORE_CUBE,
    CORE_VECTOR,
    CORE_AI_CPU,
    CORE_MIXED_CUBE,
    CORE_MIXED_VECTOR,
    CORE_RANDOM_NUMBERS,
    CORE_MEDIA,
    CORE_SCHEDULER,
    CORE_COUNT
};

/* As in msprof's tables, such as AI_VECTOR_CORE. Empty if it is unknown. */
const char *core_name(enum core core);
/* Takes those names, and mspti's. */
enum core core_parse(struct text name);
