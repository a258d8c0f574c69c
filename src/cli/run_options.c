#include "cli/run_options.h"

#include <stdlib.h>

#include "ring/function_list.h"

static const struct {
    const char *variable;
    struct option option;
} passed_on[] = {
    {VARIABLE_OUTPUT,
     {"output", 'o', "DIR", "the run directory (default ./steptrace-<job id or time>)"}},
    {VARIABLE_LEVEL, {"level", 0, "LEVEL", "step, auto (default), op or kernel"}},
    {VARIABLE_STEPS, {"steps", 0, "LIST", "record operators on these steps, such as 5,10-12"}},
    {VARIABLE_FIRST_STEP,
     {"first-step", 0, "N", "the number of the first step, for a resumed job"}},
    {VARIABLE_RUN_ID,
     {"run-id", 0, "ID", "the same on all nodes of one attempt (default: the job id)"}},
    {VARIABLE_NATIVE_STACKS,
     {"native-stacks", 0, NULL, "add C and C++ frames to the stacks of allocations"}},
    {VARIABLE_HOST_HEAP, {"host-heap", 0, NULL, "also track malloc and mmap, by sampling"}},
    {VARIABLE_PYTHON_FUNCTION,
     {"python-function", 0, "NAME", "also time module:Class.method; may be repeated",
      .repeats = true}},
    {VARIABLE_PYTHON_FUNCTION_LIST,
     {"python-function-list", 0, "FILE", "the same, one a line; PyFuncList syntax works too"}},
    {VARIABLE_SAMPLE_HZ,
     {"sample-hz", 0, "[N]", "sample Python and native stacks on the CPU (default 100)",
      .bare_value = "100"}},
    {VARIABLE_HOST_SYS,
     {"host-sys", 0, "LIST", "any of cpu, mem, disk, network, osrt", .repeats = true}},
    {VARIABLE_HOST_SYS_HZ,
     {"host-sys-hz", 0, "N", "how often those counters are read (default 10)"}},
    {VARIABLE_OSRT_THRESHOLD,
     {"osrt-threshold", 0, "MS", "record libc calls that block this long (default 1)"}},
    {VARIABLE_HANG_AFTER,
     {"hang-after", 0, "SECONDS", "call a stall this long a hang (default: by the steps)"}},
};

const char *run_options_parse(struct settings *settings, const struct command *command,
                              char **words)
{
    const char *values[COUNT_OF(passed_on)] = {0};
    struct option options[COUNT_OF(passed_on) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(passed_on); i++) {
        options[i] = passed_on[i].option;
        options[i].value = &values[i];
    }
    command_parse(command, words, options, NULL);
    if (!words[0])
        command_misused(command, "no command to run");
    /* Inside another run, its directory and launch are not ours. */
    if (getenv(VARIABLE_LAUNCH))
        unsetenv(VARIABLE_OUTPUT);
    unsetenv(VARIABLE_LAUNCH);
    for (size_t i = 0; i < COUNT_OF(passed_on); i++)
        if (values[i])
            setenv(passed_on[i].variable, options[i].value_name ? values[i] : "1", 1);
    struct error err;
    if (settings_read(settings, &err) < 0 || function_list_check(&err) < 0)
        command_misused(command, "%s", err.message);
    setenv(VARIABLE_OUTPUT, settings->output, 1);
    setenv(VARIABLE_LAUNCH, settings->launch, 1);
    return values[0] ? values[0] : settings->output;
}
