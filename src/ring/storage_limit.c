#include "ring/storage_limit.h"

int storage_limit_parse(const char *value, int64_t *bytes, struct error *err)
{
    *bytes = DEFAULT_STORAGE_LIMIT;
    return value ? error_set(err, "a storage limit cannot be set") : 0;
}
