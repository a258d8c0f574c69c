/*
 * mstx serves one tool. Marks and ranges are passed on to the one that would have got them without
 * us, such as CANN's profiler, which ignores them unless the job has started it.
 */
#pragma once

#include "probes/annotations/names.h"

void other_tool_connect(void);
void other_tool_create_domain(struct kept_name *domain, const char *name);
/* The default domain is NULL. `id` is ours. */
void other_tool_mark(const struct kept_name *domain, const char *message, void *stream);
void other_tool_begin(const struct kept_name *domain, const char *message, void *stream,
                      uint64_t id);
void other_tool_end(uint64_t id);
