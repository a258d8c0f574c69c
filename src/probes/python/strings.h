/* Reads a str that cannot change, without the GIL. */
#pragma once

#include "probes/python/api.h"

/* UTF-8, in the string itself or else in `room`, and cut to fit. */
struct text python_read_string(const char *string, char *room, size_t capacity);
/* Needs the GIL. Whether strings of every width read rightly. */
bool python_check_strings(void);
