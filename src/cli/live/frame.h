/* One screenful of `watch`. */
#pragma once

#include "cli/live/view.h"
#include "cli/terminal.h"

void frame_of_view(const struct live_view *view, const char *shown_path,
                   const struct terminal *terminal, struct buffer *out);
