#include "analysis/memory.h"

#include <stdlib.h>

#include "analysis/device_memory.h"
#include "analysis/leaks.h"
#include "model/device_counter.h"

/* In seconds. Loading a model or a data set also grows steadily, but not for long. */
#define SLICES_FOR_A_LEAK 60
/* A failing optimizer still ends its step, so one step proves no recovery. */
#define SLICES_TO_RECOVER 120
#define STEPS_TO_RECOVER 2

struct memory_pass {
    struct memory *memory;
    const struct selection *selection;
    struct selection of_steps;              /* wider, where the chosen time holds no whole step */
    int64_t touched_from_ns, touched_to_ns; /* the steps that the chosen time cuts */
    bool holds_a_step;
    struct leak_watch watch;
    struct process_memory counters;
    struct drift outside[2]; /* settled at each step's end, as what follows the last is shutdown */
    bool outside_changed, end_is_due;
    int64_t steps, steps_since_failure;
    int64_t last_ns, last_step; /* of any event */
};

static const struct selection everything = {
    .from_ns = INT64_MIN, .to_ns = INT64_MAX, .skips_detail = true};

enum moment { AT_PEAK, AT_STEP_END, AT_PRESENT };

static void take_holdings(const struct memory_pass *pass, struct pool_id pool, enum moment moment,
                          int64_t step, struct holdings *holdings)
{
    const struct ledger *ledger = &pass->memory->ledger;
    *holdings = (struct holdings){holdings->items, .capacity = holdings->capacity, .step = step};
    for (size_t i = 0; i < ledger->site_count; i++) {
        const struct site *site = &ledger->sites[i];
        const struct settled_site *settled = &pass->watch.sites[i];
        struct holding holding = {i, site->live_bytes, site->live_blocks,
                                  settled->live.bytes ? settled->since_step : step,
                                  settled->live.bytes};
        if (moment != AT_PRESENT) {
            holding.bytes = moment == AT_PEAK ? site->peak_bytes : settled->live.bytes;
            holding.blocks = moment == AT_PEAK ? -1 : settled->live.blocks;
        }
        if (!holding.bytes || !pool_id_equal(site->id.pool, pool))
            continue;
        ARRAY_RESERVE(holdings->items, holdings->capacity, holdings->count + 1);
        holdings->items[holdings->count++] = holding;
        holdings->bytes = saturating_add(holdings->bytes, holding.bytes);
    }
}

static struct pool_memory *pool_at(struct memory *memory, size_t index)
{
    ARRAY_RESERVE(memory->pools, memory->pool_capacity, index + 1);
    for (; memory->pool_count <= index; memory->pool_count++)
        memory->pools[memory->pool_count] =
            (struct pool_memory){memory->ledger.pools[memory->pool_count].id, .peak.step = NO_STEP,
                                 .end.step = NO_STEP, .reserved_bytes = -1, .steps_per_point = 1};
    return &memory->pools[index];
}

static void merge_point(struct memory_point *into, struct memory_point later)
{
    later.first_step = into->first_step;
    later.peak_bytes = MAX(later.peak_bytes, into->peak_bytes);
    later.allocated_bytes = saturating_add(later.allocated_bytes, into->allocated_bytes);
    *into = later;
}

static void add_point(struct pool_memory *pool, struct memory_point point)
{
    ARRAY_RESERVE(pool->points, pool->point_capacity, pool->point_count + 1);
    if (pool->point_count == MAX_MEMORY_POINTS) {
        pool->point_count /= 2;
        pool->steps_per_point *= 2;
        for (size_t i = 0; i < pool->point_count; i++) {
            pool->points[i] = pool->points[2 * i];
            merge_point(&pool->points[i], pool->points[2 * i + 1]);
        }
    }
    struct memory_point *next = &pool->points[pool->point_count];
    if (pool->point_count && point.step - next[-1].first_step < pool->steps_per_point) {
        merge_point(next - 1, point);
    } else {
        *next = point;
        pool->point_count++;
    }
}

/* Copied only when the chosen steps break off, and not on every step. */
static void take_ends_if_due(struct memory_pass *pass)
{
    struct memory *memory = pass->memory;
    for (size_t i = 0; pass->end_is_due && i < memory->pool_count; i++)
        take_holdings(pass, memory->pools[i].id, AT_STEP_END, memory->last_step,
                      &memory->pools[i].end);
    pass->end_is_due = false;
}

static void take_peaks(struct memory_pass *pass, int64_t first_step, int64_t step, bool finished)
{
    struct memory *memory = pass->memory;
    for (size_t i = 0; i < memory->ledger.pool_count; i++) {
        const struct pool_totals *totals = &memory->ledger.pools[i];
        struct pool_memory *pool = pool_at(memory, i);
        if (totals->peak_bytes > pool->peak.bytes)
            take_holdings(pass, pool->id, AT_PEAK, step, &pool->peak);
        pool->reserved_bytes = totals->reserved_bytes;
        if (finished)
            add_point(pool, (struct memory_point){first_step, step, totals->peak_bytes,
                                                  totals->live_bytes, totals->reserved_bytes,
                                                  totals->allocated_bytes});
    }
}

static void settle_counters(struct memory_pass *pass, int64_t time_ns)
{
    pass->memory->counters = pass->counters;
    if (pass->outside_changed)
        memcpy(pass->memory->outside_series, pass->outside, sizeof pass->outside);
    pass->outside_changed = false;
    pass->memory->settled_ns = time_ns;
}

static void end_step(struct memory_pass *pass, const struct event *event)
{
    struct memory *memory = pass->memory;
    bool chosen = selection_holds_step(&pass->of_steps, event);
    pass->holds_a_step |= chosen;
    if (selection_has_step(pass->selection, event->step) &&
        selection_overlaps(pass->selection, event->summary.begin_ns, event->time_ns)) {
        pass->touched_from_ns = MIN(pass->touched_from_ns, event->summary.begin_ns);
        pass->touched_to_ns = MAX(pass->touched_to_ns, event->time_ns);
    }
    bool finished = !(event->summary.flags & STEP_UNFINISHED) && event->step != NO_STEP;
    bool counts = chosen && finished && event->step > memory->last_step;
    if (!counts)
        take_ends_if_due(pass);
    leak_watch_end_step(&pass->watch, &memory->ledger, event, counts);
    if (chosen)
        take_peaks(pass, first_step_of(event), event->step, counts);
    pass->steps_since_failure += finished ? event->summary.count : 0;
    if (!counts)
        return;
    pass->steps += event->summary.count;
    step_clock_add(&memory->clock, event->step, event->time_ns);
    memory->last_step = event->step;
    pass->end_is_due = true;
    settle_counters(pass, event->time_ns);
}

static void take_counter(struct memory_pass *pass, const struct event *event)
{
    if (text_equal(event->counter.name, text_of(DEVICE_MEMORY_LIMIT_NAME)))
        pass->counters.device_limit_bytes = event->counter.value;
    if (text_equal(event->counter.name, text_of(DEVICE_MEMORY_AVAILABLE_NAME)))
        pass->counters.device_available_bytes = event->counter.value;
    int counter = 0;
    while (counter < MEMORY_COUNTER_COUNT &&
           !text_equal(event->counter.name, text_of(memory_counter_name(counter))))
        counter++;
    if (counter == MEMORY_COUNTER_COUNT || event->counter.value < 0)
        return;
    pass->counters.values[counter] = event->counter.value;
    if (counter == MEMORY_RSS)
        pass->counters.peak_rss_bytes = MAX(pass->counters.peak_rss_bytes, event->counter.value);
    /* A worker has no steps to judge its tensors by, so they stay in its series. */
    bool is_worker = pass->memory->process->step_source == STEPS_UNKNOWN;
    int series[] = {MEMORY_OUTSIDE_TENSORS, MEMORY_MAPPED_OUTSIDE_TENSORS};
    for (size_t i = 0; i < COUNT_OF(series); i++) {
        if (is_worker ? counter == MEMORY_PRIVATE : counter == series[i] && pass->steps) {
            drift_add(&pass->outside[i],
                      (struct drift_sample){event->time_ns, event->counter.value});
            pass->outside_changed = true;
        }
    }
}

static void look_behind_driver(struct failed_allocation *failure, const struct ledger *ledger)
{
    struct pool_id tensors = {failure->pool.id.device, POOL_TENSOR};
    failure->driver_bytes = failure->pool.live_bytes;
    for (size_t i = 0; i < ledger->pool_count; i++) {
        const struct pool_totals *pool = &ledger->pools[i];
        if (!pool_id_equal(pool->id, tensors) ||
            MAX(pool->reserved_bytes, pool->live_bytes) < failure->driver_bytes / 2)
            continue;
        failure->pool = *pool;
        /* A pool empties its cache before it fails, and tells nobody. */
        failure->pool.reserved_bytes = MIN(pool->reserved_bytes, failure->driver_bytes);
    }
}

static void take_failure(struct memory_pass *pass, const struct event *event)
{
    struct failed_allocation *failure = &pass->memory->failure;
    struct ledger *ledger = &pass->memory->ledger;
    if (!selection_has_step(pass->selection, event->step) ||
        !selection_overlaps(pass->selection, event->time_ns, event->time_ns))
        return;
    failure->recovered = event->allocation.address != 0;
    /* Ageing may have left only the news that it was granted. */
    if (failure->recovered && failure->count)
        return;
    failure->count++;
    failure->request = event->allocation;
    failure->step = event->step;
    size_t pool = ledger_pool_index(ledger, event->allocation.pool);
    failure->pool = ledger->pools[pool];
    failure->process = pass->counters;
    failure->driver_bytes = -1;
    if (failure->pool.id.kind == POOL_DRIVER)
        look_behind_driver(failure, ledger);
    take_holdings(pass, failure->pool.id, AT_PRESENT, event->step, &failure->holders);
    pass->steps_since_failure = 0;
}

/* Touching a tensor that was allocated long ago raises the first series, but not the second. */
void memory_find_outside_growth(struct memory *memory, const struct step_clock *clock)
{
    struct rise resident = drift_find_rise(&memory->outside_series[0], clock, memory->settled_ns);
    struct rise mapped = drift_find_rise(&memory->outside_series[1], clock, memory->settled_ns);
    /* Forgotten tensors would count as memory outside tensors. */
    if (memory->can_judge_leaks && !memory->process->forgotten_blocks &&
        mapped.bytes >= resident.bytes / 2)
        memory->outside = resident;
}

static void finish_pool(struct memory_pass *pass, struct pool_memory *pool, int64_t open_step)
{
    struct memory *memory = pass->memory;
    const struct selection *selection = &pass->of_steps;
    if (memory->can_judge_leaks)
        leak_watch_judge(&pass->watch, memory, pool);
    take_holdings(pass, pool->id, AT_PRESENT, open_step, &pool->last);
    pool->step_end_bytes = pool->end.bytes;
    bool reaches_the_end = selection_has_step(selection, open_step) &&
                           selection->to_ns >= memory->process->end_ns &&
                           selection->from_ns <= memory->process->end_ns;
    /* A job of ours is traced through its shutdown, which frees what it had held. */
    if (reaches_the_end && (pool->last.bytes > pool->end.bytes ||
                            (memory->is_imported && pool->last.bytes < pool->end.bytes)))
        take_holdings(pass, pool->id, AT_PRESENT, open_step, &pool->end);
    for (size_t i = 0; i < pool->end.count; i++)
        pool->live_blocks = saturating_add(pool->live_blocks, pool->end.items[i].blocks);
}

static void finish(struct memory_pass *pass)
{
    struct memory *memory = pass->memory;
    const struct process *process = memory->process;
    memory->steps = pass->steps;
    take_ends_if_due(pass);
    if (process->step_source == STEPS_UNKNOWN)
        take_peaks(pass, NO_STEP, NO_STEP, false);
    if (!pass->steps)
        settle_counters(pass, pass->last_ns);
    memory->last_counters = pass->counters;
    /* The process has the name of its last limit. */
    bool limit_changed =
        memory->counters.values[MEMORY_LIMIT] != pass->counters.values[MEMORY_LIMIT];
    memory->counters.peak_rss_bytes = pass->counters.peak_rss_bytes;
    for (size_t i = 0; i < MEMORY_COUNTER_COUNT; i++)
        if (memory->counters.values[i] < 0 || (i >= MEMORY_LIMIT && limit_changed))
            memory->counters.values[i] = pass->counters.values[i];
    if (memory->counters.device_available_bytes < 0 || memory->counters.device_limit_bytes < 0) {
        memory->counters.device_available_bytes = pass->counters.device_available_bytes;
        memory->counters.device_limit_bytes = pass->counters.device_limit_bytes;
    }
    /* Slices of time also pass while a job is dying. */
    int64_t enough = process->step_source == STEPS_BY_TIME ? SLICES_TO_RECOVER : STEPS_TO_RECOVER;
    memory->failure.recovered |= pass->steps_since_failure >= enough ||
                                 (process->facts.exited && process->facts.exit_code == 0);
    memory->can_judge_leaks =
        !memory->lacks_steps && (process->step_source != STEPS_BY_TIME ||
                                 (!process->provisional && pass->steps >= SLICES_FOR_A_LEAK));

    for (size_t i = 0; i < memory->ledger.pool_count; i++)
        finish_pool(pass, pool_at(memory, i), pass->last_step);
    device_memory_merge_leaks(memory);
}

struct memory_pass *memory_begin(struct memory *memory, struct source *source,
                                 const struct process *process, const struct selection *selection)
{
    *memory =
        (struct memory){process, .lost_events = process->forgotten_blocks, .last_step = NO_STEP};
    memory->is_imported = source->imported_from;
    memory->lacks_steps = source_lacks_steps(source, process);
    if (memory->lacks_steps &&
        (selection->from_ns > process->begin_ns || selection->to_ns < process->end_ns)) {
        notes_add(&source->notes, "Memory is summed by step, so without steps its figures are of "
                                  "the whole recording, whatever --from and --to say.");
        selection = &everything;
    }
    struct memory_pass *pass = xcalloc(1, sizeof *pass);
    pass->memory = memory;
    pass->selection = selection;
    pass->of_steps = *selection;
    pass->touched_from_ns = selection->from_ns;
    pass->touched_to_ns = selection->to_ns;
    pass->last_step = NO_STEP;
    memset(&pass->counters, -1, sizeof pass->counters);
    return pass;
}

void memory_take(struct memory_pass *pass, const struct event *event)
{
    struct memory *memory = pass->memory;
    if (event->kind == EVENT_SITE)
        leak_watch_site_changed(&pass->watch, ledger_take(&memory->ledger, event));
    else if (event->kind == EVENT_FRAME || event->kind == EVENT_POOL)
        ledger_take(&memory->ledger, event);
    else if (event->kind == EVENT_STEP)
        end_step(pass, event);
    else if (event->kind == EVENT_COUNTER)
        take_counter(pass, event);
    else if (event->kind == EVENT_OUT_OF_MEMORY)
        take_failure(pass, event);
    else if (event->kind == EVENT_GAP && event->gap.priority > PRIORITY_DETAIL)
        memory->lost_events = saturating_add(memory->lost_events, MAX(event->gap.count, 0));
    pass->last_step = event->step;
    pass->last_ns = event->time_ns;
}

void memory_end(struct memory_pass *pass)
{
    finish(pass);
    leak_watch_free(&pass->watch);
    free(pass);
}

static void take_all(struct memory_pass *pass, struct source *source)
{
    struct cursor *cursor = source->read(source, pass->memory->process, &everything);
    for (struct event event; cursor->next(cursor, &event);)
        memory_take(pass, &event);
    cursor->close(cursor);
}

void memory_read(struct memory *memory, struct source *source, const struct process *process,
                 const struct selection *selection)
{
    struct memory_pass *pass = memory_begin(memory, source, process, selection);
    take_all(pass, source);
    int64_t from_ns = pass->touched_from_ns, to_ns = pass->touched_to_ns;
    bool cuts_steps = from_ns < pass->selection->from_ns || to_ns > pass->selection->to_ns;
    if (cuts_steps && !pass->holds_a_step) {
        memory_end(pass);
        memory_free(memory);
        notes_add(&source->notes, "Memory is summed by step, so where no whole step lies in the "
                                  "chosen time, its figures are of the steps that touch it.");
        pass = memory_begin(memory, source, process, selection);
        pass->of_steps.from_ns = from_ns;
        pass->of_steps.to_ns = to_ns;
        take_all(pass, source);
    }
    memory_end(pass);
}

void memory_free(struct memory *memory)
{
    for (size_t i = 0; i < memory->pool_count; i++) {
        struct pool_memory *pool = &memory->pools[i];
        for (size_t leak = 0; leak < pool->leak_count; leak++) {
            free(pool->leaks[leak].where);
            free(pool->leaks[leak].sites.items);
        }
        free(pool->leaks);
        free(pool->points);
        free(pool->peak.items);
        free(pool->end.items);
        free(pool->last.items);
    }
    free(memory->pools);
    free(memory->failure.holders.items);
    ledger_free(&memory->ledger);
}
