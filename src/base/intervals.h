/* The union of intervals that come in the order of their ends, in bounded memory. Zeroed is empty.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct intervals {
    struct interval {
        int64_t begin, end;
    } * items; /* the latest, disjoint and in order */
    size_t count, capacity;
    int64_t length;  /* of all, dropped or not */
    int64_t horizon; /* the end of those that were dropped; nothing before it is added */
};

void intervals_add(struct intervals *intervals, int64_t begin, int64_t end);
void intervals_free(struct intervals *intervals);
