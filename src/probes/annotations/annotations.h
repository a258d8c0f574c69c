/* What mstx and NVTX have in common: marks and ranges in domains, and the range that is a step. */
#pragma once

#include "probes/annotations/names.h"

/* The default domain is NULL. */
void annotation_mark(const struct kept_name *domain, struct text message);
/* Gives an id that is not 0, whether or not the range is recorded. */
uint64_t annotation_begin(const struct kept_name *domain, struct text message);
/* From any thread. */
void annotation_end(uint64_t id);

/* Both vendors give an injected tool the addresses of the slots that they call through. */
typedef void (*annotation_handler)(void);
typedef int (*slot_table_getter)(int module, annotation_handler ***table, unsigned *size);

/* `handlers` is indexed as the table is, and NULL leaves a slot alone. */
static inline void annotation_fill_slots(annotation_handler **table, unsigned size,
                                         const annotation_handler *handlers, size_t count)
{
    for (size_t i = 1; table && i < size && i < count; i++)
        if (table[i] && handlers[i])
            *table[i] = handlers[i];
}
