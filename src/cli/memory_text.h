/* `steptrace memory` in words. */
#pragma once

#include "analysis/findings.h"
#include "cli/reading.h"

/* Shows `holders` lines for each pool, and fills `findings`. */
void memory_as_text(struct reading *reading, size_t holders, struct findings *findings,
                    struct buffer *out);
