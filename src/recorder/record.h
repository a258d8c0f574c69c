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
/* The same, with the thread's stack. */
uint64_t record_call_begin(enum span_kind kind, enum phase phase, enum activity activity,
                           struct text name);
/* From any thread. Both accept 0. */
void record_span_end(uint64_t id);
void record_gc_end(uint64_t id, struct gc_result result);

/* A call that has just returned. It never attaches. */
void record_system_call(struct text name, struct text file, enum activity activity,
                        int64_t duration_ns, int64_t bytes);
/* Copies and stamps a record that the caller has laid out, with a padded size. */
bool record_whole(const struct record *whole, enum priority priority);
/* Detail that was lost before it reached us. Not from a signal handler. */
void record_losses(uint64_t count);

/* Inside a step. */
void record_detail_switch(bool on);
void record_mark(struct text name);
void record_step(enum step_source source, int64_t ended, int64_t next, unsigned boundary_flags);

/* The blocks that the operator just begun was given. */
void record_accesses(const uint64_t *addresses, size_t count);
