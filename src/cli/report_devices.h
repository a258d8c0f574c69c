/* The report's part on what devices did. */
#pragma once

#include "base/json.h"
#include "cli/report_rows.h"

void report_devices_as_json(const struct overview *overview, const struct process *rank,
                            struct json *json);
void report_devices_as_text(const struct overview *overview, const struct report_rows *rows,
                            struct buffer *out);
