/* What a reader of any result must know: what was not traced, was lost, or is still running. */
#pragma once

#include "model/source.h"

#define CAVEAT_NO_END "No end is recorded: the job is still running, or its recording was cut off."

/* Adds to the source's notes. Ranks that share a note are named together. */
void caveats_note(struct source *source, const struct selection *selection);
