/* Follows the waits back to where they end, and tells a hang there from idleness. */
#pragma once

#include "analysis/trouble/waits.h"

/* The more telling first. */
enum origin_kind {
    ORIGIN_AWAITED,    /* `rank` waits for no other, and holds up `meeting` */
    ORIGIN_DEADLOCK,   /* `rank` is the odd one in a circle of waits, and holds up `meeting` */
    ORIGIN_UNRECORDED, /* `meeting` has members without a record; `rank` waits in it */
    ORIGIN_INSIDE,     /* `meeting` lacks nobody; `rank` waits in it */
    ORIGIN_ALONE,      /* nobody is known to wait for `rank` */
};

struct origin {
    enum origin_kind kind;
    const struct waiter *rank;
    const struct meeting *meeting;
};

/* Empty unless the job hangs. */
struct origins {
    struct origin *items; /* the most telling first */
    size_t count, capacity;
};

void origins_find(struct origins *origins, const struct waits *waits);
