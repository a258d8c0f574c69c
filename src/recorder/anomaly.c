#include "recorder/anomaly.h"

#include "base/macros.h"
#include "base/median.h"

#define SLOW_BY_ONE_IN 5
/* Less is the noise of a busy machine. */
#define LEAST_LOST_NS (100 * NS_PER_MS)
/* A verdict needs up to 8 slow steps without detail. */
#define LASTING_STEPS 10
#define LONGEST_WATCH 256

static void take_usual(struct anomaly_watch *watch, int64_t ns)
{
    watch->recent_ns[watch->count++ % USUAL_STEPS] = ns;
    if (watch->count < USUAL_STEPS || watch->count % USUAL_STEPS == 0)
        watch->usual_ns = median_of_few(watch->recent_ns, (size_t)MIN(watch->count, USUAL_STEPS));
}

bool anomaly_take_step(struct anomaly_watch *watch, int64_t ns)
{
    int64_t excess_ns = ns - watch->usual_ns;
    bool is_slow = watch->count >= USUAL_STEPS && excess_ns > watch->usual_ns / SLOW_BY_ONE_IN;
    if (is_slow) {
        watch->slow_steps++;
        watch->lost_ns += excess_ns;
    }
    bool matters = watch->lost_ns >= MAX(watch->usual_ns, LEAST_LOST_NS);
    if (is_slow && watch->slow_steps < (matters ? LASTING_STEPS : LONGEST_WATCH))
        return false;
    /* What lasts is the new usual. */
    if (is_slow)
        watch->count = 0;
    watch->slow_steps = watch->lost_ns = 0;
    take_usual(watch, ns);
    return matters;
}
