#include "export/flows.h"

uint64_t flows_begin(struct flows *flows, uint64_t link)
{
    if (flows->recent.count == FLOWS_KEPT) {
        map_free(&flows->older);
        flows->older = flows->recent;
        flows->recent = (struct map){0};
    }
    if (flows->older.count)
        map_remove(&flows->older, link);
    return *map_at(&flows->recent, link) = ++flows->last;
}

static uint64_t take(struct map *map, uint64_t link)
{
    const uint64_t *found = map_find(map, link);
    uint64_t arrow = found ? *found : 0;
    if (found)
        map_remove(map, link);
    return arrow;
}

uint64_t flows_end(struct flows *flows, uint64_t link)
{
    uint64_t arrow = take(&flows->recent, link);
    return arrow ? arrow : take(&flows->older, link);
}

void flows_forget(struct flows *flows)
{
    map_free(&flows->recent);
    map_free(&flows->older);
}
