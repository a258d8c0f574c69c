#include "cli/compat/systrace/memory_bars.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Neighbours share a bar for as long as their frames are the same. */
void memory_bars_add(struct memory_bars *bars, const uint32_t *frames, size_t count, int64_t bytes,
                     uint64_t address)
{
    int64_t end = saturating_add(bars->end, bytes);
    ARRAY_RESERVE(bars->addresses, bars->block_capacity, bars->block_count + 1);
    bars->addresses[bars->block_count++] = address;
    ARRAY_RESERVE(bars->path, bars->path_capacity, count + 1);
    for (uint32_t depth = 0; depth <= count; depth++) {
        uint32_t name = depth ? frames[depth - 1] : table_add(&bars->names, text_of("[root]"));
        if (depth >= bars->depth || bars->bars[bars->path[depth]].name != name) {
            ARRAY_RESERVE(bars->bars, bars->capacity, bars->count + 1);
            bars->bars[bars->count] =
                (struct bar){name, depth, bars->end, 0, bars->block_count - 1};
            bars->path[depth] = bars->count++;
            bars->depth = depth + 1;
        }
        bars->bars[bars->path[depth]].end = end;
        bars->bars[bars->path[depth]].end_block = bars->block_count;
    }
    bars->depth = count + 1;
    bars->end = end;
}

static struct json *begin_bar(const struct memory_bars *bars, struct text name, const char *track,
                              int64_t begin, int64_t end)
{
    struct json *json = chart_begin(bars->chart, "X", name, NULL);
    json_integer(json, "pid", bars->rank);
    json_string(json, "tid", track);
    json_integer(json, "ts", begin);
    json_integer(json, "dur", end - begin);
    json_begin_object(json, "args");
    return json;
}

static void write_totals(const struct memory_bars *bars, const char *name, const char *track,
                         const struct stage_totals *totals)
{
    struct json *json = begin_bar(bars, text_of(name), track, bars->stage_begin, bars->end);
    json_string(json, "stage_type", totals->stage);
    json_integer(json, "stage_id", totals->step);
    json_bool(json, "is_container", true);
    json_integer(json, "allocated", totals->allocated_bytes);
    json_integer(json, "freed", totals->freed_bytes);
    json_integer(json, "held", totals->held_bytes);
    if (bars->pool)
        json_string(json, "pool", bars->pool);
    chart_end(bars->chart);
}

void memory_bars_end_stage(struct memory_bars *bars, const struct stage_totals *totals)
{
    if (!bars->count)
        return;
    struct buffer text = {0};
    buffer_printf(&text, "%" PRId64 "_%s", totals->step, totals->stage);
    write_totals(bars, buffer_string(&text), "stage", totals);
    for (const struct bar *bar = bars->bars; bar < bars->bars + bars->count; bar++) {
        struct json *json = begin_bar(bars, table_text(&bars->names, bar->name), "Call Trace",
                                      bar->begin, bar->end);
        json_integer(json, "depth", bar->depth);
        json_integer(json, "bytes", bar->end - bar->begin);
        text.size = 0;
        for (size_t i = bar->first_block; i < bar->end_block && bars->addresses[i]; i++)
            buffer_printf(&text, "%s0x%" PRIx64, text.size ? "," : "", bars->addresses[i]);
        if (text.size)
            json_text(json, "alloc_ptr", buffer_text(&text));
        chart_end(bars->chart);
    }
    buffer_free(&text);
    bars->count = bars->depth = bars->block_count = 0;
    bars->stage_begin = bars->end;
}

void memory_bars_finish(struct memory_bars *bars)
{
    char name[48];
    snprintf(name, sizeof name, "Empty_PID_%" PRId64, bars->rank);
    if (!bars->bars)
        write_totals(bars, name, "NODATA", &(struct stage_totals){-1, "EMPTY"});
    table_free(&bars->names);
    free(bars->bars);
    free(bars->path);
    free(bars->addresses);
}
