/* A dump's Attr column: {key:value,...} in CSV, and the same with quotes in a database. */
#pragma once

#include "base/text.h"

/* Up to the value's first comma. Empty if the key is missing. */
struct text attribute_find(struct text attributes, const char *key);
/* Decimal, perhaps negative, or hexadecimal after 0x. False for anything else. */
bool attribute_number(struct text text, uint64_t *value);
/* `otherwise` if it is missing or no number. */
int64_t attribute_integer(struct text attributes, const char *key, int64_t otherwise);
