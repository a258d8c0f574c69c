/* A view in words and rows, for a screen or a log. */
#pragma once

#include "cli/live/view.h"

/* "Step 120; 33.1 ms a step; 2 ranks running; up to 1.20 GiB of tensors." */
void summary_of_view(const struct live_view *view, struct buffer *out);
/* The time that it has run, or how it ended. */
void summary_of_attempt(const struct live_view *view, struct buffer *out);
/* At most `rows` lines with the heading. If the ranks do not all fit, the worst come first. */
void summary_of_ranks(const struct live_view *view, size_t rows, size_t columns,
                      struct buffer *out);
