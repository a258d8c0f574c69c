#include <stdlib.h>

#include "export/page/pages.h"
#include "export/page/sections.h"
#include "model/shapes.h"

#define ROOM_ROWS 600000
#define ROOM_OTHER_TABLE 150000
#define FLAME_COUNT 2

_Static_assert(SIDE_COUNT *(ROOM_FINDINGS + ROOM_STEPS + ROOM_MEMORY + ROOM_NOTES) + 2 * ROOM_ROWS +
                       3 * ROOM_OTHER_TABLE + FLAME_COUNT * ROOM_FLAME + ROOM_NOTES + ROOM_REST <
                   PAGE_MOST_BYTES,
               "the comparison's page could grow too large");

static void write_sides(struct json *json, const char *key, const struct amounts sides[SIDE_COUNT])
{
    json_begin_array(json, key);
    for (int side = 0; side < SIDE_COUNT; side++) {
        json_begin_object(json, NULL);
        json_integer(json, "ns", sides[side].ns);
        json_integer(json, "allocated", sides[side].allocated_bytes);
        json_integer(json, "kept", sides[side].kept_bytes);
        json_integer(json, "live", sides[side].live_bytes);
        json_integer(json, "peak", sides[side].peak_bytes);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_row(struct page *page, const struct table *texts, const struct compare_row *row)
{
    struct json *json = &page->json;
    json_begin_object(json, NULL);
    json_integer(json, "rank", row->rank);
    json_string(json, "change", change_name(row->change));
    page_name(page, "name", table_text(texts, row->name));
    page_name(page, "within", table_text(texts, row->within));
    page_name(page, "where", table_text(texts, row->where));
    json_integer(json, "count", row->count);
    json_bool(json, "timed", row->timed);
    json_integer(json, "position", row->position[row_has_side(row, SIDE_B) ? SIDE_B : SIDE_A]);
    write_sides(json, "sides", row->sides);
    if (row->change == CHANGE_CHANGED && row->shapes[SIDE_A] != row->shapes[SIDE_B]) {
        json_begin_array(json, "inputs");
        for (int side = 0; side < SIDE_COUNT; side++) {
            struct buffer inputs = {0};
            shapes_describe(table_text(texts, row->shapes[side]), &inputs);
            page_name(page, NULL, buffer_text(&inputs));
            buffer_free(&inputs);
        }
        json_end_array(json);
    }
    json_end_object(json);
}

static int by_time_distance(const void *left, const void *right)
{
    const struct compare_row *a = *(const struct compare_row *const *)left;
    const struct compare_row *b = *(const struct compare_row *const *)right;
    int64_t a_ns = llabs(amounts_difference(a->sides).ns);
    int64_t b_ns = llabs(amounts_difference(b->sides).ns);
    return a_ns != b_ns ? COMPARE(b_ns, a_ns) : COMPARE(a, b);
}

/* Gives how many it wrote. */
static size_t write_rows(struct page *page, const char *key, const struct table *texts,
                         const struct compare_row *const *rows, size_t count, size_t room)
{
    size_t end = page_end_after(page, room), shown = 0;
    json_begin_array(&page->json, key);
    for (; shown < count && page_is_before(page, end); shown++)
        write_row(page, texts, rows[shown]);
    json_end_array(&page->json);
    return shown;
}

static void write_differences(struct page *page, const struct comparison *comparison,
                              bool in_sequence)
{
    const struct row_list *all = &comparison->rows, *lines = &comparison->lines;
    const struct table *texts = &comparison->texts;
    const size_t size = sizeof(const struct compare_row *);
    const struct compare_row **rows = xcalloc(MAX(all->count, lines->count), size);
    size_t count = 0;
    for (size_t i = 0; i < all->count; i++)
        if (all->rows[i].change != CHANGE_NONE)
            rows[count++] = &all->rows[i];
    page_note_cut(page, write_rows(page, "changes", texts, rows, count, ROOM_ROWS), count,
                  "changed rows", in_sequence ? "the first" : "the largest");

    count = 0;
    for (size_t i = 0; i < all->count; i++)
        if (all->rows[i].timed)
            rows[count++] = &all->rows[i];
    qsort(rows, count, size, by_time_distance);
    page_note_cut(page, write_rows(page, "times", texts, rows, count, ROOM_ROWS), count,
                  "timed rows", "those that differ most");

    for (size_t i = 0; i < lines->count; i++)
        rows[i] = &lines->rows[i];
    page_note_cut(page, write_rows(page, "lines", texts, rows, lines->count, ROOM_OTHER_TABLE),
                  lines->count, "source lines", "those that differ most");
    free(rows);
}

static void write_ranks(struct page *page, const struct comparison *comparison)
{
    struct json *json = &page->json;
    size_t end = page_end_after(page, ROOM_OTHER_TABLE), shown = 0;
    json_integer(json, "rankCount", (int64_t)comparison->rank_count);
    json_begin_array(json, "ranks");
    for (; shown < comparison->rank_count && page_is_before(page, end); shown++) {
        const struct compared_rank *rank = &comparison->ranks[shown];
        json_begin_object(json, NULL);
        json_integer(json, "rank", rank->rank);
        json_string(json, "by", compare_by_name(rank->by));
        json_optional(json, "stepA", rank->steps[SIDE_A]);
        json_optional(json, "stepB", rank->steps[SIDE_B]);
        write_sides(json, "sides", rank->totals);
        json_end_object(json);
    }
    json_end_array(json);
    page_note_cut(page, shown, comparison->rank_count, "rows in the table of ranks",
                  "the first. --rank chooses others");
}

static void write_settings(struct page *page, const struct comparison *comparison)
{
    size_t end = page_end_after(page, ROOM_OTHER_TABLE), shown = 0;
    json_begin_array(&page->json, "settings");
    for (; shown < comparison->setting_count && page_is_before(page, end); shown++) {
        const struct changed_setting *setting = &comparison->settings[shown];
        json_begin_array(&page->json, NULL);
        page_name(page, NULL, table_text(&comparison->texts, setting->name));
        for (int side = 0; side < SIDE_COUNT; side++)
            page_name(page, NULL, table_text(&comparison->texts, setting->values[side]));
        json_end_array(&page->json);
    }
    json_end_array(&page->json);
    page_note_cut(page, shown, comparison->setting_count, "changed settings", "the first");
}

/* The one whose memory differs most. */
static const struct compared_rank *rank_to_draw(const struct comparison *comparison)
{
    const struct compared_rank *best = comparison->ranks;
    for (size_t i = 1; i < comparison->rank_count; i++)
        if (memory_distance(comparison->ranks[i].totals) > memory_distance(best->totals))
            best = &comparison->ranks[i];
    return best;
}

/* Sets `drawn` to the rank and step whose memory stands for this side. */
static void write_run(struct page *page, const struct run_part *part,
                      const struct comparison *comparison, enum side side, struct selection *drawn)
{
    struct notes known = {0};
    for (size_t i = 0; i < notes_count(&part->source->notes); i++)
        table_add(&known.lines, notes_line(&part->source->notes, i));
    struct overview overview;
    overview_make(&overview, part->source, part->selection);
    struct page_run run = {*part, &overview};
    json_begin_object(&page->json, NULL);
    page_summary(page, &run);
    page_findings(page, &overview.findings);
    page_steps(page, &run);
    page_mean_splits(page, &overview);

    const struct compared_rank *rank = rank_to_draw(comparison);
    *drawn = *part->selection;
    drawn->ranks.count = 0;
    /* Lone ranks are compared whatever their numbers. */
    add_chosen_number(&drawn->ranks,
                      overview.rank_count == 1 ? overview.ranks->process->rank : rank->rank);
    run.part.selection = drawn;
    page_memory(page, &run, &(struct number_list){0});
    json_bool(&page->json, "hasMemory", comparison->has_memory[side]);
    page_notes(page, &part->source->notes, &known);
    json_end_object(&page->json);
    if (rank->steps[side] >= 0) {
        *drawn = (struct selection){drawn->ranks, .from_ns = INT64_MIN, .to_ns = INT64_MAX};
        add_chosen_number(&drawn->steps, rank->steps[side]);
    }
    overview_free(&overview);
    notes_free(&known);
}

void comparison_page_write(const struct comparison *comparison,
                           const struct compare_request *request,
                           const char *const names[SIDE_COUNT], struct output *out)
{
    struct page page = {0};
    struct json *json = &page.json;
    struct run_part parts[SIDE_COUNT];
    struct selection drawn[SIDE_COUNT];
    page_begin(&page, "comparison");
    json_begin_array(json, "runs");
    for (int side = 0; side < SIDE_COUNT; side++) {
        const struct compared_run *run = &request->runs[side];
        parts[side] = (struct run_part){names[side], run->source, run->selection};
        write_run(&page, &parts[side], comparison, side, &drawn[side]);
        parts[side].selection = &drawn[side];
    }
    json_end_array(json);
    json_optional(json, "askedA", request->runs[SIDE_A].step);
    json_optional(json, "askedB", request->runs[SIDE_B].step);
    json_bool(json, "hasClock", comparison->has_clock);
    json_bool(json, "inSequence", request->in_sequence);
    write_sides(json, "totals", comparison->totals);
    write_settings(&page, comparison);
    write_ranks(&page, comparison);
    write_differences(&page, comparison, request->in_sequence);
    page_notes(&page, &comparison->notes, NULL);

    json_begin_object(json, "flames");
    /* Roots are named after ranks, so those of two different ranks would not meet. */
    if (drawn[SIDE_A].ranks.ranges->first == drawn[SIDE_B].ranks.ranges->first) {
        struct export_request flame = {parts[SIDE_B], parts[SIDE_A], VIEW_PEAK, EVERY_POOL};
        page_flame(&page, "peak", &flame);
        flame.view = VIEW_LIVE;
        page_flame(&page, "live", &flame);
    }
    json_end_object(json);
    page_finish(&page, out);
}
