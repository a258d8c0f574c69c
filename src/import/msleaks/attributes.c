#include "import/msleaks/attributes.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

static bool is_padding(char c)
{
    return c == ' ' || c == '"' || c == '{' || c == '}';
}

static struct text trimmed(const char *begin, const char *end)
{
    while (begin < end && is_padding(*begin))
        begin++;
    while (begin < end && is_padding(end[-1]))
        end--;
    return (struct text){begin, (size_t)(end - begin)};
}

struct text attribute_find(struct text attributes, const char *key)
{
    const char *end = attributes.data + attributes.size;
    for (const char *at = attributes.data, *next; at < end; at = next + (next < end)) {
        next = memchr(at, ',', (size_t)(end - at)) ?: end;
        const char *colon = memchr(at, ':', (size_t)(next - at));
        if (colon && text_equal(trimmed(at, colon), text_of(key)))
            return trimmed(colon + 1, next);
    }
    return text_of("");
}

bool attribute_number(struct text text, uint64_t *value)
{
    char digits[24], *end;
    text_copy(digits, sizeof digits, text);
    if (!isdigit((uint8_t)digits[*digits == '-']))
        return false;
    errno = 0;
    uint64_t number = strtoull(digits, &end, tolower((uint8_t)digits[1]) == 'x' ? 16 : 10);
    if (errno || (size_t)(end - digits) != text.size)
        return false;
    *value = number;
    return true;
}

int64_t attribute_integer(struct text attributes, const char *key, int64_t otherwise)
{
    uint64_t value;
    return attribute_number(attribute_find(attributes, key), &value) ? (int64_t)value : otherwise;
}
