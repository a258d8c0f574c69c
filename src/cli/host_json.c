#include "cli/host_output.h"

static void begin_row(struct json *json, const struct host_group *group)
{
    json_begin_object(json, NULL);
    json_optional(json, "rank", group->rank);
    json_string(json, "role", role_name(group->role));
}

static void optional_text(struct json *json, const char *key, struct text value)
{
    if (value.size)
        json_text(json, key, value);
    else
        json_null(json, key);
}

static void begin_call(struct json *json, const struct host_group *group,
                       const struct call_row *row)
{
    begin_row(json, group);
    json_text(json, "name", row->name);
    json_integer(json, "count", row->count);
    json_integer(json, "total_ns", row->total_ns);
    json_integer(json, "mean_ns", row->total_ns / row->count);
    json_integer(json, "max_ns", row->max_ns);
    json_integer(json, "min_ns", row->min_ns);
    optional_text(json, "where", row->where);
}

static void write_functions(struct json *json, const struct host_group *group)
{
    for (size_t i = 0; i < group->functions.count; i++) {
        begin_call(json, group, &group->functions.rows[i]);
        json_end_object(json);
    }
}

static void write_system_calls(struct json *json, const struct host_group *group)
{
    for (size_t i = 0; i < group->system_calls.count; i++) {
        const struct call_row *row = &group->system_calls.rows[i];
        begin_call(json, group, row);
        optional_text(json, "file", row->file);
        json_bool(json, "io", row->is_io);
        json_optional(json, "bytes", row->bytes);
        json_end_object(json);
    }
}

static void write_gc(struct json *json, const struct host_group *group)
{
    for (int generation = 0; generation <= GC_GENERATIONS; generation++) {
        const struct gc_row *row = &group->gc.rows[generation];
        if (!row->count)
            continue;
        begin_row(json, group);
        json_optional(json, "generation", generation < GC_GENERATIONS ? generation : -1);
        json_integer(json, "count", row->count);
        json_integer(json, "total_ns", row->total_ns);
        json_integer(json, "max_ns", row->max_ns);
        json_optional(json, "collected", row->collected);
        json_optional(json, "uncollectable", row->uncollectable);
        json_end_object(json);
    }
}

static void write_thread_time(struct json *json, const struct thread_time *time)
{
    json_integer(json, "elapsed_ns", time->elapsed_ns);
    json_integer(json, "on_cpu_ns", time->on_cpu_ns);
    json_integer(json, "waiting_ns", time->waiting_ns);
    json_integer(json, "blocked_ns", thread_blocked_ns(time));
    json_integer(json, "minor_faults", time->minor_faults);
    json_integer(json, "major_faults", time->major_faults);
}

static void write_thread_steps(struct json *json, const struct thread_row *row)
{
    json_begin_array(json, "steps");
    for (size_t i = 0; i < row->step_count; i++) {
        json_begin_object(json, NULL);
        json_integer(json, "step", row->steps[i].step);
        write_thread_time(json, &row->steps[i].time);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_threads(struct json *json, const struct host_group *group)
{
    for (size_t i = 0; i < group->threads.count; i++) {
        const struct thread_row *row = &group->threads.rows[i];
        begin_row(json, group);
        json_optional(json, "pid", row->pid);
        json_optional(json, "thread", row->thread);
        json_string(json, "name", row->name);
        write_thread_time(json, &row->time);
        if (row->step_count)
            write_thread_steps(json, row);
        json_end_object(json);
    }
}

static void write_throttling(struct json *json, const struct host_group *group)
{
    if (group->role == ROLE_RANK) {
        begin_row(json, group);
        json_optional(json, "throttled_ns", group->throttled_ns);
        json_end_object(json);
    }
}

static void write_rivals(struct json *json, const struct host_group *group)
{
    for (size_t i = 0; i < group->threads.rival_count; i++) {
        const struct rival_row *row = &group->threads.rivals[i];
        begin_row(json, group);
        json_optional(json, "pid", row->pid);
        json_string(json, "name", row->name);
        json_integer(json, "cpu_ns", row->cpu_ns);
        json_end_object(json);
    }
}

static void write_hot_functions(struct json *json, const struct host_group *group)
{
    for (size_t i = 0; i < group->hot.count; i++) {
        const struct hot_function *row = &group->hot.rows[i];
        begin_row(json, group);
        json_text(json, "name", row->name);
        optional_text(json, "file", row->file);
        json_bool(json, "native", row->native);
        json_integer(json, "self_ns", row->self_ns);
        json_integer(json, "total_ns", row->total_ns);
        json_end_object(json);
    }
}

void host_tables_as_json(const struct host_tables *tables, struct json *json)
{
    static const struct {
        const char *key;
        void (*write)(struct json *json, const struct host_group *group);
    } arrays[] = {
        {"functions", write_functions},
        {"gc", write_gc},
        {"threads", write_threads},
        {"throttling", write_throttling},
        {"rivals", write_rivals},
        {"hot_functions", write_hot_functions},
        {"blocking_calls", write_system_calls},
    };
    for (size_t i = 0; i < COUNT_OF(arrays); i++) {
        json_begin_array(json, arrays[i].key);
        for (size_t group = 0; group < tables->count; group++)
            arrays[i].write(json, &tables->groups[group]);
        json_end_array(json);
    }
    json_optional(json, "call_threshold_ns",
                  tables->system_calls_asked ? tables->call_threshold_ns : -1);
}
