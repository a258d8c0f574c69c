/* msprof_<time>.json and trace_view.json. */
#pragma once

#include "import/ascend/capture.h"
#include "import/ascend/layout.h"

enum maker timeline_recognise(const char *path, struct text head);
/* Reads the slices as one. Says whether they had mstx's ranges. */
int timeline_read(struct capture *capture, const struct part_files *slices, bool *has_ranges,
                  struct error *err);
