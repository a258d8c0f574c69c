#include "analysis/speed/episodes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/quantile.h"

/* That a row inside an episode is slow. */
#define HIT_RATE 0.85
/* Against chance alone making a finding in a run. */
#define ODDS 500
#define LONGEST_LULL 2
#define FEWEST_SCATTERED 4
/* A fault has surely begun after so many slow rows on end. */
#define STEADY_ROWS 5
#define STEADY_SHARE 0.9
#define MOST_FAINT_SHARE 0.1

static bool is_slow(const struct series *series, size_t row)
{
    return series->excess[row] > series->threshold;
}

double series_slow_share(const struct series *series)
{
    size_t slow = 0;
    for (size_t row = 0; row < series->count; row++)
        slow += is_slow(series, row);
    return series->count ? (double)slow / (double)series->count : 0;
}

/* Noise beside an episode, and pauses within it, are far below its usual excess. */
static void mark(const struct series *series, size_t first, size_t last, bool *marked)
{
    double *values = xcalloc(last - first + 1, sizeof *values);
    size_t count = 0;
    for (size_t row = first; row <= last; row++)
        if (is_slow(series, row))
            values[count++] = series->excess[row];
    double floor = quantile(values, count, 0.5) / 2;
    free(values);
    size_t previous = SIZE_MAX;
    for (size_t row = first; row <= last; row++) {
        if (series->excess[row] <= floor)
            continue;
        size_t from = previous != SIZE_MAX && row - previous <= LONGEST_LULL + 1 ? previous : row;
        memset(marked + from, true, row - from + 1);
        previous = row;
    }
}

/* Half the middling excess of the marked rows. */
static double floor_of_marked(const struct series *series, const bool *marked, double *sum)
{
    double *values = xcalloc(series->count, sizeof *values);
    size_t count = 0;
    for (size_t row = 0; row < series->count; row++)
        if (marked[row])
            *sum += values[count++] = series->excess[row];
    double floor = quantile(values, count, 0.5) / 2;
    free(values);
    return floor;
}

/*
 * A few slow rows or a faint episode before a steady fault would date it too early. It begins where
 * slow rows come to outnumber the others.
 */
static void unmark_early_noise(const struct series *series, bool *marked)
{
    double sum = 0, floor = floor_of_marked(series, marked, &sum), faint = 0;
    size_t end = 0, on_end = 0, slow = 0;
    for (; end < series->count && on_end < STEADY_ROWS; end++) {
        bool is_clear = marked[end] && series->excess[end] > floor;
        on_end = is_clear ? on_end + 1 : 0;
        slow += is_clear;
        faint += marked[end] && !is_clear ? series->excess[end] : 0;
    }
    if (on_end < STEADY_ROWS || slow - on_end >= STEADY_ROWS || faint > MOST_FAINT_SHARE * sum)
        return;
    size_t onset = end - on_end, later = 0, later_clear = 0;
    for (size_t row = onset; row < series->count; row++) {
        later += marked[row];
        later_clear += marked[row] && series->excess[row] > floor;
    }
    /* In a fault that comes and goes, the early rows are like the rest. */
    if ((double)later_clear < STEADY_SHARE * (double)later)
        return;
    long lead = 0, best = 0;
    for (size_t row = onset; row-- > 0;) {
        lead += marked[row] && series->excess[row] > floor ? 1 : -1;
        onset = lead > best ? row : onset;
        best = MAX(best, lead);
    }
    /* Too few rows to show that there was ever a time without the fault. */
    if (onset > LONGEST_LULL + 1)
        memset(marked, false, onset);
}

/* Page's cumulative sum of log likelihood ratios. */
double episodes_find(const struct series *series, bool *marked)
{
    memset(marked, false, series->count);
    if (series->chance >= HIT_RATE)
        return 0;
    double hit = log(HIT_RATE / series->chance), miss = log((1 - HIT_RATE) / (1 - series->chance));
    double needed = log((double)(series->count * series->rivals) * ODDS), total = 0;
    for (size_t first = 0; first < series->count; first++) {
        double sum = 0, best = 0;
        size_t last = first;
        for (size_t row = first; row < series->count && sum >= 0 && sum > best - needed; row++) {
            sum += is_slow(series, row) ? hit : miss;
            last = sum > best ? row : last;
            best = MAX(best, sum);
        }
        if (best >= needed && last - first + 1 >= series->shortest) {
            mark(series, first, last, marked);
            total += best;
        }
        first = last;
    }
    if (total > 0)
        unmark_early_noise(series, marked);
    return total;
}

double episodes_find_scattered(const struct series *series, bool *marked)
{
    double count = (double)series->count, share = MIN(series_slow_share(series), 0.99);
    double weight = share <= series->chance
                        ? 0
                        : count * (share * log(share / series->chance) +
                                   (1 - share) * log((1 - share) / (1 - series->chance)));
    bool found =
        share * count > FEWEST_SCATTERED - 0.5 && weight >= log((double)series->rivals * ODDS);
    for (size_t row = 0; row < series->count; row++)
        marked[row] = found && is_slow(series, row);
    return found ? weight : 0;
}
