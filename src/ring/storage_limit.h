/* The value of --storage-limit. */
#pragma once

#include "base/error.h"

#define DEFAULT_STORAGE_LIMIT 2000000000LL
#define SMALLEST_STORAGE_LIMIT 1000000LL

/* Such as "200MB". Gives the default for NULL, and after a mistake. */
int storage_limit_parse(const char *value, int64_t *bytes, struct error *err);
