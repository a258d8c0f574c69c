/* The view and its changes as JSON, one object a line. */
#pragma once

#include "cli/live/view.h"

void changes_finding_as_json(const struct live_view *view, const struct finding *finding,
                             struct buffer *out);
void changes_view_as_json(const struct live_view *view, struct buffer *out);
