#include "model/whereabouts.h"

#define NAMES_SHOWN 8

void whereabouts_list(const struct table *names, struct buffer *out)
{
    for (uint32_t i = 0; i < MIN(names->count, NAMES_SHOWN); i++) {
        struct text name = table_text(names, i);
        buffer_printf(out, "%s%.*s", i ? ", " : "", (int)name.size, name.data);
    }
    if (names->count > NAMES_SHOWN)
        buffer_printf(out, " and %zu more", names->count - NAMES_SHOWN);
}

void whereabouts_describe(const struct number_set *ranks, const struct table *hosts,
                          struct buffer *out)
{
    number_set_describe(ranks, "rank", out);
    if (hosts->count)
        buffer_add_string(out, " on ");
    whereabouts_list(hosts, out);
}
