/* The parts of the report that are about the ranks together: their traffic and their clocks. */
#pragma once

#include "base/json.h"
#include "cli/report_rows.h"

/* Writes "communication" and "clocks". */
void report_ranks_as_json(const struct overview *overview, struct json *json);
void report_ranks_as_text(const struct overview *overview, const struct report_rows *rows,
                          struct buffer *out);
/* NULL for a rank that has no steps past start-up. */
const struct member_pace *report_pace_of(const struct overview *overview,
                                         const struct process *rank);
