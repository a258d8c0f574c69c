#include "collector/timebase.h"

#include "ring/ticks.h"

#define READINGS 3
#define FIRST_WINDOW_NS (2 * NS_PER_MS)
#define RATE_WINDOW_NS NS_PER_SECOND

/* The tightest of a few readings, in case the collector is preempted inside one. */
static struct anchor read_anchor(const struct timebase *timebase)
{
    struct anchor best = {0};
    uint64_t best_width = UINT64_MAX;
    for (int i = 0; i < READINGS; i++) {
        uint64_t before = ticks_now(timebase->cycle_counter);
        int64_t ns = clock_ns(CLOCK_MONOTONIC);
        uint64_t width = ticks_now(timebase->cycle_counter) - before;
        if (width <= best_width) {
            best_width = width;
            best.ticks = timebase->cycle_counter ? before + width / 2 : (uint64_t)ns;
            best.ns = ns + timebase->epoch_offset_ns;
        }
    }
    return best;
}

void timebase_init(struct timebase *timebase, bool cycle_counter)
{
    *timebase = (struct timebase){cycle_counter, .ns_per_tick = 1};
    timebase->epoch_offset_ns = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_MONOTONIC);
    timebase->older = timebase->newer = timebase->now = read_anchor(timebase);
    /* A ring may already hold records that are minutes old, so the rate must be known at once. */
    while (cycle_counter && timebase->now.ns - timebase->older.ns < FIRST_WINDOW_NS)
        timebase_advance(timebase);
}

void timebase_advance(struct timebase *timebase)
{
    struct anchor now = timebase->now = read_anchor(timebase);
    if (now.ns - timebase->newer.ns >= RATE_WINDOW_NS) {
        timebase->older = timebase->newer;
        timebase->newer = now;
    }
    if (now.ticks > timebase->older.ticks && now.ns > timebase->older.ns)
        timebase->ns_per_tick =
            (double)(now.ns - timebase->older.ns) / (double)(now.ticks - timebase->older.ticks);
}
