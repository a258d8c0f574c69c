#include "collector/progress.h"

#include "base/macros.h"
#include "base/median.h"

/* More than a loop that waits and logs will write, or than threads that only monitor will use. */
#define THREAD_BYTES_PER_WINDOW 4096
#define BYTES_PER_MS 100
#define CPU_SHARE 16
/* On a crowded machine wanting a CPU counts too, but a thread that only polls queues as well. */
#define MOST_QUEUED_PER_CPU 3

static struct visited_place *visit(struct progress *progress, uint32_t stack, int64_t now_ns)
{
    struct visited_place *stalest = progress->places;
    for (size_t i = 0; i < progress->place_count; i++) {
        if (progress->places[i].stack == stack)
            return &progress->places[i];
        if (progress->places[i].last_ns < stalest->last_ns)
            stalest = &progress->places[i];
    }
    if (progress->place_count < PLACES_KEPT)
        stalest = &progress->places[progress->place_count++];
    *stalest = (struct visited_place){stack, progress->glance_count ? now_ns : progress->made_ns};
    return stalest;
}

void progress_take_glance(struct progress *progress, uint32_t stack, int64_t now_ns)
{
    if (progress->places_since_ns != progress->made_ns) {
        progress->places_since_ns = progress->made_ns;
        progress->place_count = progress->glance_count = 0;
    }
    struct visited_place *place = visit(progress, stack, now_ns);
    place->last_ns = now_ns;
    progress->first_seen_ns[progress->glance_count++ % RECENT_GLANCES] = place->first_ns;
}

void progress_take_counters(struct progress *progress, struct work_counters counters,
                            bool cpu_is_progress, int64_t window_ns, int64_t now_ns)
{
    const struct work_counters *before = &progress->counted;
    bool comparable = progress->counted_ns >= progress->made_ns;
    int64_t own_ns = cpu_is_progress ? counters.own_cpu_ns - before->own_cpu_ns : 0;
    int64_t cpu_ns = counters.children_cpu_ns - before->children_cpu_ns + own_ns +
                     MIN(counters.queued_ns - before->queued_ns, MOST_QUEUED_PER_CPU * own_ns);
    if (comparable && (counters.thread_bytes - before->thread_bytes >= THREAD_BYTES_PER_WINDOW ||
                       counters.bytes - before->bytes > window_ns / NS_PER_MS * BYTES_PER_MS ||
                       cpu_ns > window_ns / CPU_SHARE))
        progress->made_ns = now_ns;
    else if (comparable && now_ns - progress->counted_ns < window_ns)
        return;
    progress->counted = counters;
    progress->counted_ns = now_ns;
}

int64_t progress_last_ns(const struct progress *progress)
{
    size_t count = MIN(progress->glance_count, RECENT_GLANCES);
    if (!count || progress->places_since_ns != progress->made_ns)
        return progress->made_ns;
    return median_of_few(progress->first_seen_ns, count);
}
