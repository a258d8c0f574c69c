/* Writes events from the calling thread. Names are copied, and cut at RECORD_MAX_NAME. */
#pragma once

#include "ring/layout.h"

/* Operators nest on their thread, and are the first to be dropped. */
void record_operator_begin(enum span_kind kind, struct text name, struct text shapes,
                           uint64_t link);
/* `still_open` counts operators that began later and have not ended, normally none. */
void record_operator_end(uint32_t span_flags, uint32_t still_open);

/* Gives the span's id, or 0 if it was not recorded. */
uint64_t record_span_begin(enum span_kind kind, enum phase phase, struct text name);
/* From any thread. Accepts 0. */
void record_span_end(uint64_t id);

/* Operators were turned off inside the step. */
void record_detail_end(void);
void record_mark(struct text name);
void record_step(enum step_source source, int64_t ended, int64_t next, unsigned boundary_flags);

/* Call after the real allocation and before the real free, since addresses are reused. */
void record_allocation(enum pool pool, const void *address, uint64_t bytes, uint32_t stack);
/* For a block that was not recorded, the collector ignores it. It never attaches. */
void record_free(enum pool pool, const void *address);
void record_out_of_memory(enum pool pool, uint64_t bytes, uint32_t stack);
/* The tensor block at this address holds parameters. */
void record_weights(const void *address);
