#include "analysis/findings.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define HOSTS_SHOWN 3

const char *finding_kind_name(enum finding_kind kind)
{
    static const char *const names[FINDING_KIND_COUNT] = {
        "oom", "crash", "hang", "leak", "slow_rank", "slow_steps", "imbalance",
    };
    return names[kind];
}

const char *cause_name(enum cause cause)
{
    static const char *const names[CAUSE_COUNT] = {
        "",
        "compute",
        "dataloader",
        "gc",
        "cpu_contention",
        "io",
        "network",
        "host_bound",
        "device_throttle",
        "pipeline_stage",
        "uneven_work",
        "unknown",
    };
    return names[cause];
}

static void clear_trouble(struct finding *finding)
{
    free(finding->call.group);
    free(finding->call.members);
    free(finding->call.operation);
    free(finding->call.where);
    finding->call = (struct named_call){0};
    number_set_free(&finding->waiting);
    stacks_free(&finding->stacks);
    while (finding->group_count)
        number_set_free(&finding->groups[--finding->group_count].ranks);
    free(finding->groups);
    finding->groups = NULL;
    finding->group_capacity = 0;
    finding->stalled_ns = finding->exit_code = finding->exit_signal = -1;
    *finding->exception = '\0';
}

static void clear_description(struct finding *finding)
{
    clear_trouble(finding);
    buffer_free(&finding->claim);
    notes_free(&finding->evidence);
    free(finding->where);
    finding->where = NULL;
    finding->advice = finding->oom_cause = finding->pool = "";
    finding->step = finding->requested_bytes = finding->steps_left = -1;
    finding->bytes_per_step = finding->slowdown = -1;
    finding->phase = finding->node = "";
    finding->last_step = finding->lost_ns = finding->lost_ns_per_step = finding->rival_pid = -1;
    finding->cause = CAUSE_NONE;
    finding->resolved = false;
}

struct finding *findings_join(struct findings *findings, enum finding_kind kind, const char *id,
                              const struct process *process)
{
    ARRAY_RESERVE(findings->items, findings->capacity, findings->count + 1);
    struct finding *finding = findings->items, *end = finding + findings->count;
    while (finding < end && strcmp(finding->id, id) != 0)
        finding++;
    if (finding == end) {
        *finding = (struct finding){kind, .weight = -1};
        STRING_COPY(finding->id, id);
        findings->count++;
    }
    if (process->rank >= 0)
        number_set_add(&finding->ranks, process->rank);
    if (*process->host)
        table_add(&finding->hosts, text_of(process->host));
    return finding;
}

struct finding *findings_add(struct findings *findings, enum finding_kind kind, const char *key,
                             const struct process *process, double weight)
{
    char id[sizeof findings->items->id];
    snprintf(id, sizeof id, "%s-%012" PRIx64, finding_kind_name(kind),
             text_stable_hash(text_of(key)) >> 16);
    struct finding *finding = findings_join(findings, kind, id, process);
    if (weight <= finding->weight)
        return NULL;
    clear_description(finding);
    finding->weight = weight;
    finding->pid = process->id.pid;
    finding->described_rank = process->rank;
    return finding;
}

void findings_remove(struct findings *findings, size_t index)
{
    struct finding *finding = &findings->items[index];
    clear_description(finding);
    number_set_free(&finding->ranks);
    table_free(&finding->hosts);
    memmove(finding, finding + 1, (--findings->count - index) * sizeof *finding);
}

int findings_compare(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    if (a->resolved != b->resolved)
        return a->resolved ? 1 : -1;
    if (a->kind != b->kind && !(finding_is_about_speed(a) && finding_is_about_speed(b)))
        return a->kind < b->kind ? -1 : 1;
    return a->weight != b->weight ? (a->weight < b->weight) - (a->weight > b->weight)
                                  : strcmp(a->id, b->id);
}

void findings_sort(struct findings *findings)
{
    if (findings->count)
        qsort(findings->items, findings->count, sizeof *findings->items, findings_compare);
}

void finding_message(const struct finding *finding, struct buffer *out)
{
    if (finding->ranks.count)
        number_set_describe(&finding->ranks, "Rank", out);
    else
        buffer_printf(out, "Process %" PRId64, finding->pid);
    buffer_add_string(out, finding->hosts.count ? " (" : " (host unknown");
    for (uint32_t i = 0; i < MIN(finding->hosts.count, HOSTS_SHOWN); i++) {
        struct text host = table_text(&finding->hosts, i);
        buffer_printf(out, "%s%.*s", i ? ", " : "", (int)host.size, host.data);
    }
    buffer_printf(out, "%s%s%s): %.*s", finding->hosts.count > HOSTS_SHOWN ? ", ..." : "",
                  *finding->device.text ? ", " : "", finding->device.text, (int)finding->claim.size,
                  finding->claim.data);
}

void findings_free(struct findings *findings)
{
    while (findings->count)
        findings_remove(findings, findings->count - 1);
    free(findings->items);
    *findings = (struct findings){0};
}
