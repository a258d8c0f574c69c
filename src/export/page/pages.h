/* The report and the comparison, each as one HTML file that needs no other. */
#pragma once

#include "analysis/compare.h"
#include "analysis/overview.h"
#include "export/exporter.h"

/* Both read the runs again, and add to their notes. The caller opens and commits `out`. */
void report_page_write(const struct run_part *part, const struct overview *overview,
                       struct output *out);
void comparison_page_write(const struct comparison *comparison,
                           const struct compare_request *request,
                           const char *const names[SIDE_COUNT], struct output *out);
