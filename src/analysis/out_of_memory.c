#include "analysis/out_of_memory.h"

#include <inttypes.h>
#include <stdlib.h>

#include "analysis/device_memory.h"
#include "analysis/holders.h"
#include "analysis/memory_survey.h"

#define HOLDERS_SHOWN 3
#define FRAMES_SHOWN 8
#define RISES_BEFORE_DEATH 3

static const struct pool_memory no_pool;

static const struct pool_memory *find_pool(const struct memory *memory, struct pool_id id)
{
    const struct pool_memory *pool = memory_find_pool(memory, id);
    return pool ? pool : &no_pool;
}

/* On a device, what one pool leaks is missing in all. */
static const struct pool_memory *leading_pool(const struct memory *memory, struct pool_id id)
{
    const struct pool_memory *leader = find_pool(memory, id);
    for (uint32_t kind = 0; id.device.kind != DEVICE_CPU && kind < POOL_COUNT; kind++) {
        const struct pool_memory *pool = find_pool(memory, (struct pool_id){id.device, kind});
        if (pool->leak_count && (!leader->leak_count || pool->leaks->bytes > leader->leaks->bytes))
            leader = pool;
    }
    return leader;
}

/* A leak can be fatal before it has risen often enough to be a finding of its own. */
static int64_t final_climb(const struct pool_memory *pool)
{
    size_t first = pool->point_count;
    while (first > 1 && pool->points[first - 1].live_bytes > pool->points[first - 2].live_bytes)
        first--;
    if (pool->point_count - first < RISES_BEFORE_DEATH)
        return 0;
    return pool->points[pool->point_count - 1].live_bytes - pool->points[first - 1].live_bytes;
}

static int64_t leaked_bytes(const struct memory *memory, const struct pool_memory *pool)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < pool->leak_count; i++)
        bytes = saturating_add(bytes, pool->leaks[i].bytes);
    return saturating_add(bytes ? bytes : final_climb(pool),
                          pool->id.device.kind == DEVICE_CPU ? memory->outside.bytes : 0);
}

const char *out_of_memory_cause(const struct memory *memory)
{
    const struct failed_allocation *failure = &memory->failure;
    const struct pool_memory *pool = find_pool(memory, failure->pool.id);
    struct text module = stacks_module(&memory->ledger.stacks, failure->request.stack);
    bool is_for_pool =
        failure->request.pool.kind == POOL_TENSOR || device_memory_module_serves_pools(module);
    if (is_for_pool && failure->pool.reserved_bytes >=
                           saturating_add(failure->pool.live_bytes, failure->request.bytes))
        return "fragmentation";
    if (memory->lacks_steps)
        return "unknown";
    /* Half, because a leak by concatenation asks for all of itself and more. */
    int64_t in_step = MAX(failure->holders.bytes - pool->step_end_bytes, 0);
    return leaked_bytes(memory, leading_pool(memory, failure->pool.id)) >=
                   MAX(saturating_add(in_step, failure->request.bytes) / 2, 1)
               ? "leak"
               : "spike";
}

static void add_cause(struct finding *finding, const struct memory *memory,
                      const struct pool_memory *pool, const char *cause)
{
    finding->oom_cause = cause;
    if (strcmp(cause, "fragmentation") == 0) {
        buffer_add_string(&finding->claim, " The cause is fragmentation: the pool had that much "
                                           "free, but not in one piece.");
        finding->advice = "Turn on the allocator's expandable segments, or vary shapes less.";
    } else if (strcmp(cause, "leak") == 0) {
        int64_t outside = pool->id.device.kind == DEVICE_CPU ? memory->outside.bytes : 0;
        bool named = pool->leak_count && pool->leaks->bytes >= outside && *pool->leaks->where;
        buffer_printf(&finding->claim, " The cause is a leak of %s %s%s.",
                      bytes_label(leaked_bytes(memory, pool)).text,
                      named                          ? "led by "
                      : outside                      ? "outside tensors"
                      : pool->id.kind == POOL_DRIVER ? "in the driver's blocks"
                                                     : "in tensors",
                      named ? pool->leaks->where : "");
        finding->advice = "Mend the leak: more memory would only put the failure off.";
    } else if (strcmp(cause, "unknown") == 0) {
        buffer_add_string(&finding->claim, " Without steps, a leak cannot be told from a spike.");
        finding->advice = "Look at what holds the most. 'steptrace compare' with a recording from "
                          "an earlier step shows what grew.";
    } else {
        buffer_add_string(&finding->claim, " The cause is a spike within this one step.");
        finding->advice =
            "Make the step need less, with a smaller batch or activation checkpointing. Where many "
            "blocks pile up, as in evaluation, use no_grad and keep no outputs.";
    }
}

static void add_evidence(struct finding *finding, const struct memory *memory,
                         const struct holdings *holdings, const struct process_memory *process)
{
    const int64_t *values = process->values;
    /* By the limit's own measure, which may be address space and not what is resident. */
    int64_t others = MAX(values[MEMORY_OTHER_PROCESSES], 0);
    int64_t rest = values[MEMORY_LIMIT] - MAX(values[MEMORY_AVAILABLE], 0);
    rest = MAX(MAX(rest, others) - others - holdings->bytes, 0);
    if (values[MEMORY_LIMIT] >= 0 && strcmp(finding->device.text, "cpu") == 0)
        notes_add(&finding->evidence,
                  "Against the %s limit of %s: %s in tensors, %s in the rest of the process, %s in "
                  "other processes.",
                  memory->process->limit_name, bytes_label(values[MEMORY_LIMIT]).text,
                  bytes_label(holdings->bytes).text, bytes_label(rest).text,
                  bytes_label(others).text);
    struct holders holders;
    holders_make(&holders, &memory->ledger, holdings);
    for (const struct holder *line = holders.lines;
         line < holders.lines + MIN(holders.count, HOLDERS_SHOWN); line++) {
        char *since = line->since_step < 0 ? xstrdup("")
                                           : xasprintf(" since step %" PRId64, line->since_step);
        notes_add(&finding->evidence, "%s in %s block%s held by %.*s%s.",
                  bytes_label(line->bytes).text, count_label(line->blocks).text,
                  plural(line->blocks), (int)line->where.size, line->where.data, since);
        free(since);
    }
    if (!finding->where && holders.count && holders.lines->stack != NO_STACK)
        finding->where =
            xasprintf("%.*s", (int)holders.lines->where.size, holders.lines->where.data);
    holders_free(&holders);
}

static void add_device_evidence(struct finding *finding, const struct memory *memory)
{
    const struct failed_allocation *failure = &memory->failure;
    bool has_tensors = failure->pool.id.kind == POOL_TENSOR;
    bool has_counters = device_memory_has_counters(memory, failure->pool.id.device);
    const struct {
        int64_t bytes;
        const char *what;
    } parts[] = {
        {has_tensors ? failure->pool.live_bytes : -1, "in tensors"},
        {failure->pool.reserved_bytes, "reserved by their pool"},
        {failure->driver_bytes, "held from the driver"},
        {has_counters ? failure->process.device_limit_bytes : -1, "on the device in all"},
    };
    struct buffer line = {0};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (parts[i].bytes >= 0)
            buffer_printf(&line, "%s%s %s", line.size ? ", " : "", bytes_label(parts[i].bytes).text,
                          parts[i].what);
    if (line.size)
        notes_add(&finding->evidence, "On %s: %s.", finding->device.text, buffer_string(&line));
    buffer_free(&line);
}

static void add_stack(struct finding *finding, const struct stacks *stacks, uint32_t stack)
{
    struct buffer line = {0};
    struct frame frame;
    for (int count = 0; stacks_frame(stacks, stack, &frame); stack = frame.caller) {
        buffer_add_string(&line, count ? " < " : "Asked for in ");
        if (count++ == FRAMES_SHOWN) {
            buffer_add_string(&line, "...");
            break;
        }
        const char *slash = memrchr(frame.file.data, '/', frame.file.size);
        if (slash)
            frame.file =
                (struct text){slash + 1, frame.file.size - (size_t)(slash + 1 - frame.file.data)};
        frame_describe(&frame, &line);
    }
    if (line.size)
        notes_add(&finding->evidence, "%s", buffer_string(&line));
    buffer_free(&line);
}

static void begin_claim(struct finding *finding, const struct memory *memory, struct pool_id pool,
                        int64_t step, const char *what)
{
    struct label servant = memory_servant_label(memory->process);
    finding->device = device_label(pool.device);
    finding->pool = pool_name(pool.kind);
    finding->step = step;
    buffer_printf(&finding->claim, "%s%s%s", servant.text, *servant.text ? " " : "", what);
    if (step != NO_STEP)
        buffer_printf(&finding->claim, " in step %" PRId64, step);
}

static void explain_failure(const struct memory *memory, struct source *source,
                            struct findings *findings)
{
    const struct failed_allocation *failure = &memory->failure;
    struct buffer where = {0};
    bool has_line = stacks_where(&memory->ledger.stacks, failure->request.stack, &where);
    const char *place = has_line ? buffer_string(&where) : "code without a Python stack";
    struct label size = bytes_label(failure->request.bytes);
    struct finding *finding = NULL;
    /* A pipeline hides the status of a job, so that of the launch counts only for want of one. */
    bool launch_ended_well =
        !memory->process->facts.exited && source_attempt(source)->exit_code == 0;
    if (failure->recovered || launch_ended_well)
        notes_add(&source->notes,
                  "Rank %" PRId64 " %s after %s failed allocation%s; the last asked for %s at %s.",
                  memory->process->rank,
                  failure->recovered ? "went on" : "ended with the job's status 0",
                  count_label(failure->count).text, plural(failure->count), size.text, place);
    else
        finding = findings_add(findings, FINDING_OOM, place, memory->process,
                               (double)failure->request.bytes);
    if (finding) {
        begin_claim(finding, memory, failure->request.pool, failure->step, "ran out of memory");
        buffer_printf(&finding->claim, ", asking for %s at %s.", size.text, place);
        finding->where = has_line ? xstrdup(place) : NULL;
        finding->requested_bytes = failure->request.bytes;
        add_cause(finding, memory, leading_pool(memory, failure->pool.id),
                  out_of_memory_cause(memory));
        if (failure->pool.id.device.kind != DEVICE_CPU)
            add_device_evidence(finding, memory);
        add_evidence(finding, memory, &failure->holders, &failure->process);
        add_stack(finding, &memory->ledger.stacks, failure->request.stack);
    }
    buffer_free(&where);
}

/* Others may go down with the victim. The kernel picks the largest. */
static bool is_first_victim(const struct memory *memory, const struct source *source)
{
    const struct process *process = memory->process;
    for (const struct process *other = source->processes;
         other < source->processes + source->process_count; other++)
        if (other->killed_at_bytes > process->killed_at_bytes &&
            strcmp(other->host, process->host) == 0)
            return false;
    /* Workers always leave without a word, so theirs is no evidence in a job that ended well. */
    return process->role == ROLE_RANK || source_attempt(source)->exit_code != 0;
}

static void explain_kill(const struct memory *memory, struct findings *findings)
{
    struct pool_id id = {{DEVICE_CPU}, POOL_TENSOR};
    const struct pool_memory *pool = find_pool(memory, id);
    struct finding *finding = findings_add(findings, FINDING_OOM, "killed", memory->process,
                                           (double)memory->process->killed_at_bytes);
    if (!finding)
        return;
    begin_claim(finding, memory, id, pool == &no_pool ? NO_STEP : pool->last.step,
                "was killed by the kernel for want of memory");
    buffer_add_string(&finding->claim, ".");
    int64_t in_step =
        MAX(pool->last.bytes - pool->step_end_bytes,
            memory->last_counters.values[MEMORY_PRIVATE] - memory->counters.values[MEMORY_PRIVATE]);
    int64_t leaked = leaked_bytes(memory, pool);
    bool is_leak = leaked >= MAX(in_step, memory->last_counters.values[MEMORY_PRIVATE] / 20);
    add_cause(finding, memory, pool, is_leak ? "leak" : "spike");
    if (is_leak && pool->leak_count)
        finding->where = xstrdup(pool->leaks->where);
    add_evidence(finding, memory, &pool->last, &memory->last_counters);
}

/* The layers above the driver refuse too, as under a limit on the process's share. */
static bool died_of_npu_memory(const struct process *process)
{
    static const char *const signs[] = {"NPU out of memory", "code is 207001", "code is 207018",
                                        "code is 245000"};
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (strstr(process->ending.exception, signs[i]))
            return true;
    return false;
}

static void explain_exception(const struct memory *memory, struct findings *findings)
{
    const struct ending *ending = &memory->process->ending;
    struct pool_id id = {{DEVICE_NPU}, POOL_TENSOR};
    for (size_t i = 0; i < memory->pool_count; i++)
        if (device_memory_has_counters(memory, memory->pools[i].id.device))
            id.device = memory->pools[i].id.device;
    struct finding *finding =
        findings_add(findings, FINDING_OOM, ending->place, memory->process, 0);
    if (!finding)
        return;
    begin_claim(finding, memory, id, ending->step, "ran out of memory");
    if (!device_memory_has_counters(memory, id.device))
        *finding->device.text = '\0';
    buffer_printf(&finding->claim, ", with no refusal by the driver: %s", ending->exception);
    finding->where = *ending->place ? xstrdup(ending->place) : NULL;
    finding->advice = "Look for a limit on the process's share of the device, or make the step "
                      "need less.";
    add_evidence(finding, memory, &find_pool(memory, id)->last, &memory->last_counters);
}

bool out_of_memory_was_fatal(const struct memory *memory)
{
    return (memory->failure.count && !memory->failure.recovered) ||
           died_of_npu_memory(memory->process) || memory->process->killed_at_bytes > 0;
}

void out_of_memory_explain(const struct memory *memory, struct source *source,
                           struct findings *findings)
{
    if (memory->failure.count)
        explain_failure(memory, source, findings);
    if ((!memory->failure.count || memory->failure.recovered) &&
        died_of_npu_memory(memory->process))
        explain_exception(memory, findings);
    if (memory->process->killed_at_bytes > 0 && is_first_victim(memory, source))
        explain_kill(memory, findings);
}
