#include "analysis/step_series.h"

#include <stdlib.h>

struct step_columns step_columns_of(const struct overview *overview, size_t most)
{
    struct step_columns columns = {INT64_MAX, NO_STEP, 1};
    for (size_t i = 0; i < overview->rank_count; i++) {
        const struct rank_overview *rank = &overview->ranks[i];
        if (rank->steps && overview_counts_steps_of(overview, rank)) {
            columns.first = MIN(columns.first, MAX(rank->first_step, 0));
            columns.last = MAX(columns.last, rank->last_step);
        }
    }
    if (columns.last < columns.first)
        return (struct step_columns){0, NO_STEP, 1};
    columns.width = (columns.last - columns.first) / (int64_t)most + 1;
    columns.count = (size_t)((columns.last - columns.first) / columns.width + 1);
    return columns;
}

size_t step_column(const struct step_columns *columns, int64_t step)
{
    return step < columns->first || step > columns->last
               ? SIZE_MAX
               : (size_t)((step - columns->first) / columns->width);
}

static void add_steps(struct step_point *point, int64_t steps, const struct event *event,
                      int64_t rank)
{
    const struct step *step = &event->summary;
    int64_t ns = (event->time_ns - step->begin_ns) / step->count;
    if (point->steps <= 0 || ns < point->shortest_ns)
        point->shortest_ns = ns;
    if (point->steps <= 0 || ns > point->longest_ns) {
        point->longest_ns = ns;
        point->longest_step = step->count == 1 ? event->step : NO_STEP;
        point->longest_rank = rank;
    }
    point->steps += (double)steps;
    point->ns += (double)steps * (double)ns;
    point->has_sums |= step->count > 1;
    point->has_compile |= step->phase_ns[PHASE_COMPILE] > 0;
    point->has_detail |=
        (step->flags & (STEP_DETAILED | STEP_PARTLY_DETAILED | STEP_DETAIL_AGED)) != 0;
}

static void take_step(struct step_series *series, const struct event *event, int64_t rank)
{
    const struct step_columns *columns = &series->columns;
    if (event->summary.flags & STEP_HOLDS_START_UP && event->summary.count == 1 &&
        columns->last > columns->first) {
        series->start_up_step = event->step;
        series->start_up_ns = MAX(series->start_up_ns, event->time_ns - event->summary.begin_ns);
        return;
    }
    int64_t last = MIN(event->step, columns->last);
    for (int64_t step = MAX(first_step_of(event), columns->first), steps; step <= last;
         step += steps) {
        steps = MIN(last - step + 1, columns->width - (step - columns->first) % columns->width);
        add_steps(&series->points[step_column(columns, step)], steps, event, rank);
    }
}

static void take_rss(struct step_series *series, const struct event *event, int64_t rank)
{
    size_t column = step_column(&series->columns, event->step);
    if (column != SIZE_MAX && event->counter.value > series->points[column].rss_bytes) {
        series->points[column].rss_bytes = event->counter.value;
        series->points[column].rss_rank = rank;
    }
}

void step_series_read(struct step_series *series, const struct overview *overview,
                      struct source *source, const struct selection *selection, size_t most)
{
    *series = (struct step_series){step_columns_of(overview, most), NULL, NO_STEP, -1};
    series->points = xcalloc(series->columns.count, sizeof *series->points);
    const struct text rss = text_of(memory_counter_name(MEMORY_RSS));
    for (size_t i = 0; series->columns.count && i < overview->rank_count; i++) {
        const struct process *process = overview->ranks[i].process;
        if (process->has_no_clock || !overview_counts_steps_of(overview, &overview->ranks[i]))
            continue;
        struct cursor *cursor = source->read(source, process, selection);
        for (struct event event; cursor->next(cursor, &event);) {
            if (event.kind == EVENT_STEP && event.step != NO_STEP &&
                !(event.summary.flags & STEP_UNFINISHED) && selection_holds_step(selection, &event))
                take_step(series, &event, process->rank);
            else if (event.kind == EVENT_COUNTER && text_equal(event.counter.name, rss) &&
                     selection_has_step(selection, event.step))
                take_rss(series, &event, process->rank);
        }
        cursor->close(cursor);
    }
}

void step_series_free(struct step_series *series)
{
    free(series->points);
}
