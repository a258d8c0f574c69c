#include <stdlib.h>

#include "export/page/sections.h"

#define MOST_POINTS 500
#define MOST_COLUMNS 200
#define MOST_ROWS 64
/* With its sign and comma. */
#define NUMBER_BYTES 21

_Static_assert(MOST_POINTS * 12 * NUMBER_BYTES <= ROOM_STEPS, "too many points");
_Static_assert(MOST_ROWS *(MOST_COLUMNS + 1) * (5 * NUMBER_BYTES + 3) <= ROOM_LATENESS,
               "too many cells");

static void write_columns(struct json *json, const struct step_columns *columns)
{
    json_integer(json, "first", columns->first);
    json_integer(json, "last", columns->last);
    json_integer(json, "width", columns->width);
}

static void write_point(struct page *page, const struct step_point *point)
{
    struct json *json = &page->json;
    if (point->steps <= 0)
        return json_null(json, NULL);
    json_begin_array(json, NULL);
    page_rounded(page, NULL, point->ns / point->steps);
    json_integer(json, NULL, point->shortest_ns);
    json_integer(json, NULL, point->longest_ns);
    json_optional(json, NULL, point->longest_step);
    json_integer(json, NULL, point->longest_rank);
    json_bool(json, NULL, point->has_detail);
    json_bool(json, NULL, point->has_compile);
    json_bool(json, NULL, point->has_sums);
    json_end_array(json);
}

void page_steps(struct page *page, const struct page_run *run)
{
    struct json *json = &page->json;
    struct step_series series;
    step_series_read(&series, run->overview, run->part.source, run->part.selection, MOST_POINTS);
    json_begin_object(json, "steps");
    write_columns(json, &series.columns);
    json_optional(json, "startUpStep", series.start_up_step);
    json_optional(json, "startUpNs", series.start_up_ns);
    json_begin_array(json, "points");
    for (size_t i = 0; i < series.columns.count; i++)
        write_point(page, &series.points[i]);
    json_end_array(json);
    json_begin_array(json, "rss");
    for (size_t i = 0; i < series.columns.count; i++) {
        json_begin_array(json, NULL);
        json_integer(json, NULL, series.points[i].rss_bytes);
        json_integer(json, NULL, series.points[i].rss_rank);
        json_end_array(json);
    }
    json_end_array(json);
    json_end_object(json);
    step_series_free(&series);
}

/* Several ranks show as the latest of them, so that one among many is not averaged away. */
static void write_cell(struct page *page, const struct late_rank *ranks, size_t count,
                       size_t column, double weight)
{
    if (weight <= 0)
        return json_null(&page->json, NULL);
    const struct late_rank *by_mean = ranks, *by_worst = ranks;
    for (const struct late_rank *rank = ranks; rank < ranks + count; rank++) {
        if (rank->cells[column].sum_ns > by_mean->cells[column].sum_ns)
            by_mean = rank;
        if (rank->cells[column].worst_ns > by_worst->cells[column].worst_ns)
            by_worst = rank;
    }
    json_begin_array(&page->json, NULL);
    page_rounded(page, NULL, by_mean->cells[column].sum_ns / weight);
    json_integer(&page->json, NULL, by_mean->rank);
    page_rounded(page, NULL, by_worst->cells[column].worst_ns);
    json_integer(&page->json, NULL, by_worst->rank);
    json_integer(&page->json, NULL, by_worst->cells[column].worst_step);
    json_end_array(&page->json);
}

static void write_rows(struct page *page, const struct lateness *lateness)
{
    struct json *json = &page->json;
    size_t height = (lateness->rank_count - 1) / MOST_ROWS + 1;
    json_integer(json, "height", (int64_t)height);
    json_begin_array(json, "rows");
    for (size_t first = 0; first < lateness->rank_count; first += height) {
        const struct late_rank *ranks = &lateness->ranks[first];
        size_t count = MIN(height, lateness->rank_count - first);
        json_begin_object(json, NULL);
        json_integer(json, "first", ranks->rank);
        json_integer(json, "last", ranks[count - 1].rank);
        json_begin_array(json, "cells");
        for (size_t column = 0; column < lateness->columns.count; column++)
            write_cell(page, ranks, count, column, lateness->weights[column]);
        json_end_array(json);
        json_end_object(json);
    }
    json_end_array(json);
}

void page_lateness(struct page *page, const struct page_run *run, struct lateness *lateness)
{
    static const char *const gaps[LATENESS_GAP_COUNT] = {
        "", "oneRank", "noSteps", "noCollectives", "noDeviceTimes", "unlikeSteps"};
    lateness_read(lateness, run->overview, run->part.source, run->part.selection, MOST_COLUMNS);
    json_begin_object(&page->json, "lateness");
    json_string(&page->json, "gap", gaps[lateness->gap]);
    if (lateness->gap == LATENESS_KNOWN) {
        json_bool(&page->json, "isOnDevices", run->overview->speed.pace.is_on_devices);
        write_columns(&page->json, &lateness->columns);
        write_rows(page, lateness);
    }
    json_end_object(&page->json);
}
