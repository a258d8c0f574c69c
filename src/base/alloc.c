#include "base/alloc.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *must_exist(void *block)
{
    if (!block) {
        fputs("steptrace: out of memory\n", stderr);
        exit(1);
    }
    return block;
}

void *xcalloc(size_t count, size_t size)
{
    return must_exist(calloc(MAX(count, 1), size));
}

void *xrealloc(void *block, size_t size)
{
    return must_exist(realloc(block, MAX(size, 1)));
}

char *xstrdup(const char *string)
{
    return must_exist(strdup(string));
}

char *xasprintf(const char *format, ...)
{
    char *string;
    va_list values;
    va_start(values, format);
    int size = vasprintf(&string, format, values);
    va_end(values);
    return must_exist(size < 0 ? NULL : string);
}

void *array_grow(void *items, size_t item_size, size_t *capacity, size_t needed)
{
    size_t grown = MAX(needed, MAX(*capacity * 2, 8));
    char *bytes =
        must_exist(grown > SIZE_MAX / item_size ? NULL : realloc(items, grown * item_size));
    memset(bytes + *capacity * item_size, 0, (grown - *capacity) * item_size);
    *capacity = grown;
    return bytes;
}
