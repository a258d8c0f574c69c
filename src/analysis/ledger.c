#include "analysis/ledger.h"

#include <stdlib.h>

size_t ledger_pool_index(struct ledger *ledger, struct pool_id pool)
{
    size_t index = table_add(&ledger->pool_keys, (struct text){(const char *)&pool, sizeof pool});
    ARRAY_RESERVE(ledger->pools, ledger->pool_capacity, index + 1);
    if (index == ledger->pool_count)
        ledger->pools[ledger->pool_count++] = (struct pool_totals){pool, .reserved_bytes = -1};
    return index;
}

size_t ledger_take(struct ledger *ledger, const struct event *event)
{
    size_t index = 0;
    if (event->kind == EVENT_FRAME) {
        stacks_add(&ledger->stacks, &event->frame);
    } else if (event->kind == EVENT_POOL) {
        index = ledger_pool_index(ledger, event->pool.id);
        ledger->pools[index] = event->pool;
    } else if (event->kind == EVENT_SITE) {
        const struct site_id *id = &event->site.id;
        ledger_pool_index(ledger, id->pool);
        index = table_add(&ledger->site_keys, (struct text){(const char *)id, sizeof *id});
        ledger->site_count = ledger->site_keys.count;
        ARRAY_RESERVE(ledger->sites, ledger->site_capacity, ledger->site_count);
        ledger->sites[index] = event->site;
    }
    return index;
}

void ledger_free(struct ledger *ledger)
{
    stacks_free(&ledger->stacks);
    free(ledger->sites);
    free(ledger->pools);
    table_free(&ledger->site_keys);
    table_free(&ledger->pool_keys);
    *ledger = (struct ledger){0};
}
