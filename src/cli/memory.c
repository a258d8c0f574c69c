#include "analysis/caveats.h"
#include "analysis/holders.h"
#include "analysis/memory_survey.h"
#include "analysis/out_of_memory.h"
#include "cli/findings.h"
#include "cli/memory_text.h"
#include "cli/reading.h"

#define DEFAULT_LINES 5

/* Processes are read one at a time, and each adds to all three lists. */
struct json_lists {
    struct buffer parts[3];
    struct json pools, processes, failures;
};

static void write_stack(struct json *json, const struct stacks *stacks, uint32_t stack)
{
    struct buffer text = {0};
    json_begin_array(json, "stack");
    for (struct frame frame; stacks_frame(stacks, stack, &frame); stack = frame.caller) {
        text.size = 0;
        frame_describe(&frame, &text);
        json_text(json, NULL, buffer_text(&text));
    }
    json_end_array(json);
    buffer_free(&text);
}

static void write_holders(struct json *json, const char *key, const char *split_key,
                          const struct ledger *ledger, const struct holdings *holdings)
{
    struct holders holders;
    holders_make(&holders, ledger, holdings);
    json_begin_object(json, split_key);
    for (int use = 0; use < USE_COUNT; use++)
        json_integer(json, use_name(use), holders.bytes_by_use[use]);
    json_end_object(json);
    json_begin_array(json, key);
    for (const struct holder *line = holders.lines; line < holders.lines + holders.count; line++) {
        json_begin_object(json, NULL);
        json_text(json, "where", line->where);
        json_integer(json, "bytes", line->bytes);
        json_optional(json, "blocks", line->blocks);
        json_optional(json, "since_step", line->since_step);
        write_stack(json, &ledger->stacks, line->stack);
        json_end_object(json);
    }
    json_end_array(json);
    holders_free(&holders);
}

static void write_modules(struct json *json, const char *key, const struct ledger *ledger,
                          const struct holdings *holdings)
{
    struct holders modules;
    holders_by_module(&modules, ledger, holdings);
    json_begin_array(json, key);
    for (const struct holder *at = modules.lines; at < modules.lines + modules.count; at++) {
        json_begin_object(json, NULL);
        json_text(json, "module", at->where);
        json_integer(json, "bytes", at->bytes);
        json_end_object(json);
    }
    json_end_array(json);
    holders_free(&modules);
}

static void write_owner(struct json *json, const struct process *process,
                        const struct pool_id *pool)
{
    json_optional(json, "rank", process->rank);
    json_optional(json, "pid", process->id.pid ? process->id.pid : -1);
    if (pool) {
        json_string(json, "device", device_label(pool->device).text);
        json_string(json, "pool", pool_name(pool->kind));
    }
}

static void write_pool(struct json *json, const struct memory *memory,
                       const struct pool_memory *pool)
{
    json_begin_object(json, NULL);
    write_owner(json, memory->process, &pool->id);
    json_integer(json, "peak_bytes", pool->peak.bytes);
    json_optional(json, "peak_step", pool->peak.step);
    json_integer(json, "live_bytes", pool->end.bytes);
    json_integer(json, "live_blocks", pool->live_blocks);
    json_optional(json, "live_step", pool->end.step);
    json_optional(json, "reserved_bytes", pool->reserved_bytes);
    write_holders(json, "holders_at_peak", "split_at_peak", &memory->ledger, &pool->peak);
    write_holders(json, "holders_at_end", "split_at_end", &memory->ledger, &pool->end);
    if (pool->id.kind == POOL_DRIVER) {
        write_modules(json, "modules_at_peak", &memory->ledger, &pool->peak);
        write_modules(json, "modules_at_end", &memory->ledger, &pool->end);
    }
    json_begin_array(json, "steps");
    for (const struct memory_point *at = pool->points; at < pool->points + pool->point_count;
         at++) {
        json_begin_object(json, NULL);
        json_integer(json, "first_step", at->first_step);
        json_integer(json, "step", at->step);
        json_integer(json, "peak_bytes", at->peak_bytes);
        json_integer(json, "live_bytes", at->live_bytes);
        json_integer(json, "allocated_bytes", at->allocated_bytes);
        json_optional(json, "reserved_bytes", at->reserved_bytes);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void write_counters(struct json *json, const struct process *process,
                           const struct process_memory *counters)
{
    json_optional(json, "rss_bytes", counters->values[MEMORY_RSS]);
    json_optional(json, "pss_bytes", counters->values[MEMORY_PSS]);
    json_optional(json, "peak_rss_bytes", counters->peak_rss_bytes);
    json_optional(json, "outside_tensors_bytes", counters->values[MEMORY_OUTSIDE_TENSORS]);
    json_optional(json, "other_processes_bytes", counters->values[MEMORY_OTHER_PROCESSES]);
    json_string(json, "limit", process->limit_name);
    json_optional(json, "limit_bytes", counters->values[MEMORY_LIMIT]);
    json_optional(json, "available_bytes", counters->values[MEMORY_AVAILABLE]);
    json_optional(json, "device_limit_bytes", counters->device_limit_bytes);
    json_optional(json, "device_available_bytes", counters->device_available_bytes);
}

static void write_failure(struct json *json, const struct memory *memory)
{
    const struct failed_allocation *failure = &memory->failure;
    json_begin_object(json, NULL);
    write_owner(json, memory->process, &failure->request.pool);
    json_integer(json, "count", failure->count);
    json_optional(json, "step", failure->step);
    json_integer(json, "requested_bytes", failure->request.bytes);
    json_integer(json, "live_bytes", failure->holders.bytes);
    json_optional(json, "reserved_bytes", failure->pool.reserved_bytes);
    json_optional(json, "driver_bytes", failure->driver_bytes);
    json_string(json, "oom_cause", out_of_memory_cause(memory));
    write_stack(json, &memory->ledger.stacks, failure->request.stack);
    write_holders(json, "holders", "split", &memory->ledger, &failure->holders);
    write_counters(json, memory->process, &failure->process);
    json_end_object(json);
}

static void add_to_lists(void *context, const struct memory *memory)
{
    struct json_lists *lists = context;
    const struct process *process = memory->process;
    int64_t tensor_peak = 0;
    for (const struct pool_memory *pool = memory->pools; pool < memory->pools + memory->pool_count;
         pool++) {
        if (process->role == ROLE_RANK)
            write_pool(&lists->pools, memory, pool);
        if (pool->id.kind == POOL_TENSOR && pool->id.device.kind == DEVICE_CPU)
            tensor_peak = pool->peak.bytes;
    }
    struct json *json = &lists->processes;
    json_begin_object(json, NULL);
    write_owner(json, process, NULL);
    json_string(json, "role", role_name(process->role));
    json_optional(json, "worker", process->facts.worker);
    write_counters(json, process, &memory->counters);
    json_integer(json, "peak_tensor_bytes", tensor_peak);
    json_integer(json, "outside_growth_bytes", memory->outside.bytes);
    json_end_object(json);
    if (memory->failure.count)
        write_failure(&lists->failures, memory);
}

static void write_json(struct reading *reading, struct findings *findings, struct buffer *out)
{
    static const char *const keys[] = {"pools", "processes", "failed_allocations"};
    struct json_lists lists = {.pools.out = &lists.parts[0],
                               .processes.out = &lists.parts[1],
                               .failures.out = &lists.parts[2]};
    memory_survey(reading->source, &reading->selection, findings, add_to_lists, &lists);
    struct json json = reading_begin_json(out);
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        json_begin_array(&json, keys[i]);
        buffer_add(out, lists.parts[i].data, lists.parts[i].size);
        json_end_array(&json);
        buffer_free(&lists.parts[i]);
    }
    findings_as_json(findings, &json);
    reading_end_json(reading->source, &json);
}

static int memory(const struct command *command, char **words)
{
    const char *as_json = NULL, *top = NULL, *fail = NULL;
    const struct option options[] = {
        {"json", 0, NULL, "print one JSON object, with every holder", &as_json},
        {"top", 0, "N", "holders for each pool (default 5; 0 for all)", &top},
        FAIL_ON_FINDINGS_OPTION(&fail),
        {0},
    };
    struct reading reading;
    struct error err;
    reading_parse(&reading, command, words, options);
    size_t shown = reading_parse_top(command, top, DEFAULT_LINES);
    if (reading_open(&reading, &err) < 0)
        return command_fail(&err);

    struct findings findings = {0};
    struct buffer out = {0};
    caveats_note(reading.source, &reading.selection);
    if (as_json)
        write_json(&reading, &findings, &out);
    else
        memory_as_text(&reading, shown, &findings, &out);
    bool failed = fail && findings.count;
    findings_free(&findings);
    source_close(reading.source);
    return findings_print_result(&out, failed);
}

const struct command memory_command = {
    "memory",
    "RUN [OPTION...]",
    "Show memory's peaks and holders, leaks, and why it ran out",
    "steptrace memory out --rank 0\n"
    "# Of a snapshot that PyTorch wrote\n"
    "steptrace memory snapshot.pickle",
    memory,
    .details = "A holder is a source line whose tensors were live. RUN is a directory that "
               "'steptrace run' wrote or is still writing, or another profiler's files.",
};
