#include "cli/report_devices.h"

#include <inttypes.h>

#include "base/grid.h"

/* In which nothing else runs. */
static int64_t copy_ns(const struct device_time *time)
{
    return MAX(time->busy_ns - time->compute_ns - (time->communication_ns - time->overlap_ns), 0);
}

void report_devices_as_json(const struct overview *overview, const struct process *rank,
                            struct json *json)
{
    json_begin_array(json, "device_time");
    for (size_t i = 0; i < overview->devices.count; i++) {
        const struct device_time *time = &overview->devices.items[i];
        if (time->rank != rank)
            continue;
        json_begin_object(json, NULL);
        json_string(json, "device", device_label(time->device).text);
        json_integer(json, "tasks", time->tasks);
        json_integer(json, "span_ns", time->span_ns);
        json_integer(json, "busy_ns", time->busy_ns);
        json_integer(json, "idle_ns", time->span_ns - time->busy_ns);
        json_integer(json, "compute_ns", time->compute_ns);
        json_integer(json, "communication_ns", time->communication_ns);
        json_integer(json, "overlap_ns", time->overlap_ns);
        json_integer(json, "copy_ns", copy_ns(time));
        json_integer(json, "exposed_communication_ns", time->communication_ns - time->overlap_ns);
        json_integer(json, "free_ns", time->free_ns);
        json_integer(json, "gaps_ns", time->gaps_ns);
        json_end_object(json);
    }
    json_end_array(json);
}

static bool has_row(const struct overview *overview, const struct report_rows *rows,
                    const struct process *rank)
{
    bool found = rows->count == overview->rank_count;
    for (size_t i = 0; !found && i < rows->count; i++)
        found = rows->ranks[i]->process == rank;
    return found;
}

void report_devices_as_text(const struct overview *overview, const struct report_rows *rows,
                            struct buffer *out)
{
    static const char *const headings[] = {"rank",          "device", "span",   "compute",
                                           "communication", "both",   "copies", "idle"};
    if (!overview->devices.count)
        return;
    struct grid grid = {"rlrrrrrr"};
    for (size_t i = 0; i < COUNT_OF(headings); i++)
        grid_add(&grid, "%s", headings[i]);
    size_t shown = 0;
    for (size_t i = 0; i < overview->devices.count; i++) {
        const struct device_time *time = &overview->devices.items[i];
        bool is_last_chance = !shown && i + 1 == overview->devices.count;
        if (!has_row(overview, rows, time->rank) && !is_last_chance)
            continue;
        shown++;
        int64_t parts[] = {time->compute_ns - time->overlap_ns,
                           time->communication_ns - time->overlap_ns, time->overlap_ns,
                           copy_ns(time), time->span_ns - time->busy_ns};
        grid_add(&grid, "%" PRId64, time->rank->rank);
        grid_add(&grid, "%s", device_label(time->device).text);
        grid_add(&grid, "%s", duration_label(time->span_ns).text);
        for (size_t part = 0; part < COUNT_OF(parts); part++)
            grid_add(&grid, "%s", share_label(parts[part], time->span_ns).text);
    }
    report_rows_gap(rows, out);
    if (shown < overview->devices.count)
        buffer_printf(out, "What %zu of the %s devices did, while kernels were recorded:\n", shown,
                      count_label((int64_t)overview->devices.count).text);
    else
        buffer_add_string(out, "What each device did, while its kernels were recorded:\n");
    grid_finish(&grid, out);
}
