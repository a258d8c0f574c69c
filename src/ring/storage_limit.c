#include "ring/storage_limit.h"

#include <strings.h>

#include "base/number_list.h"
#include "base/text.h"

/* 0 for an unknown unit. */
static int64_t unit_bytes(const char *unit)
{
    static const char *const names[][3] = {
        {"", "B", "B"},     {"K", "KB", "KiB"}, {"M", "MB", "MiB"},
        {"G", "GB", "GiB"}, {"T", "TB", "TiB"},
    };
    int64_t decimal = 1, binary = 1;
    for (size_t i = 0; i < COUNT_OF(names); i++, decimal *= 1000, binary *= 1024)
        for (size_t form = 0; form < COUNT_OF(names[i]); form++)
            if (strcasecmp(unit, names[i][form]) == 0)
                return form == 2 ? binary : decimal;
    return 0;
}

/* Not by strtod, which follows the job's locale. */
int storage_limit_parse(const char *value, int64_t *bytes, struct error *err)
{
    static const char digits[] = "0123456789";
    *bytes = DEFAULT_STORAGE_LIMIT;
    if (!value)
        return 0;
    const char *point = value + strspn(value, digits), *fraction = point + (*point == '.');
    const char *end = fraction + strspn(fraction, digits);
    int64_t unit = unit_bytes(end + (*end == ' ')), sum = 0;
    if (!unit || (point == value && end == fraction))
        return error_set(err, "bad storage limit: '%s' is not a size such as 200MB or 1.5GiB",
                         value);
    for (const char *at = value; at < point && sum <= NUMBER_MAX; at++)
        sum = sum * 10 + (*at - '0') * unit;
    int64_t part = 0;
    for (const char *at = end; at-- > fraction;)
        part = (part + (*at - '0') * unit) / 10;
    sum += part;
    if (sum > NUMBER_MAX)
        return error_set(err, "bad storage limit: '%s' is over 1000TB", value);
    if (sum < SMALLEST_STORAGE_LIMIT)
        return error_set(err,
                         "a storage limit of '%s' is too small to be kept: the files being written "
                         "and the room to age old ones take 1MB",
                         value);
    *bytes = sum;
    return 0;
}
