#include "trace/ageing/sums.h"

#include <stdlib.h>

/* Several steps together have these flags only if each of them does. */
#define IN_ALL_STEPS (STEP_DETAIL_AGED | STEP_FOLLOWS_ANOMALY | STEP_SCHEDULER_KNOWN)
#define MAX_COUNTERS 65536
#define KEY(id) ((struct text){(const char *)&(id), sizeof(id)})

/* A sum has what its steps allocated, what the last left alive, and the shares of their top peak.
 */
struct summed_site {
    struct site now, sum, written;
    uint32_t pool;
    bool is_written;
};

struct summed_pool {
    struct pool_totals now, sum, written;
    bool is_known, is_written, has_peaked;
};

/* Two for each name: its last value, and for the resident size, its highest. */
struct held_counter {
    int64_t time_ns, step, value;
    uint64_t serial; /* 0 if nothing is held */
    uint32_t name, unit, thread;
};

static uint32_t pool_index(struct sums *sums, struct pool_id id)
{
    uint32_t index = table_add(&sums->pool_keys, KEY(id));
    ARRAY_RESERVE(sums->pools, sums->pool_capacity, (size_t)index + 1);
    return index;
}

static void take_counter(struct sums *sums, const struct event *event)
{
    const struct counter *counter = &event->counter;
    if (sums->counter_names.count == MAX_COUNTERS)
        return;
    uint32_t name = table_add(&sums->counter_names, counter->name);
    ARRAY_RESERVE(sums->counters, sums->counter_capacity, 2 * (size_t)name + 2);
    struct held_counter *last = &sums->counters[2 * (size_t)name], *highest = last + 1;
    if (last->serial && last->value > MAX(counter->value, highest->serial ? highest->value : 0) &&
        text_equal(counter->name, text_of(memory_counter_name(MEMORY_RSS))))
        *highest = *last;
    *last = (struct held_counter){event->time_ns, event->step,
                                  counter->value, ++sums->counter_serial,
                                  name,           table_add(&sums->counter_units, counter->unit),
                                  event->thread};
}

void sums_take(struct sums *sums, const struct event *event)
{
    if (event->kind == EVENT_SITE) {
        uint32_t index = table_add(&sums->site_keys, KEY(event->site.id));
        ARRAY_RESERVE(sums->sites, sums->site_capacity, (size_t)index + 1);
        sums->sites[index].now = event->site;
        sums->sites[index].sum.id = event->site.id;
        sums->sites[index].pool = pool_index(sums, event->site.id.pool);
    } else if (event->kind == EVENT_POOL) {
        uint32_t index = pool_index(sums, event->pool.id);
        sums->pools[index].now = event->pool;
        sums->pools[index].sum.id = event->pool.id;
        sums->pools[index].is_known = true;
    } else if (event->kind == EVENT_COUNTER) {
        take_counter(sums, event);
    } else {
        struct event *sum = &sums->gaps[event->gap.priority];
        struct gap earlier = sum->gap;
        *sum = *event;
        sum->thread_name = text_of("");
        sum->gap.count = saturating_add(earlier.count, event->gap.count);
        sum->gap.begin_ns = earlier.count ? earlier.begin_ns : event->gap.begin_ns;
    }
}

static void add_memory(struct sums *sums)
{
    for (size_t i = 0; i < sums->pool_keys.count; i++) {
        struct summed_pool *pool = &sums->pools[i];
        struct pool_totals sum = pool->now;
        pool->has_peaked = sum.peak_bytes > pool->sum.peak_bytes;
        sum.allocated_bytes = saturating_add(sum.allocated_bytes, pool->sum.allocated_bytes);
        sum.peak_bytes = MAX(sum.peak_bytes, pool->sum.peak_bytes);
        pool->sum = sum;
    }
    for (size_t i = 0; i < sums->site_keys.count; i++) {
        struct summed_site *site = &sums->sites[i];
        struct site sum = site->now;
        sum.allocated_bytes = saturating_add(sum.allocated_bytes, site->sum.allocated_bytes);
        sum.allocated_blocks = saturating_add(sum.allocated_blocks, site->sum.allocated_blocks);
        sum.peak_bytes = sums->pools[site->pool].has_peaked ? sum.peak_bytes : site->sum.peak_bytes;
        site->sum = sum;
    }
}

static bool follows(const struct event *step, const struct event *before)
{
    return first_step_of(step) == before->step + 1 && step->summary.begin_ns == before->time_ns &&
           step->summary.source == before->summary.source &&
           step->summary.count + before->summary.count <= INT32_MAX;
}

static void add_times(int64_t *to, const int64_t *from, size_t count)
{
    for (size_t i = 0; i < count; i++)
        to[i] = saturating_add(to[i], from[i]);
}

void sums_add_step(struct sums *sums, const struct event *step)
{
    if (sums->steps.summary.count && !follows(step, &sums->steps))
        sums_write(sums);
    add_memory(sums);
    struct step earlier = sums->steps.summary, *sum = &sums->steps.summary;
    sums->steps = *step;
    sums->steps.thread_name = text_of("");
    sum->stands_for = 0;
    if (!earlier.count)
        return;
    sum->count += earlier.count;
    sum->begin_ns = earlier.begin_ns;
    sum->flags = ((sum->flags | earlier.flags) & ~(uint32_t)IN_ALL_STEPS) |
                 (sum->flags & earlier.flags & IN_ALL_STEPS);
    add_times(sum->phase_ns, earlier.phase_ns, PHASE_COUNT);
    add_times(sum->activity_ns, earlier.activity_ns, ACTIVITY_COUNT);
    add_times(sum->cost_ns, earlier.cost_ns, COST_COUNT);
    add_times(&sum->on_cpu_ns, &earlier.on_cpu_ns, 1);
    add_times(&sum->waiting_ns, &earlier.waiting_ns, 1);
    add_times(&sum->throttled_ns, &earlier.throttled_ns, 1);
}

static bool same_totals(const struct pool_totals *a, const struct pool_totals *b)
{
    return a->allocated_bytes == b->allocated_bytes && a->live_bytes == b->live_bytes &&
           a->live_blocks == b->live_blocks && a->peak_bytes == b->peak_bytes &&
           a->reserved_bytes == b->reserved_bytes;
}

static void write_memory(struct sums *sums, const struct event *at, bool summed)
{
    struct event event = {EVENT_SITE, at->thread, at->thread_name, at->time_ns, at->step};
    for (size_t i = 0; i < sums->site_keys.count; i++) {
        struct summed_site *site = &sums->sites[i];
        event.site = summed ? site->sum : site->now;
        if (!site->is_written || memcmp(&event.site, &site->written, sizeof event.site) != 0)
            sums->write(sums->context, &event);
        site->written = event.site;
        site->is_written = true;
        site->sum = (struct site){site->now.id};
    }
    event.kind = EVENT_POOL;
    for (size_t i = 0; i < sums->pool_keys.count; i++) {
        struct summed_pool *pool = &sums->pools[i];
        event.pool = summed ? pool->sum : pool->now;
        if (pool->is_known && (!pool->is_written || !same_totals(&event.pool, &pool->written)))
            sums->write(sums->context, &event);
        pool->written = event.pool;
        pool->is_written = pool->is_known;
        pool->sum = (struct pool_totals){pool->now.id};
    }
}

void sums_write_memory(struct sums *sums, const struct event *at)
{
    write_memory(sums, at, false);
}

static int by_serial(const void *left, const void *right)
{
    const struct held_counter *a = left, *b = right;
    return (a->serial > b->serial) - (a->serial < b->serial);
}

/* Each at its own time, so that the rates between them stay true. */
static void write_counters(struct sums *sums)
{
    size_t count = 2 * sums->counter_names.count;
    if (!count)
        return;
    qsort(sums->counters, count, sizeof *sums->counters, by_serial);
    for (const struct held_counter *at = sums->counters; at < sums->counters + count; at++) {
        struct event event = {EVENT_COUNTER,
                              at->thread,
                              text_of(""),
                              at->time_ns,
                              at->step,
                              .counter = {table_text(&sums->counter_names, at->name),
                                          table_text(&sums->counter_units, at->unit), at->value}};
        if (at->serial)
            sums->write(sums->context, &event);
    }
    memset(sums->counters, 0, count * sizeof *sums->counters);
    table_clear(&sums->counter_names);
    table_clear(&sums->counter_units);
}

void sums_write(struct sums *sums)
{
    write_counters(sums);
    for (size_t i = 0; i < PRIORITY_COUNT; i++) {
        if (sums->gaps[i].gap.count)
            sums->write(sums->context, &sums->gaps[i]);
        sums->gaps[i].gap.count = 0;
    }
    if (!sums->steps.summary.count)
        return;
    write_memory(sums, &sums->steps, true);
    sums->write(sums->context, &sums->steps);
    sums->steps.summary.count = 0;
}

void sums_free(struct sums *sums)
{
    table_free(&sums->site_keys);
    table_free(&sums->pool_keys);
    table_free(&sums->counter_names);
    table_free(&sums->counter_units);
    free(sums->sites);
    free(sums->pools);
    free(sums->counters);
}
