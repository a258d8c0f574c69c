/* The grouped stacks of a hang. */
#pragma once

#include "analysis/findings.h"
#include "base/json.h"

/* Every group. */
void finding_stacks_as_json(const struct finding *finding, struct json *json);
/* Those that matter, each line after a line break. */
void finding_stacks_as_text(const struct finding *finding, struct buffer *out);
