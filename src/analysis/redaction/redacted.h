/*
 * A source without what tells where a job ran and whose it is. It passes on only the fields that it
 * knows, so whatever reads it can show all that it gets.
 */
#pragma once

#include "analysis/redaction/scrubber.h"
#include "model/source.h"

/*
 * Takes over `inner`, which was opened from `path` and is not aligned yet. Sources that share a
 * scrubber share their pseudonyms. It must outlive them.
 */
struct source *source_redact(struct source *inner, const char *path, struct scrubber *scrubber);
