/* A rank's recent steps and its memory. Each look reads only what has been written since. */
#pragma once

#include "cli/live/view.h"

/* A zeroed rank starts afresh, and so does one whose process has changed. */
void figures_update(struct live_rank *rank, struct source *source, const struct process *process,
                    const _Atomic bool *is_cut);
/* For how long its record has not grown. */
int64_t figures_silence_ns(const struct live_rank *rank);
void figures_free(struct live_rank *rank);
