#include "import/kineto/pauses.h"

#include "base/alloc.h"

#define SHORTEST_PAUSE_NS (100 * NS_PER_US)
#define MAX_PAUSES (1 << 19)
/* A call's thread wakes the waiter first, and may get a core to end its range only later. */
#define LATE_END_NS (5 * NS_PER_MS)

void kineto_pauses_take_work(struct kineto_pauses *pauses, uint32_t thread, int64_t begin_ns,
                             int64_t end_ns)
{
    if (pauses->busy_until_ns && begin_ns - pauses->busy_until_ns >= SHORTEST_PAUSE_NS &&
        pauses->count < MAX_PAUSES) {
        ARRAY_RESERVE(pauses->items, pauses->capacity, pauses->count + 1);
        pauses->items[pauses->count++] = (struct pause){{pauses->busy_until_ns, begin_ns}};
    }
    pauses->thread = thread;
    pauses->busy_until_ns = MAX(pauses->busy_until_ns, end_ns);
}

static size_t first_to_end_from(const struct kineto_pauses *pauses, int64_t time_ns)
{
    size_t low = 0, high = pauses->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (pauses->items[middle].whole.end < time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int64_t kineto_pauses_take_call(struct kineto_pauses *pauses, int64_t begin_ns, int64_t end_ns)
{
    struct pause *best = NULL;
    struct interval wait = {0};
    for (size_t i = first_to_end_from(pauses, end_ns - LATE_END_NS);
         i < pauses->count && pauses->items[i].whole.begin < end_ns; i++) {
        struct interval pause = pauses->items[i].whole;
        struct interval shared = {MAX(begin_ns, pause.begin), MIN(end_ns, pause.end - 1)};
        if (shared.end - shared.begin > MAX(wait.end - wait.begin, end_ns - shared.end)) {
            best = &pauses->items[i];
            wait = shared;
        }
    }
    if (!best)
        return end_ns;
    best->wait.begin = best->wait.end ? MIN(best->wait.begin, wait.begin) : wait.begin;
    /* A wait that ended with its call, and not after it, would seem not to have needed it. */
    best->wait.end = MAX(best->wait.end, wait.end + 1);
    return wait.end;
}

void kineto_pauses_flush(const struct kineto_pauses *pauses, struct feed *feed)
{
    struct span span = {.kind = SPAN_WAIT,
                        .name = text_of("wait (inferred)"),
                        .activity = ACTIVITY_COLLECTIVE_WAIT};
    for (size_t i = 0; i < pauses->count; i++) {
        span.begin_ns = pauses->items[i].wait.begin;
        if (pauses->items[i].wait.end)
            feed_span(feed, pauses->thread, &span, pauses->items[i].wait.end);
    }
}
