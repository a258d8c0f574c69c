#include "cli/compat/systrace/chart.h"

#include <stdio.h>

int chart_open(struct chart *chart, const char *path, struct error *err)
{
    *chart = (struct chart){.event_count = 0};
    if (output_open(&chart->output, path, err) < 0)
        return -1;
    buffer_add_string(&chart->output.pending, "{\"traceEvents\":[");
    return 0;
}

struct json *chart_begin(struct chart *chart, const char *type, struct text name,
                         const char *category)
{
    struct json *json = &chart->json;
    *json = (struct json){&chart->output.pending};
    buffer_add_string(json->out, chart->event_count++ ? ",\n" : "\n");
    json_begin_object(json, NULL);
    json_text(json, "name", name);
    if (category)
        json_string(json, "cat", category);
    json_string(json, "ph", type);
    return json;
}

uint8_t chart_take_lane(struct chart *chart, int64_t rank, const char *track, int64_t begin_ns,
                        int64_t end_ns)
{
    uint64_t key = (text_hash(text_of(track)) + (uint64_t)rank) << 8;
    uint8_t lane = 0;
    while (lane < UINT8_MAX && (int64_t)*map_at(&chart->lane_ends, key | lane) > begin_ns)
        lane++;
    *map_at(&chart->lane_ends, key | lane) = (uint64_t)end_ns;
    return lane;
}

void chart_set_lane(struct chart *chart, const char *track, uint8_t lane)
{
    char name[64];
    snprintf(name, sizeof name, "%.56s %d", track, lane + 1);
    json_string(&chart->json, "tid", lane ? name : track);
}

static void add_microseconds(struct json *json, const char *key, int64_t ns)
{
    if (ns % NS_PER_US)
        json_thousandths(json, key, ns);
    else
        json_integer(json, key, ns / NS_PER_US);
}

void chart_set_times(struct chart *chart, int64_t begin_ns, int64_t end_ns)
{
    if (chart->in_whole_us) {
        begin_ns -= begin_ns % NS_PER_US;
        end_ns -= end_ns > 0 ? end_ns % NS_PER_US : 0;
    }
    add_microseconds(&chart->json, "ts", begin_ns);
    if (end_ns >= begin_ns)
        add_microseconds(&chart->json, "dur", end_ns - begin_ns);
    json_begin_object(&chart->json, "args");
}

void chart_end(struct chart *chart)
{
    json_end_object(&chart->json);
    json_end_object(&chart->json);
    output_drain(&chart->output);
}

int chart_commit(struct chart *chart, const char *members, struct error *err)
{
    buffer_printf(&chart->output.pending, "\n],%s}\n", members);
    return output_commit(&chart->output, err);
}

void chart_close(struct chart *chart)
{
    output_close(&chart->output);
    map_free(&chart->lane_ends);
}
