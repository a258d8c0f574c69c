/* Ranks with their hosts, in words. */
#pragma once

#include "base/number_set.h"
#include "base/table.h"

/* "a, b, c", or the first few "and 12 more". */
void whereabouts_list(const struct table *names, struct buffer *out);
/* "ranks 8-15 on node2", or the ranks alone if there are no hosts. */
void whereabouts_describe(const struct number_set *ranks, const struct table *hosts,
                          struct buffer *out);
