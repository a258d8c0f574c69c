/* The one walk behind every timeline format: from events to whole slices and counters on tracks. */
#pragma once

#include "base/output.h"
#include "export/sink.h"
#include "model/source.h"

/* Drains `out`, to which the sink adds, as it goes, and stops early once a write has failed. */
void timeline_walk(struct source *source, const struct selection *selection, struct sink *sink,
                   struct output *out);
