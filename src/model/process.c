#include "model/process.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/number_list.h"

#define TERMINATE(array) ((array)[sizeof(array) - 1] = '\0')

void process_facts_init(struct process_facts *facts)
{
    *facts = (struct process_facts){.rank = -1, .world_size = -1, .worker = -1, .first_step = 1};
}

static int64_t within(int64_t value, int64_t limit, int64_t otherwise)
{
    return value >= 0 && value <= limit ? value : otherwise;
}

void process_facts_repair(struct process_facts *facts)
{
    TERMINATE(facts->launch);
    TERMINATE(facts->job);
    TERMINATE(facts->rendezvous);
    TERMINATE(facts->framework);
    TERMINATE(facts->notes);
    TERMINATE(facts->environment);
    TERMINATE(facts->functions);
    TERMINATE(facts->job_step);
    TERMINATE(facts->node_list);
    facts->rank = within(facts->rank, INT32_MAX, -1);
    facts->world_size = within(facts->world_size, INT32_MAX, -1);
    facts->first_step = within(facts->first_step, NUMBER_MAX, 1);
    facts->role = (uint32_t)within(facts->role, ROLE_COUNT - 1, ROLE_HELPER);
    facts->rank_source = (uint32_t)within(facts->rank_source, RANK_SOURCE_COUNT - 1, 0);
    facts->level = (uint32_t)within(facts->level, LEVEL_COUNT - 1, LEVEL_STEP);
    facts->host.sample_hz = MIN(facts->host.sample_hz, MAX_SAMPLE_HZ);
    facts->host.counter_hz = MAX(MIN(facts->host.counter_hz, MAX_COUNTER_HZ), 1);
    facts->host.device_hz = MAX(MIN(facts->host.device_hz, MAX_COUNTER_HZ), 1);
    facts->host.call_threshold_ns = within(facts->host.call_threshold_ns, NUMBER_MAX, 0);
    facts->host.hang_after_ns = within(facts->host.hang_after_ns, NUMBER_MAX, 0);
}

static void add_line(char *lines, size_t capacity, const char *line)
{
    size_t used = strlen(lines), room = capacity - used;
    if (!strstr(lines, line) && strlen(line) + 2 <= room)
        snprintf(lines + used, room, "%s\n", line);
}

void process_facts_note(struct process_facts *facts, const char *note)
{
    add_line(facts->notes, sizeof facts->notes, note);
}

void process_note(struct process *process, const char *format, ...)
{
    char note[512];
    va_list values;
    va_start(values, format);
    vsnprintf(note, sizeof note, format, values);
    va_end(values);
    add_line(process->notes, sizeof process->notes, note);
}

void process_init(struct process *process)
{
    *process =
        (struct process){.exit_code = -1, .exit_signal = -1, .early_step = NO_STEP, .rank = -1};
    process_facts_init(&process->facts);
}

const char *level_name(enum level level)
{
    static const char *const names[LEVEL_COUNT] = {"step", "auto", "op", "kernel"};
    return names[level];
}

int level_parse(const char *name)
{
    for (int level = 0; level < LEVEL_COUNT; level++)
        if (strcmp(name, level_name(level)) == 0)
            return level;
    return -1;
}

const char *role_name(enum role role)
{
    static const char *const names[ROLE_COUNT] = {"rank", "loader_worker", "launcher", "helper",
                                                  "machine"};
    return names[role];
}

const char *host_source_name(enum host_source source)
{
    static const char *const names[HOST_SOURCE_COUNT] = {"cpu", "mem", "disk", "network", "osrt"};
    return names[source];
}

const char *device_source_name(enum device_source source)
{
    static const char *const names[DEVICE_SOURCE_COUNT] = {"core", "mem", "link", "media"};
    return names[source];
}

const char *rank_source_name(enum rank_source source)
{
    static const char *const names[RANK_SOURCE_COUNT] = {
        "start_order", "torchrun", "mpi", "slurm", "ascend", "process_group", "mpi", "file",
    };
    return names[source];
}
