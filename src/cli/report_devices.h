/* The report's part on what devices did. */
#pragma once

#include "analysis/overview.h"
#include "base/json.h"

void report_devices_as_json(const struct overview *overview, const struct process *rank,
                            struct json *json);
void report_devices_as_text(const struct overview *overview, struct buffer *out);
