#include "base/host_list.h"

#include <stdlib.h>

#define MOST_NAMES (1 << 20)
#define MOST_DIGITS 9

struct expansion {
    struct table *names;
    struct buffer name;
    size_t made;
};

/* Gives the number of digits, or 0. */
static int scan_number(const char **at, long *number)
{
    size_t digits = strspn(*at, "0123456789");
    if (digits > MOST_DIGITS)
        return 0;
    *number = strtol(*at, NULL, 10);
    *at += digits;
    return (int)digits;
}

/* Completes the name so far in every way. Gives the end of its pattern, or NULL. */
static const char *expand(struct expansion *expansion, const char *at)
{
    struct buffer *name = &expansion->name;
    size_t plain = strcspn(at, "[,");
    if (plain)
        buffer_add(name, at, plain);
    at += plain;
    if (*at != '[') {
        table_add(expansion->names, buffer_text(name));
        return ++expansion->made <= MOST_NAMES && name->size ? at : NULL;
    }
    const char *closing = strchr(at, ']'), *end = NULL;
    for (size_t stem = name->size; closing && at < closing;) {
        long first = 0, last;
        at++;
        int width = scan_number(&at, &first);
        last = first;
        if (*at == '-' && (at++, !scan_number(&at, &last)))
            return NULL;
        if (!width || last < first || (*at != ',' && at != closing))
            return NULL;
        for (long number = first; number <= last; number++) {
            name->size = stem;
            buffer_printf(name, "%0*ld", width, number);
            if (!(end = expand(expansion, closing + 1)))
                return NULL;
        }
    }
    return end;
}

bool host_list_expand(const char *list, struct table *names)
{
    struct expansion expansion = {names};
    while (list && *list) {
        expansion.name.size = 0;
        list = expand(&expansion, list + (*list == ','));
    }
    buffer_free(&expansion.name);
    return list != NULL;
}
