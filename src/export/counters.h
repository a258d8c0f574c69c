/*
 * The tracks of one process's memory and imported counters. Values are sent only when they change,
 * so this needs every event from the process's start, and repeats what it knows where a selected
 * part begins.
 */
#pragma once

#include "analysis/step_windows.h"
#include "export/tracks.h"

/* `windows` is NULL unless the process goes by the steps of its rank. All must outlive it. */
struct counters *counters_begin(struct tracks *tracks, const struct selection *selection,
                                const struct step_windows *windows, int64_t origin_ns);
void counters_take(struct counters *counters, const struct event *event);
/* Frees it. */
void counters_end(struct counters *counters);
