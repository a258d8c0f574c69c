/* The layer of the host's software that a call belongs to. */
#pragma once

#include "model/event.h"

/* In the order of api_statistic. */
enum call_level {
    CALL_OF_HCCL,
    CALL_OF_ACL,
    CALL_OF_NODE,
    CALL_OF_RUNTIME,
    CALL_OF_CUDA,
    CALL_OF_OPERATOR,
    CALL_LEVEL_COUNT
};

extern const struct call_level_facts {
    const char *name, *prefix; /* in tables, and in the timeline */
    int64_t number;            /* in the database */
} call_levels[CALL_LEVEL_COUNT];

/* Events do not hold it, so it is told from the name. */
enum call_level call_level_of(struct device device, struct text name);
