#include "analysis/counters.h"

#include <stdlib.h>

#include "base/map.h"
#include "base/table.h"

/* Of a double's 52, which leaves 128 buckets to each doubling. */
#define DROPPED_BITS 45

struct tally {
    struct counter_summary summary;
    struct map bucket_counts, bucket_tops;
    int64_t sample_count;
    double sum;
};

struct tallies {
    struct tally *items;
    size_t count, capacity;
};

/* The bits of doubles that are not negative sort as the doubles do. */
union ordered {
    double value;
    uint64_t bits;
};

static void add_sample(struct tally *tally, double value)
{
    uint64_t bits = (union ordered){value}.bits;
    ++*map_at(&tally->bucket_counts, bits >> DROPPED_BITS);
    uint64_t *top = map_at(&tally->bucket_tops, bits >> DROPPED_BITS);
    *top = MAX(*top, bits);
    tally->sample_count++;
    tally->sum += value;
    tally->summary.peak = MAX(tally->summary.peak, value);
}

static void add_interval(void *context, const struct host_interval *interval)
{
    struct tallies *tallies = context;
    tallies->count = interval->series_count;
    ARRAY_RESERVE(tallies->items, tallies->capacity, tallies->count);
    for (size_t i = 0; i < tallies->count; i++) {
        const struct counter_series *series = &interval->series[i];
        struct counter_summary *summary = &tallies->items[i].summary;
        if (!series->is_read)
            continue;
        summary->counter = series->counter;
        STRING_COPY(summary->device, series->device);
        summary->last = series->value;
        summary->readings++;
        if (series->growth >= 0 || !measure_is_total(host_counter_measure(series->counter))) {
            summary->total = saturating_add(summary->total, series->growth);
            summary->elapsed_ns += interval->end_ns - interval->begin_ns;
        }
        double value = host_interval_value(interval, i);
        if (value >= 0)
            add_sample(&tallies->items[i], value);
    }
}

static int by_falling_key(const void *left, const void *right)
{
    const struct map_entry *a = left, *b = right;
    return (a->key < b->key) - (a->key > b->key);
}

/* The map is of no use afterwards. */
static double take_98th_percentile(struct tally *tally)
{
    struct map *counts = &tally->bucket_counts;
    qsort(counts->entries, counts->capacity, sizeof *counts->entries, by_falling_key);
    int64_t allowed_above = tally->sample_count * 2 / 100;
    const struct map_entry *bucket = counts->entries;
    while (!bucket->used || (allowed_above -= (int64_t)bucket->value) >= 0)
        bucket++;
    return (union ordered){.bits = *map_at(&tally->bucket_tops, bucket->key)}.value;
}

static struct counter_summary finish(struct tally *tally)
{
    struct counter_summary summary = tally->summary;
    enum measure measure = host_counter_measure(summary.counter);
    if (!measure_is_total(measure)) {
        summary.total = -1;
        summary.mean = tally->sample_count ? tally->sum / (double)tally->sample_count : -1;
    } else {
        summary.mean =
            summary.elapsed_ns ? measure_rate(measure, summary.total, summary.elapsed_ns) : -1;
    }
    /* A brief last interval counts towards the mean alone. */
    summary.peak = tally->sample_count ? MAX(summary.peak, summary.mean) : -1;
    summary.p98 = tally->sample_count ? take_98th_percentile(tally) : -1;
    map_free(&tally->bucket_counts);
    map_free(&tally->bucket_tops);
    return summary;
}

static enum host_counter first_of_its_group(const struct counter_summary *summary)
{
    if (summary->counter >= FIRST_CARD_COUNTER)
        return FIRST_CARD_COUNTER;
    if (!*summary->device)
        return summary->counter;
    return summary->counter >= RDMA_SPEED      ? RDMA_SPEED
           : summary->counter >= NETWORK_SPEED ? NETWORK_SPEED
                                               : DISK_READ;
}

static int by_group(const void *left, const void *right)
{
    const struct counter_summary *a = left, *b = right;
    int order = (int)first_of_its_group(a) - (int)first_of_its_group(b);
    order = order ? order : strverscmp(a->device, b->device);
    return order ? order : (int)a->counter - (int)b->counter;
}

struct counter_summaries counters_summarise(struct source *source,
                                            const struct selection *selection,
                                            const struct process *process)
{
    struct tallies tallies = {0};
    host_readings_walk(source, selection, process, add_interval, &tallies);
    struct counter_summaries all = {xcalloc(tallies.count, sizeof *all.items)};
    struct table active_devices = {0};
    for (size_t i = 0; i < tallies.count; i++) {
        all.items[i] = finish(&tallies.items[i]);
        if (all.items[i].total > 0 || all.items[i].counter >= FIRST_CARD_COUNTER)
            table_add(&active_devices, text_of(all.items[i].device));
    }
    for (size_t i = 0; i < tallies.count; i++) {
        struct text device = text_of(all.items[i].device);
        if (all.items[i].readings &&
            (!device.size || table_find(&active_devices, device) != TABLE_MISSING))
            all.items[all.count++] = all.items[i];
    }
    qsort(all.items, all.count, sizeof *all.items, by_group);
    table_free(&active_devices);
    free(tallies.items);
    return all;
}
