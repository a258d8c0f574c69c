#include "base/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *checked(void *block)
{
    if (!block) {
        fputs("steptrace: out of memory\n", stderr);
        exit(1);
    }
    return block;
}

void *xcalloc(size_t count, size_t size)
{
    return checked(calloc(MAX(count, 1), size));
}

void *xrealloc(void *block, size_t size)
{
    return checked(realloc(block, MAX(size, 1)));
}

char *xstrdup(const char *string)
{
    return checked(strdup(string));
}

char *xasprintf(const char *format, ...)
{
    char *string;
    va_list values;
    va_start(values, format);
    int size = vasprintf(&string, format, values);
    va_end(values);
    return checked(size < 0 ? NULL : string);
}

void *array_grow(void *items, size_t item_size, size_t *capacity, size_t needed)
{
    size_t grown = MAX(needed, MAX(*capacity * 2, 8));
    char *bytes = checked(reallocarray(items, grown, item_size));
    memset(bytes + *capacity * item_size, 0, (grown - *capacity) * item_size);
    *capacity = grown;
    return bytes;
}
