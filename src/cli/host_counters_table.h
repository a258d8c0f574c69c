/* The counters of hosts and devices, for each chosen process and machine. */
#pragma once

#include "base/json.h"
#include "model/source.h"

/* Adds nothing if none were recorded. */
void host_counters_as_text(struct source *source, const struct selection *selection,
                           struct buffer *out);
/* Writes the array "counters". */
void host_counters_as_json(struct source *source, const struct selection *selection,
                           struct json *json);
