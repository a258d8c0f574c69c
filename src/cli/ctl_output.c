#include "cli/ctl_output.h"

#include <inttypes.h>

#include "base/grid.h"
#include "cli/reading.h"

#define RANKS_SHOWN 32

static bool is_shown(const struct addressee *to)
{
    return to->process->role == ROLE_RANK && to->delivery == ANSWERED;
}

static void add_detail_cell(struct grid *grid, const struct answer *answer)
{
    struct buffer cell = {0};
    buffer_add_string(&cell, answer->level == LEVEL_STEP ? "off" : level_name(answer->level));
    if (answer->window == WINDOW_WAITING)
        buffer_add_string(&cell, ", about to start");
    else if (answer->is_pending && answer->level != LEVEL_STEP)
        buffer_add_string(&cell, ", about to stop");
    if (answer->steps_left > 0)
        buffer_printf(&cell, " for %s step%s", count_label(answer->steps_left).text,
                      plural(answer->steps_left));
    else if (answer->ns_left > 0)
        buffer_printf(&cell, " for %s", duration_label(answer->ns_left).text);
    else if (answer->window != WINDOW_NONE)
        buffer_add_string(&cell, " until stopped");
    grid_add_text(grid, buffer_text(&cell));
    buffer_free(&cell);
}

static void add_sources_cell(struct grid *grid, const struct answer *answer,
                             enum source_state state)
{
    struct buffer cell = {0};
    for (int source = 0; source < SOURCE_COUNT; source++) {
        if (answer->sources[source] != state)
            continue;
        buffer_printf(&cell, "%s%s", cell.size ? ", " : "", control_source_name(source));
        if (source == SOURCE_AUTO && answer->auto_period > 0)
            buffer_printf(&cell, " (1 step in %s)", count_label(answer->auto_period).text);
        if (source == SOURCE_SAMPLING && answer->sample_hz)
            buffer_printf(&cell, " (%s Hz)", count_label(answer->sample_hz).text);
    }
    grid_add_text(grid, cell.size ? buffer_text(&cell) : text_of("-"));
    buffer_free(&cell);
}

void ctl_as_text(const struct addressee *addressees, size_t count, struct buffer *out)
{
    static const char *const headings[] = {"rank", "host", "pid", "step", "detail", "on", "off"};
    size_t ranks = 0;
    struct grid grid = {"rlrrlll"};
    for (const struct addressee *to = addressees; to < addressees + count; to++) {
        if (!is_shown(to) || ranks++ >= RANKS_SHOWN)
            continue;
        for (size_t i = 0; ranks == 1 && i < COUNT_OF(headings); i++)
            grid_add(&grid, "%s", headings[i]);
        grid_add(&grid, "%" PRId64, to->process->rank);
        grid_add(&grid, "%s", to->process->host);
        grid_add(&grid, "%" PRId64, to->process->id.pid);
        grid_add(&grid, "%s", to->answer.has_steps ? count_label(to->answer.step).text : "-");
        add_detail_cell(&grid, &to->answer);
        add_sources_cell(&grid, &to->answer, SOURCE_IS_ON);
        add_sources_cell(&grid, &to->answer, SOURCE_IS_OFF);
    }
    if (ranks)
        grid_finish(&grid, out);
    if (ranks > RANKS_SHOWN)
        buffer_printf(out, "... and %zu more ranks: see --rank or --json.\n", ranks - RANKS_SHOWN);
}

static void write_bound(struct json *json, const char *key, int64_t value)
{
    json_optional(json, key, value > 0 ? value : -1);
}

static void write_answer(struct json *json, const struct answer *answer)
{
    static const char *const windows[WINDOW_STATE_COUNT] = {NULL, "waiting", "open"};
    static const char *const states[SOURCE_STATE_COUNT] = {"on", "off", "absent"};
    json_optional(json, "step", answer->has_steps ? answer->step : -1);
    json_string(json, "level", level_name(answer->level));
    json_bool(json, "can_detail", answer->can_detail);
    json_bool(json, "pending", answer->is_pending);
    json_string(json, "window", windows[answer->window]);
    write_bound(json, "steps_left", answer->steps_left);
    write_bound(json, "ns_left", answer->ns_left);
    write_bound(json, "auto_period", answer->auto_period);
    write_bound(json, "sample_hz", answer->sample_hz);
    json_begin_object(json, "sources");
    for (int source = 0; source < SOURCE_COUNT; source++)
        json_string(json, control_source_name(source), states[answer->sources[source]]);
    json_end_object(json);
}

void ctl_as_json(const struct source *source, const struct addressee *addressees, size_t count,
                 struct buffer *out)
{
    struct json json = reading_begin_json(out);
    json_begin_array(&json, "ranks");
    for (const struct addressee *to = addressees; to < addressees + count; to++) {
        if (to->process->role != ROLE_RANK)
            continue;
        json_begin_object(&json, NULL);
        json_integer(&json, "rank", to->process->rank);
        json_string(&json, "host", to->process->host);
        json_integer(&json, "pid", to->process->id.pid);
        json_bool(&json, "answered", is_shown(to));
        if (is_shown(to))
            write_answer(&json, &to->answer);
        json_end_object(&json);
    }
    json_end_array(&json);
    reading_end_json(source, &json);
}
