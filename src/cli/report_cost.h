/* What was recorded in detail, what recording cost, and what was lost. */
#pragma once

#include "analysis/overview.h"
#include "base/json.h"

void report_cost_as_text(const struct overview *overview, struct buffer *out);
void report_cost_as_json(const struct overview *overview, struct json *json);
void report_rank_cost_as_json(const struct rank_overview *rank, struct json *json);
