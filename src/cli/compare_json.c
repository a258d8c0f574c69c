#include <stdio.h>

#include "cli/compare_output.h"
#include "cli/reading.h"
#include "model/shapes.h"

static struct label key(enum side side, const char *name)
{
    struct label label;
    snprintf(label.text, sizeof label.text, "%c_%s", side == SIDE_A ? 'a' : 'b', name);
    return label;
}

static void write_text(struct json *json, const char *name, struct text text)
{
    if (text.size)
        json_text(json, name, text);
    else
        json_null(json, name);
}

static void write_differences(struct json *json, const struct amounts sides[SIDE_COUNT])
{
    struct amounts by = amounts_difference(sides);
    json_integer(json, "allocated_bytes_diff", by.allocated_bytes);
    json_integer(json, "kept_bytes_diff", by.kept_bytes);
    json_integer(json, "live_bytes_diff", by.live_bytes);
    json_integer(json, "peak_bytes_diff", by.peak_bytes);
}

static void write_memory(struct json *json, const struct amounts sides[SIDE_COUNT])
{
    write_differences(json, sides);
    for (int side = 0; side < SIDE_COUNT; side++) {
        json_integer(json, key(side, "bytes").text, sides[side].allocated_bytes);
        json_integer(json, key(side, "kept_bytes").text, sides[side].kept_bytes);
        json_integer(json, key(side, "live_bytes").text, sides[side].live_bytes);
        json_integer(json, key(side, "peak_bytes").text, sides[side].peak_bytes);
    }
}

static void write_rank(struct json *json, const struct compared_rank *rank, bool has_clock)
{
    json_begin_object(json, NULL);
    json_integer(json, "rank", rank->rank);
    json_string(json, "by", compare_by_name(rank->by));
    for (int side = 0; side < SIDE_COUNT; side++) {
        json_optional(json, key(side, "step").text, rank->steps[side]);
        json_optional(json, key(side, "ns").text, has_clock ? rank->totals[side].ns : -1);
    }
    write_memory(json, rank->totals);
    for (int change = 0; change < CHANGE_COUNT; change++)
        json_integer(json, change_name(change), rank->entries[change]);
    json_end_object(json);
}

static void write_row(struct json *json, const struct table *texts, const struct compare_row *row)
{
    json_begin_object(json, NULL);
    json_integer(json, "rank", row->rank);
    json_string(json, "change", change_name(row->change));
    json_text(json, "name", table_text(texts, row->name));
    write_text(json, "within", table_text(texts, row->within));
    write_text(json, "where", table_text(texts, row->where));
    json_integer(json, "count", row->count);
    for (int side = 0; side < SIDE_COUNT; side++) {
        const struct amounts *amounts = &row->sides[side];
        bool present = row_has_side(row, side);
        json_optional(json, key(side, "bytes").text, present ? amounts->allocated_bytes : -1);
        json_optional(json, key(side, "kept_bytes").text, present ? amounts->kept_bytes : -1);
        json_optional(json, key(side, "ns").text, present && row->timed ? amounts->ns : -1);
        json_optional(json, key(side, "position").text,
                      row->position[side] ? (int64_t)row->position[side] : -1);
        struct buffer inputs = {0};
        shapes_describe(table_text(texts, row->shapes[side]), &inputs);
        write_text(json, key(side, "inputs").text, buffer_text(&inputs));
        buffer_free(&inputs);
    }
    json_end_object(json);
}

void compare_write_json(const struct compare_view *view, struct buffer *out)
{
    const struct comparison *comparison = view->comparison;
    const struct table *texts = &comparison->texts;
    struct json json = reading_begin_json(out);
    write_differences(&json, comparison->totals);
    json_begin_array(&json, "settings");
    for (size_t i = 0; i < comparison->setting_count; i++) {
        const struct changed_setting *setting = &comparison->settings[i];
        json_begin_object(&json, NULL);
        json_text(&json, "name", table_text(texts, setting->name));
        write_text(&json, "a", table_text(texts, setting->values[SIDE_A]));
        write_text(&json, "b", table_text(texts, setting->values[SIDE_B]));
        json_end_object(&json);
    }
    json_end_array(&json);
    json_begin_array(&json, "ranks");
    for (size_t i = 0; i < comparison->rank_count; i++)
        write_rank(&json, &comparison->ranks[i], comparison->has_clock);
    json_end_array(&json);
    json_begin_array(&json, "lines");
    for (size_t i = 0; i < comparison->lines.count; i++) {
        const struct compare_row *line = &comparison->lines.rows[i];
        json_begin_object(&json, NULL);
        json_integer(&json, "rank", line->rank);
        write_text(&json, "where", table_text(texts, line->where));
        write_memory(&json, line->sides);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_begin_array(&json, "rows");
    for (size_t i = 0; i < comparison->rows.count; i++)
        write_row(&json, texts, &comparison->rows.rows[i]);
    json_end_array(&json);
    reading_end_json(&(struct source){.notes = comparison->notes}, &json);
}
