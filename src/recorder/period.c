#include "recorder/period.h"

#include <string.h>

/* Less than this is no loop: start-up code too makes the same call a few times. */
#define FEWEST_ROUNDS 3
#define FEWEST_CALLS 8
#define CALLS_TO_REPLACE_A_LOOP (2 * LONGEST_PERIOD)

static int64_t adopt_shortest_loop(struct period *period)
{
    for (int length = 1; length <= LONGEST_PERIOD; length++) {
        int64_t calls = period->matched[length - 1] + length;
        if (calls < FEWEST_CALLS || calls < FEWEST_ROUNDS * length || calls % length)
            continue;
        period->closer = period->recent[0];
        period->calls_since_closer = period->closers_seen = period->closers_per_round = 0;
        for (int i = 0; i < length; i++)
            period->closers_per_round += period->recent[i] == period->closer;
        return calls / length;
    }
    return 0;
}

int64_t period_add(struct period *period, uint64_t call)
{
    for (int i = 0; i < LONGEST_PERIOD; i++)
        period->matched[i] = period->recent[i] == call ? period->matched[i] + 1 : 0;
    memmove(period->recent + 1, period->recent, sizeof period->recent - sizeof call);
    period->recent[0] = call;
    if (call == period->closer) {
        period->calls_since_closer = 0;
        period->closers_seen = (period->closers_seen + 1) % period->closers_per_round;
        return period->closers_seen == 0;
    }
    bool has_loop = period->closer && ++period->calls_since_closer < CALLS_TO_REPLACE_A_LOOP;
    return has_loop ? 0 : adopt_shortest_loop(period);
}
