#include "cli/run_options.h"

#include <stdlib.h>

#include "cli/metrics/publisher.h"
#include "model/host_counter.h"
#include "ring/cann_options.h"
#include "ring/function_list.h"
#include "ring/launchers.h"

static const struct {
    const char *variable;
    struct option option;
} passed_on[] = {
    {VARIABLE_OUTPUT,
     {"output", 'o', "DIR", "the run directory (default ./steptrace-<job id or time>)"}},
    {VARIABLE_LEVEL,
     {"level", 0, "LEVEL", "step, auto (default), op or kernel", .choices = "step,auto,op,kernel"}},
    {VARIABLE_STEPS, {"steps", 0, "LIST", "record operators on these steps, such as 5,10-12"}},
    {VARIABLE_DELAY, {"delay", 0, "SECONDS", "record operators from this long after the launch"}},
    {VARIABLE_DURATION,
     {"duration", 0, "SECONDS", "record operators, or with no command counters, for this long"}},
    {VARIABLE_BUDGET,
     {"budget", 0, "PERCENT", "the time that level auto may spend on detail (default 0.5%)"}},
    {VARIABLE_FIRST_STEP,
     {"first-step", 0, "N", "the number of the first step, for a resumed job"}},
    {VARIABLE_RUN_ID,
     {"run-id", 0, "ID", "the same on all nodes of one attempt (default: the job id)"}},
    {VARIABLE_NATIVE_STACKS,
     {"native-stacks", 0, NULL, "add C and C++ frames to the stacks of allocations"}},
    {VARIABLE_HOST_HEAP, {"host-heap", 0, NULL, "also track malloc and mmap, by sampling"}},
    {VARIABLE_MINDSPORE_POOL,
     {"mindspore-pool", 0, NULL, "record MindSpore's NPU tensors, which changes its allocator"}},
    {VARIABLE_ACCESSES,
     {"accesses", 0, NULL, "with operators, also record the blocks that each is given"}},
    {VARIABLE_CANN, {"cann", 0, "DIR", "the CANN to preload mspti from, or off (default: found)"}},
    {VARIABLE_PYTHON_FUNCTION,
     {"python-function", 0, "NAME", "also time module:Class.method; may be repeated",
      .repeats = true}},
    {VARIABLE_PYTHON_FUNCTION_LIST,
     {"python-function-list", 0, "FILE", "the same, one a line; PyFuncList syntax works too"}},
    {VARIABLE_SAMPLE_HZ,
     {"sample-hz", 0, "[N]", "sample Python and native stacks on the CPU (default 100)",
      .bare_value = "100"}},
    {VARIABLE_HOST_SYS,
     {"host-sys", 0, "LIST", "any of cpu, mem, disk, network, osrt", .repeats = true,
      .choices = "cpu,mem,disk,network,osrt"}},
    {VARIABLE_HOST_SYS_HZ,
     {"host-sys-hz", 0, "N", "how often those counters are read (default 10)"}},
    {VARIABLE_DEVICE_SYS,
     {"device-sys", 0, "LIST", "more device counters: any of core, mem, link, media, or all",
      .repeats = true, .choices = "core,mem,link,media,all"}},
    {VARIABLE_DEVICE_SYS_HZ,
     {"device-sys-hz", 0, "N", "how often those counters are read (default 2)"}},
    {VARIABLE_OSRT_THRESHOLD,
     {"osrt-threshold", 0, "MS", "record libc calls that block this long (default 1)"}},
    {VARIABLE_AIC_METRICS,
     {"aic-metrics", 0, "NAME", "AI Core counters by CANN's profiler, such as PipeUtilization",
      .choices = "ArithmeticUtilization,PipeUtilization,Memory,MemoryL0,MemoryUB,"
                 "ResourceConflictRatio,L2Cache"}},
    {VARIABLE_CANN_PROFILE,
     {"cann-profile", 0, "LIST", "more from it, such as l2, aicpu, training-trace", .repeats = true,
      .choices = "aic-metrics,l2,aicpu,training-trace,model-execution,hardware-mem,io,"
                 "interconnection,dvpp,cpu"}},
    {VARIABLE_STORAGE_LIMIT,
     {"storage-limit", 0, "SIZE", "the most that a node keeps on disk (default 2GB)"}},
    {VARIABLE_HANG_AFTER,
     {"hang-after", 0, "SECONDS", "call a stall this long a hang (default: by the steps)"}},
    {VARIABLE_ON_FINDING,
     {"on-finding", 0, "COMMAND", "give it each new or resolved finding, as JSON on its input"}},
    {VARIABLE_ON_FINDING_LIMIT,
     {"on-finding-limit", 0, "SECONDS", "kill that command after this long (default 30)"}},
    {VARIABLE_METRICS, {"metrics", 0, "ADDRESS", METRICS_HELP}},
    {VARIABLE_METRICS_FILE, {"metrics-file", 0, "PATH", METRICS_FILE_HELP}},
};

static struct counters_only parse_target(const struct command *command, char **words,
                                         const char *pid, const char *duration)
{
    if (!words[0] && !pid && !duration)
        command_misused(command, "no command to run");
    if (words[0] && pid)
        command_misused(command, "give --pid or a command, not both");
    struct counters_only alone = {pid ? number_parse(pid) : 0};
    if (pid && (alone.pid < 1 || alone.pid > INT32_MAX))
        command_misused(command, "--pid: '%s' is not a process id", pid);
    if (duration &&
        (alone.duration_ns = settings_parse_decimal(text_of(duration), NS_PER_SECOND)) <= 0)
        command_misused(command, "--duration: '%s' is not a number of seconds above 0", duration);
    return alone;
}

static bool works_without_a_command(const char *variable)
{
    static const char *const variables[] = {
        VARIABLE_OUTPUT,     VARIABLE_RUN_ID,        VARIABLE_HOST_SYS, VARIABLE_HOST_SYS_HZ,
        VARIABLE_DEVICE_SYS, VARIABLE_DEVICE_SYS_HZ, VARIABLE_DURATION};
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        if (strcmp(variable, variables[i]) == 0)
            return true;
    return false;
}

static void check_counters_only(const struct command *command, const struct settings *settings,
                                const char *const *values)
{
    static const char why[] = "works from inside a job, so steptrace must start the command";
    for (size_t i = 0; i < COUNT_OF(passed_on); i++)
        if (values[i] && !works_without_a_command(passed_on[i].variable))
            command_misused(command, "--%s %s", passed_on[i].option.name, why);
    if (settings->host.sources & 1U << HOST_OSRT)
        command_misused(command, "osrt %s", why);
    if (!(settings->host.sources & HOST_COUNTER_SOURCES) && !settings->host.device_sources)
        command_misused(command, "without a command there are only counters to take: "
                                 "add --host-sys cpu,mem,disk,network or --device-sys all");
}

/* The same on every node, and known here before torchrun puts it in a variable. */
static const char *rendezvous_id_in(char **words)
{
    for (; *words; words++) {
        if (!text_starts_with(text_of(*words), "--rdzv-id") &&
            !text_starts_with(text_of(*words), "--rdzv_id"))
            continue;
        const char *rest = *words + strlen("--rdzv-id");
        if (*rest == '=' || !*rest)
            return *rest ? rest + 1 : words[1];
    }
    return getenv("PET_RDZV_ID");
}

const char *run_options_parse(struct settings *settings, struct counters_only *alone,
                              const struct command *command, char **words)
{
    const char *values[COUNT_OF(passed_on)] = {0};
    struct option options[COUNT_OF(passed_on) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(passed_on); i++) {
        options[i] = passed_on[i].option;
        options[i].value = &values[i];
    }
    const char *pid = NULL, *duration = NULL;
    const struct option without_command[] = {
        {"pid", 0, "N", "no command: take --host-sys counters from this process", &pid},
        {0},
    };
    command_parse(command, words, options, without_command);
    for (size_t i = 0; i < COUNT_OF(passed_on); i++)
        if (strcmp(passed_on[i].variable, VARIABLE_DURATION) == 0)
            duration = values[i];
    *alone = parse_target(command, words, pid, duration);
    /* Inside another run, its directory and launch are not ours. */
    if (getenv(VARIABLE_LAUNCH))
        unsetenv(VARIABLE_OUTPUT);
    unsetenv(VARIABLE_LAUNCH);
    for (size_t i = 0; i < COUNT_OF(passed_on); i++)
        if (values[i])
            setenv(passed_on[i].variable, options[i].value_name ? values[i] : "1", 1);
    const char *rendezvous_id = *launchers_job_id() ? NULL : rendezvous_id_in(words);
    if (rendezvous_id)
        setenv(VARIABLE_RUN_ID, rendezvous_id, 1);
    struct error err;
    if (settings_read(settings, &err) < 0 || function_list_check(&err) < 0 ||
        cann_options_read(&(struct cann_options){0}, settings, &err) < 0)
        command_misused(command, "%s", err.message);
    if (!words[0]) {
        check_counters_only(command, settings, values);
        settings->level = LEVEL_AUTO;
    }
    setenv(VARIABLE_OUTPUT, settings->output, 1);
    setenv(VARIABLE_LAUNCH, settings->launch, 1);
    return values[0] ? values[0] : settings->output;
}
