/* Why an attempt other than the one at hand died. */
#pragma once

#include "cli/reading.h"

/* Adds the message of its crash or hang, unescaped. `attempt` is from 1. False if it has none. */
bool death_of_attempt(const struct reading *reading, int64_t attempt, struct buffer *out);
