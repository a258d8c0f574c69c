/* CPython's three formats of line table. */
#pragma once

#include "base/text.h"

/* The line of the instruction at that byte offset, or 0 if it has none. Any bytes will do. */
uint32_t python_line_at(struct text table, int minor_version, int32_t first_line, uint32_t offset);
