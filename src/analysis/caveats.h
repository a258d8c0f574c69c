/* What a reader of any result must know: what was not traced, was lost, or is still running. */
#pragma once

#include "model/source.h"

/* Adds to the source's notes. Ranks that share a note are named together. */
void caveats_note(struct source *source, const struct selection *selection);
