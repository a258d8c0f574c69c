#include "collector/stream_collectives.h"

bool stream_collectives_take(struct stream_collectives *collectives, struct watched *watched,
                             const struct drained *record)
{
    (void)collectives;
    (void)watched;
    (void)record;
    return false;
}

void stream_collectives_free(struct stream_collectives *collectives)
{
    (void)collectives;
}
