/* Decodes a Python str, in the job's own memory or in a copy. */
#pragma once

#include "base/text.h"

#define PYTHON_STRING_HEAD 40
#define PYTHON_STRING_MAX_EXTENT(capacity) (72 + 4 * (capacity))

/* How many bytes of the object python_string_text() reads, judging by its head. */
size_t python_string_extent(const char *head, int minor_version, size_t capacity);
/* UTF-8, in the string itself or else in `room`, and cut to fit. */
struct text python_string_text(const char *string, int minor_version, char *room, size_t capacity);
