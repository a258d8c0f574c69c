/* A rank's recent steps and its memory. Each look reads only what has been written since. */
#pragma once

#include "cli/live/view.h"

/* A zeroed rank starts afresh, and so does one whose process has changed. */
void figures_update(struct live_rank *rank, struct source *source, const struct process *process,
                    const _Atomic bool *is_cut);
/* Its record has been seen not to grow for `seen_ns`; or briefly, if it was `old_ns` old then. */
bool figures_have_stopped(const struct live_rank *rank, int64_t seen_ns, int64_t old_ns);
/* Its record looked old at first sight, which is too recent to tell whether it grows. */
bool figures_are_unsure(const struct live_rank *rank);
void figures_free(struct live_rank *rank);
