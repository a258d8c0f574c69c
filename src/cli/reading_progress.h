/* Shows on a terminal how far the reading of a source has got, whatever reads it. */
#pragma once

#include "model/source.h"

void reading_progress_show(struct source *source, const struct selection *selection);
