#include "analysis/memory_survey.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "analysis/device_memory.h"
#include "analysis/holders.h"
#include "analysis/out_of_memory.h"

#define LEAKS_PER_POOL 10
/* Allocators and kernel caches drift by less than this in a healthy job. */
#define OUTSIDE_GROWTH_NEEDED (32 << 20)

struct label memory_servant_label(const struct process *process)
{
    struct label label = {""};
    if (process->role == ROLE_LOADER_WORKER)
        snprintf(label.text, sizeof label.text, "loader worker %d (pid %d)",
                 (int)process->facts.worker, (int)process->id.pid);
    else if (process->role != ROLE_RANK)
        snprintf(label.text, sizeof label.text, "helper (pid %d)", (int)process->id.pid);
    return label;
}

static struct label rate_label(double bytes)
{
    struct label label = bytes_label((int64_t)(bytes + 0.5));
    if (bytes < 10 && bytes != (double)(int64_t)bytes)
        snprintf(label.text, sizeof label.text, "%.2g B", bytes);
    return label;
}

static void add_steps_left(struct finding *finding, const struct memory *memory, const char *limit,
                           int64_t limit_bytes, int64_t room, double per_step)
{
    if (room < 0 || per_step <= 0 || out_of_memory_was_fatal(memory))
        return;
    finding->steps_left = (int64_t)MIN((double)room / per_step, 1e18);
    buffer_printf(&finding->claim, " At this rate the %s limit of %s is reached in %s more steps.",
                  limit, bytes_label(limit_bytes).text, count_label(finding->steps_left).text);
}

static void add_outlook(struct finding *finding, const struct memory *memory, double all_per_step)
{
    const int64_t *counters = memory->counters.values;
    add_steps_left(finding, memory, memory->process->limit_name, counters[MEMORY_LIMIT],
                   counters[MEMORY_AVAILABLE], all_per_step);
}

static void add_device_outlook(struct finding *finding, const struct memory *memory,
                               const struct pool_memory *leaking)
{
    double per_step = 0;
    for (const struct pool_memory *pool = memory->pools; pool < memory->pools + memory->pool_count;
         pool++)
        for (size_t i = 0; i < pool->leak_count; i++)
            if (pool_id_equal(pool->id, (struct pool_id){leaking->id.device, pool->id.kind}))
                per_step += pool->leaks[i].bytes_per_step;
    add_steps_left(finding, memory, "device's", memory->counters.device_limit_bytes,
                   device_memory_headroom(memory, leaking), per_step);
}

static void describe_driver_leak(struct finding *finding, const struct memory *memory,
                                 const struct pool_memory *pool, const struct leak *leak)
{
    struct text module = device_memory_leak_module(memory, leak);
    bool serves_pools = device_memory_module_serves_pools(module);
    if (!serves_pools)
        buffer_printf(&finding->claim, " The module that asks is %.*s.", (int)module.size,
                      module.data);
    finding->advice =
        serves_pools && !device_memory_is_nested(memory, pool->id)
            ? "Tensors are not recorded, so this line may only be where the framework's pool ran "
              "short. Look for tensors that are kept, such as in a list."
            : "This is no tensor. Find what this line makes on the device each step and never "
              "destroys, such as a communicator, a graph or a buffer.";
}

static void add_leak(struct memory_survey *survey, const struct memory *memory,
                     const struct pool_memory *pool, const struct leak *leak, double all_per_step)
{
    bool on_device = pool->id.device.kind != DEVICE_CPU;
    char *key =
        xasprintf("%s%s %s", on_device ? "device " : "", pool_name(pool->id.kind), leak->where);
    struct finding *finding =
        findings_add(survey->findings, FINDING_LEAK, key, memory->process, leak->bytes_per_step);
    free(key);
    if (!finding)
        return;
    bool sampled = pool->id.kind == POOL_HEAP;
    finding->device = device_label(pool->id.device);
    finding->pool = pool_name(pool->id.kind);
    finding->where = xstrdup(leak->where);
    finding->step = leak->first_step;
    finding->bytes_per_step = leak->bytes_per_step;
    finding->advice = sampled ? "Find what keeps the objects from this line, and let them go."
                              : "Find what keeps the tensors from this line, such as a list or a "
                                "running total. Keep .item() of a loss, and not the tensor.";
    buffer_printf(
        &finding->claim,
        "%s leaks %s%s of %s memory a step since step %" PRId64 ", %s in %s block%s so far.",
        *leak->where ? leak->where : "code without a Python stack", sampled ? "about " : "",
        rate_label(leak->bytes_per_step).text, finding->pool, leak->first_step,
        bytes_label(leak->bytes).text, count_label(leak->blocks).text, plural(leak->blocks));
    if (pool->id.kind == POOL_DRIVER)
        describe_driver_leak(finding, memory, pool, leak);
    if (on_device)
        add_device_outlook(finding, memory, pool);
    else
        add_outlook(finding, memory, all_per_step + memory->outside.bytes_per_step);
}

/* The line that holds most, if tensors explain a worker's growth. */
static char *line_behind_growth(const struct memory *memory)
{
    char *where = NULL;
    for (size_t i = 0; memory->process->role == ROLE_LOADER_WORKER && i < memory->pool_count; i++) {
        struct holders holders;
        holders_make(&holders, &memory->ledger, &memory->pools[i].peak);
        if (!where && holders.count && holders.lines->bytes >= memory->outside.bytes / 2)
            where = xasprintf("%.*s", (int)holders.lines->where.size, holders.lines->where.data);
        holders_free(&holders);
    }
    return where;
}

static void add_outside_growth(struct memory_survey *survey, const struct memory *memory,
                               double named_per_step)
{
    const struct rise *growth = &memory->outside;
    double per_step = growth->bytes_per_step;
    /* A named leak drags some of the heap along with it. */
    if (growth->bytes < OUTSIDE_GROWTH_NEEDED || per_step < 2 * named_per_step)
        return;
    struct finding *finding =
        findings_add(survey->findings, FINDING_LEAK, role_name(memory->process->role),
                     memory->process, per_step);
    if (!finding)
        return;
    struct label servant = memory_servant_label(memory->process);
    finding->device = device_label((struct device){DEVICE_CPU});
    finding->pool = "process";
    finding->step = growth->first_step;
    finding->bytes_per_step = (double)(int64_t)per_step;
    finding->where = line_behind_growth(memory);
    finding->advice = finding->where
                          ? "Find what keeps the objects from this line, and let them go."
                          : "A kept loss, as in 'total += loss', keeps its autograd graph: keep "
                            ".item(). Otherwise 'steptrace run --host-heap' finds the line.";
    buffer_printf(&finding->claim, "%s grows by about %s a step %s%s, %s in %s.",
                  *servant.text ? servant.text : "the process", rate_label(per_step).text,
                  finding->where ? "from " : "outside tensors",
                  finding->where ? finding->where : "", bytes_label(growth->bytes).text,
                  duration_label(growth->ns).text);
    add_outlook(finding, memory, per_step + named_per_step);
}

static void note_missing_tensors(struct memory_survey *survey, const struct memory *memory)
{
    bool has_pool[POOL_COUNT] = {0};
    for (size_t i = 0; i < memory->pool_count; i++)
        has_pool[memory->pools[i].id.kind] |= memory->pools[i].id.device.kind == DEVICE_NPU;
    if (has_pool[POOL_DRIVER] && !has_pool[POOL_TENSOR] && memory->process->role == ROLE_RANK &&
        !survey->source->imported_from)
        notes_add(
            &survey->source->notes,
            "NPU memory is known only as the driver's large blocks. torch_npu reports tensors "
            "from release 7.0 on, and MindSpore with --mindspore-pool.");
}

static void add_leaks(struct memory_survey *survey, const struct memory *memory)
{
    double named_per_step = 0;
    for (const struct pool_memory *pool = memory->pools; pool < memory->pools + memory->pool_count;
         pool++) {
        double per_step = 0;
        for (size_t i = 0; i < pool->leak_count; i++)
            per_step += pool->leaks[i].bytes_per_step;
        for (size_t i = 0; i < MIN(pool->leak_count, LEAKS_PER_POOL); i++)
            add_leak(survey, memory, pool, &pool->leaks[i], per_step);
        named_per_step += pool->id.device.kind == DEVICE_CPU ? per_step : 0;
        if (pool->doubtful_leaks)
            notes_add(&survey->source->notes,
                      "Live memory grows on rank %" PRId64 ", but lost events could explain it, so "
                      "no leak is claimed.",
                      memory->process->rank);
    }
    add_outside_growth(survey, memory, named_per_step);
}

void memory_survey_judge(struct memory_survey *survey, struct memory *memory)
{
    const struct process *process = memory->process;
    if (process->role == ROLE_RANK)
        survey->rank_clock = memory->clock;
    memory_find_outside_growth(memory, process->rank < 0 ? &memory->clock : &survey->rank_clock);
    add_leaks(survey, memory);
    note_missing_tensors(survey, memory);
    out_of_memory_explain(memory, survey->source, survey->findings);
    survey->saw_shortage |= memory->failure.count || process->killed_at_bytes;
    if (survey->visit)
        survey->visit(survey->context, memory);
    memory_free(memory);
}

void memory_survey_read(struct memory_survey *survey, const struct process *process,
                        const struct selection *selection)
{
    if (process->role == ROLE_LAUNCHER)
        return;
    /* Only ranks count steps that the selection could mean. */
    struct selection own = *selection;
    own.steps.count = process->role == ROLE_RANK ? own.steps.count : 0;
    struct memory memory;
    memory_read(&memory, survey->source, process, &own);
    memory_survey_judge(survey, &memory);
}

void memory_findings_finish(struct findings *findings)
{
    for (size_t i = 0; i < findings->count; i++) {
        struct finding *finding = &findings->items[i];
        if ((finding->kind == FINDING_LEAK || finding->kind == FINDING_OOM) &&
            number_set_size(&finding->ranks) > 1 && finding->described_rank >= 0)
            notes_add(&finding->evidence,
                      "The figures are those of rank %" PRId64 "; no other has it worse.",
                      finding->described_rank);
    }
    findings_sort(findings);
}

void memory_survey(struct source *source, const struct selection *selection,
                   struct findings *findings,
                   void (*visit)(void *context, const struct memory *memory), void *context)
{
    struct memory_survey survey = {source, findings, visit, context};
    for (size_t i = 0; i < source->process_count; i++)
        if (selection_has_rank(selection, source->processes[i].rank))
            memory_survey_read(&survey, &source->processes[i], selection);
    memory_findings_finish(findings);
}
