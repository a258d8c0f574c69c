#include <stdlib.h>

#include "analysis/operators.h"
#include "export/page/sections.h"

/* One name and side, over all ranks. */
struct sum {
    const struct operator_row *top; /* of the rank that spent most on it */
    int64_t ranks, count, total_ns, self_ns;
};

static size_t sum_over_ranks(const struct operator_table *table, struct sum *sums)
{
    struct map places = {0};
    size_t count = 0;
    for (const struct operator_row *row = table->rows; row < table->rows + table->row_count;
         row++) {
        uint64_t *place = map_at(&places, (uint64_t)row->name * OPERATOR_SIDE_COUNT + row->side);
        if (!*place) {
            sums[count] = (struct sum){row};
            *place = ++count;
        }
        struct sum *sum = &sums[*place - 1];
        sum->top = row->totals.self_ns > sum->top->totals.self_ns ? row : sum->top;
        sum->ranks++;
        sum->count = saturating_add(sum->count, row->totals.count);
        sum->total_ns = saturating_add(sum->total_ns, row->totals.total_ns);
        sum->self_ns = saturating_add(sum->self_ns, row->totals.self_ns);
    }
    map_free(&places);
    return count;
}

static int by_side_and_self_time(const void *left, const void *right)
{
    const struct sum *a = left, *b = right;
    if (a->top->side != b->top->side)
        return COMPARE(a->top->side, b->top->side);
    return a->self_ns != b->self_ns ? COMPARE(b->self_ns, a->self_ns) : COMPARE(a->top, b->top);
}

static void write_side(struct page *page, const struct table *names, const struct sum *sums,
                       size_t count, size_t room)
{
    static const char *const titles[OPERATOR_SIDE_COUNT] = {
        "host operators", "device kernels", "copies", "runtime calls", "communication kernels"};
    struct json *json = &page->json;
    int64_t all_ns = 0;
    for (size_t i = 0; i < count; i++)
        all_ns = saturating_add(all_ns, sums[i].self_ns);
    size_t end = page_end_after(page, room), shown = 0;
    json_begin_object(json, NULL);
    json_string(json, "title", titles[sums->top->side]);
    json_bool(json, "isOnHost", sums->top->side == SIDE_HOST);
    json_integer(json, "ns", all_ns);
    json_begin_array(json, "rows");
    for (; shown < count && page_is_before(page, end); shown++) {
        const struct sum *sum = &sums[shown];
        const int64_t numbers[] = {sum->count, sum->total_ns,  sum->self_ns,
                                   sum->ranks, sum->top->rank, sum->top->totals.self_ns};
        json_begin_array(json, NULL);
        page_name(page, NULL, table_text(names, sum->top->name));
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            json_integer(json, NULL, numbers[i]);
        json_end_array(json);
    }
    json_end_array(json);
    json_end_object(json);
    page_note_cut(page, shown, count, titles[sums->top->side],
                  "those that took longest. 'steptrace ops' has all");
}

void page_operators(struct page *page, const struct page_run *run)
{
    struct operator_table table;
    operator_table_make(&table, run->part.source, run->part.selection);
    struct sum *sums = xcalloc(table.row_count, sizeof *sums);
    size_t count = table.row_count ? sum_over_ranks(&table, sums) : 0, sides = 0;
    qsort(sums, count, sizeof *sums, by_side_and_self_time);
    for (size_t i = 0; i < count; i++)
        sides += !i || sums[i].top->side != sums[i - 1].top->side;
    page_numbers(page, "operatorSteps", &table.steps, "step");
    json_begin_array(&page->json, "operators");
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && sums[end].top->side == sums[first].top->side)
            end++;
        write_side(page, &table.names, &sums[first], end - first, ROOM_OPERATORS / MAX(sides, 1));
    }
    json_end_array(&page->json);
    free(sums);
    operator_table_free(&table);
}

static int by_total_time(const void *left, const void *right)
{
    const struct route *a = *(const struct route *const *)left;
    const struct route *b = *(const struct route *const *)right;
    return a->total_ns != b->total_ns ? COMPARE(b->total_ns, a->total_ns) : COMPARE(a, b);
}

static void write_route(struct page *page, const struct team *team, const struct route *route)
{
    struct json *json = &page->json;
    json_begin_object(json, NULL);
    page_name(page, "name", table_text(&team->operations, route->key.operation));
    page_name(page, "ranks", text_of(team->groups[route->key.group].ranks_text));
    if (route->key.sender != NO_MEMBER && route->key.receiver != NO_MEMBER) {
        json_integer(json, "sender", team->ranks[route->key.sender]->rank);
        json_integer(json, "receiver", team->ranks[route->key.receiver]->rank);
    }
    json_integer(json, "count", route->count);
    json_integer(json, "totalNs", route->total_ns);
    json_integer(json, "ns", route_median_ns(route));
    if (route->has_sizes) {
        json_integer(json, "bytes", route->bytes / route->count);
        page_rounded(page, "bytesPerSecond", route_bandwidth(route));
    }
    json_end_object(json);
}

void page_collectives(struct page *page, const struct pace *pace)
{
    size_t count = pace->routes.keys.count, shown = 0;
    const struct route **routes = xcalloc(count, sizeof(const struct route *));
    for (size_t i = 0; i < count; i++)
        routes[i] = &pace->routes.items[i];
    qsort(routes, count, sizeof(const struct route *), by_total_time);
    size_t end = page_end_after(page, ROOM_COLLECTIVES);
    json_begin_array(&page->json, "collectives");
    for (; shown < count && page_is_before(page, end); shown++)
        write_route(page, &pace->team, routes[shown]);
    json_end_array(&page->json);
    page_note_cut(page, shown, count, "kinds of collective", "those that took longest");
    free(routes);
}
