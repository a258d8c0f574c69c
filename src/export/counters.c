#include "export/counters.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/table.h"

#define UNKNOWN (-1)
#define MAX_IMPORTED 4096

struct gauge {
    char name[sizeof(struct label) + 32];
    uint32_t track; /* 0 until it is used */
    int64_t value, shown_value, shown_ns;
    char unit[16];
};

struct pool_gauges {
    struct gauge live, reserved, step_peak;
    int64_t reported_live_bytes;
    struct pool_id id;
};

struct counters {
    struct tracks *tracks;
    const struct selection *selection;
    const struct step_windows *windows;
    int64_t origin_ns;

    struct gauge rss, pss;
    struct table pool_keys;
    struct pool_gauges *pools;
    size_t pool_capacity;
    struct pool_gauges *latest_pool;
    struct table imported_names;
    struct gauge *imported;
    size_t imported_capacity;

    int64_t now_ns, step_begin_ns;
    bool in_chosen_step, is_selected;
    int64_t steady_step; /* while events are of this step, only the time moves */
};

static struct gauge gauge_named(const char *owner, const char *what)
{
    struct gauge gauge = {.value = UNKNOWN, .shown_value = UNKNOWN, .unit = "bytes"};
    snprintf(gauge.name, sizeof gauge.name, "%s%s", owner, what);
    return gauge;
}

static struct pool_gauges *find_pool(struct counters *counters, struct pool_id id)
{
    size_t known = counters->pool_keys.count;
    size_t index = table_add(&counters->pool_keys, (struct text){(const char *)&id, sizeof id});
    if (index == known) {
        char owner[sizeof(struct label) + 16];
        snprintf(owner, sizeof owner, "%s %s ", device_label(id.device).text, pool_name(id.kind));
        ARRAY_RESERVE(counters->pools, counters->pool_capacity, index + 1);
        counters->pools[index] = (struct pool_gauges){
            gauge_named(owner, "live"),
            gauge_named(owner, "reserved"),
            gauge_named(owner, "step peak"),
            UNKNOWN,
            id,
        };
    }
    return counters->latest_pool = &counters->pools[index];
}

static void show(struct counters *counters, struct gauge *gauge, int64_t time_ns)
{
    if (gauge->value < 0 || gauge->value == gauge->shown_value)
        return;
    gauge->shown_value = gauge->value;
    gauge->shown_ns = MAX(gauge->shown_ns, shown_time(counters->origin_ns, time_ns));
    struct point point = {.unit = gauge->unit, .time_ns = gauge->shown_ns, .value = gauge->value};
    tracks_place_point(counters->tracks, gauge->name, &gauge->track, &point);
    counters->tracks->sink->point(counters->tracks->sink, &point);
}

static void set(struct counters *counters, struct gauge *gauge, int64_t value)
{
    gauge->value = value;
    if (counters->is_selected)
        show(counters, gauge, counters->now_ns);
}

/* A selected part starts with what changed while nothing was shown. */
static void begin_part(struct counters *counters, int64_t begin_ns)
{
    begin_ns = MAX(begin_ns, counters->selection->from_ns);
    if (begin_ns > counters->selection->to_ns)
        return;
    show(counters, &counters->rss, begin_ns);
    show(counters, &counters->pss, begin_ns);
    for (size_t i = 0; i < counters->pool_keys.count; i++) {
        show(counters, &counters->pools[i].live, begin_ns);
        show(counters, &counters->pools[i].reserved, begin_ns);
    }
    for (size_t i = 0; i < counters->imported_names.count; i++)
        show(counters, &counters->imported[i], begin_ns);
}

static bool advance_by_windows(struct counters *counters, int64_t time_ns)
{
    int64_t from_ns = counters->selection->from_ns, first_ns = INT64_MAX;
    for (size_t i = 0; i < counters->windows->count; i++) {
        const struct step_window *window = &counters->windows->windows[i];
        int64_t begin_ns = MAX(window->begin_ns, from_ns);
        if (window->seen && begin_ns <= window->end_ns && begin_ns > counters->now_ns)
            first_ns = MIN(first_ns, begin_ns);
    }
    if (first_ns <= time_ns)
        begin_part(counters, first_ns);
    return step_windows_overlap(counters->windows, time_ns, time_ns);
}

static bool advance_by_step(struct counters *counters, int64_t time_ns, int64_t step)
{
    bool chosen =
        selection_has_step(counters->selection, step) && time_ns >= counters->selection->from_ns;
    if (chosen && !counters->in_chosen_step)
        begin_part(counters, counters->step_begin_ns);
    return counters->in_chosen_step = chosen;
}

static void advance(struct counters *counters, int64_t time_ns, int64_t step)
{
    bool chosen = counters->windows ? advance_by_windows(counters, time_ns)
                                    : advance_by_step(counters, time_ns, step);
    counters->is_selected = chosen && selection_overlaps(counters->selection, time_ns, time_ns);
    counters->now_ns = time_ns;
    bool is_steady = !counters->windows && counters->selection->from_ns == INT64_MIN &&
                     counters->selection->to_ns == INT64_MAX;
    counters->steady_step = is_steady ? step : INT64_MIN;
}

static void take_allocation(struct counters *counters, const struct event *event)
{
    struct pool_gauges *pool = counters->latest_pool;
    if (!pool || !pool_id_equal(pool->id, event->allocation.pool))
        pool = find_pool(counters, event->allocation.pool);
    struct gauge *live = &pool->live;
    int64_t bytes = MAX(event->allocation.bytes, 0);
    int64_t sum = saturating_add(MAX(live->value, 0), event->kind == EVENT_FREE ? -bytes : bytes);
    set(counters, live, MAX(sum, 0));
}

static void take_totals(struct counters *counters, const struct pool_totals *totals)
{
    struct pool_gauges *pool = find_pool(counters, totals->id);
    pool->reported_live_bytes = totals->live_bytes;
    pool->step_peak.value = totals->peak_bytes;
    set(counters, &pool->live, totals->live_bytes);
    set(counters, &pool->reserved, totals->reserved_bytes);
}

static void take_step(struct counters *counters, const struct event *event)
{
    const struct selection *selection = counters->selection;
    int64_t begin_ns = event->summary.begin_ns;
    bool chosen = counters->windows ? counters->is_selected
                                    : counters->in_chosen_step && begin_ns <= selection->to_ns;
    for (size_t i = 0; i < counters->pool_keys.count; i++) {
        struct pool_gauges *pool = &counters->pools[i];
        /* Totals that were not sent again still hold, whichever allocations were lost. */
        if (pool->reported_live_bytes >= 0)
            set(counters, &pool->live, pool->reported_live_bytes);
        /* From the step's start, so that it lies over the step that reached it. */
        if (chosen)
            show(counters, &pool->step_peak, MAX(begin_ns, selection->from_ns));
    }
    counters->step_begin_ns = event->time_ns;
}

/* Another profiler's counter is drawn as it is, from when it first leaves 0. */
static void take_imported(struct counters *counters, const struct counter *counter)
{
    struct table *names = &counters->imported_names;
    uint32_t index = table_find(names, counter->name);
    if (index == TABLE_MISSING) {
        if (!counter->value || names->count == MAX_IMPORTED)
            return;
        index = table_add(names, counter->name);
        ARRAY_RESERVE(counters->imported, counters->imported_capacity, names->count);
        struct gauge *gauge = &counters->imported[index];
        gauge->shown_value = UNKNOWN;
        text_copy(gauge->name, sizeof gauge->name, counter->name);
        text_copy(gauge->unit, sizeof gauge->unit, counter->unit);
    }
    set(counters, &counters->imported[index], counter->value);
}

static void take_counter(struct counters *counters, const struct counter *counter)
{
    if (text_equal(counter->name, text_of(memory_counter_name(MEMORY_RSS))))
        set(counters, &counters->rss, counter->value);
    else if (text_equal(counter->name, text_of(memory_counter_name(MEMORY_PSS))))
        set(counters, &counters->pss, counter->value);
    else if (counters->tracks->process->facts.rank_source == RANK_FROM_FILE)
        take_imported(counters, counter);
}

struct counters *counters_begin(struct tracks *tracks, const struct selection *selection,
                                const struct step_windows *windows, int64_t origin_ns)
{
    struct counters *counters = xcalloc(1, sizeof *counters);
    *counters = (struct counters){tracks,    selection,           windows,
                                  origin_ns, .now_ns = INT64_MIN, .steady_step = INT64_MIN};
    counters->rss = gauge_named("", "RSS");
    counters->pss = gauge_named("", "PSS");
    return counters;
}

static __attribute__((noinline)) void take_any(struct counters *counters, const struct event *event)
{
    if (event->step != counters->steady_step)
        advance(counters, event->time_ns, event->step);
    counters->now_ns = event->time_ns;
    if (event->kind == EVENT_ALLOCATE || event->kind == EVENT_FREE)
        take_allocation(counters, event);
    else if (event->kind == EVENT_POOL)
        take_totals(counters, &event->pool);
    else if (event->kind == EVENT_STEP)
        take_step(counters, event);
    else if (event->kind == EVENT_COUNTER)
        take_counter(counters, &event->counter);
}

void counters_take(struct counters *counters, const struct event *event)
{
    if (event->kind <= EVENT_SPAN_END && event->step == counters->steady_step)
        counters->now_ns = event->time_ns;
    else
        take_any(counters, event);
}

void counters_end(struct counters *counters)
{
    const struct process *process = counters->tracks->process;
    if (process->role != ROLE_RANK && process->end_ns > counters->now_ns) {
        advance(counters, process->end_ns, NO_STEP);
        /* Viewers carry the last value on, and each epoch has new workers. */
        if (process->ended && counters->rss.track)
            set(counters, &counters->rss, 0);
        if (process->ended && counters->pss.track)
            set(counters, &counters->pss, 0);
    }
    table_free(&counters->pool_keys);
    free(counters->pools);
    table_free(&counters->imported_names);
    free(counters->imported);
    free(counters);
}
