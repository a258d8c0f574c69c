#include "cli/live/changes.h"

#include "base/clock.h"
#include "cli/findings.h"
#include "cli/reading.h"

static struct json begin_line(const struct live_view *view, const char *type, struct buffer *out)
{
    struct json json = reading_begin_json(out);
    json_string(&json, "type", type);
    json_integer(&json, "time_ns", clock_ns(CLOCK_REALTIME));
    json_string(&json, "run", view->scrubber ? REDACTED_RUN : view->path);
    json_integer(&json, "attempt", view->attempt);
    return json;
}

static void end_line(struct json *json)
{
    json_end_object(json);
    buffer_add_string(json->out, "\n");
}

void changes_finding_as_json(const struct live_view *view, const struct finding *finding,
                             struct buffer *out)
{
    struct json json = begin_line(view, "finding", out);
    finding_write_fields(finding, &json);
    end_line(&json);
}

static void write_pool(const struct pool_totals *pool, struct json *json)
{
    json_begin_object(json, NULL);
    json_string(json, "device", device_label(pool->id.device).text);
    json_string(json, "pool", pool_name(pool->id.kind));
    json_integer(json, "live_bytes", pool->live_bytes);
    json_integer(json, "peak_bytes", pool->peak_bytes);
    json_optional(json, "reserved_bytes", pool->reserved_bytes);
    json_end_object(json);
}

static void write_rank(const struct live_rank *rank, struct json *json)
{
    json_begin_object(json, NULL);
    json_integer(json, "rank", rank->rank);
    json_string(json, "host", rank->host);
    json_integer(json, "pid", rank->pid);
    json_string(json, "device", rank->device);
    json_string(json, "state", live_state_name(rank->state));
    json_optional(json, "stalled_ns", rank->stalled_ns);
    json_optional(json, "last_step", rank->last_step);
    json_optional(json, "median_step_ns", rank->median_step_ns);
    json_optional(json, "mean_step_ns", rank->mean_step_ns);
    json_begin_object(json, "mean_phase_ns");
    for (int i = 0; rank->recent_steps && i < PHASE_COUNT; i++)
        json_integer(json, phase_name(i), rank->phase_ns[i]);
    json_end_object(json);
    json_begin_object(json, "mean_part_ns");
    for (int i = 0; rank->recent_steps && i < PART_COUNT; i++)
        json_integer(json, part_name(i), rank->part_ns[i]);
    json_end_object(json);
    json_begin_array(json, "pools");
    for (size_t i = 0; i < rank->pool_count; i++)
        write_pool(&rank->pools[i], json);
    json_end_array(json);
    json_optional(json, "rss_bytes", rank->rss_bytes);
    json_integer(json, "lost_events", rank->lost_events);
    json_end_object(json);
}

void changes_view_as_json(const struct live_view *view, struct buffer *out)
{
    struct json json = begin_line(view, "view", out);
    json_bool(&json, "ended", view->is_over);
    json_optional(&json, "exit_code", view->span.exit_code);
    json_optional(&json, "exit_signal", view->span.exit_signal);
    json_integer(&json, "world_size", view->world_size);
    json_begin_array(&json, "ranks");
    for (size_t i = 0; i < view->rank_count; i++)
        write_rank(&view->ranks[i], &json);
    json_end_array(&json);
    json_begin_array(&json, "findings");
    for (size_t i = 0; i < view->finding_count; i++) {
        json_begin_object(&json, NULL);
        finding_write_fields(&view->findings[i].finding, &json);
        json_end_object(&json);
    }
    json_end_array(&json);
    end_line(&json);
}
