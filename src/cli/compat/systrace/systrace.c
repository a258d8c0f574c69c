#include <signal.h>

#include "cli/compat/systrace/control.h"
#include "cli/compat/systrace/converter.h"
#include "cli/compat/systrace/launch.h"

#define PLUGIN_NAMES "MSPTI, HBM, IO, CPU, Memory, GIL, Mutex"

static const struct action actions[] = {
    {"run", "COMMAND...", "trace a job, with sysTrace's variables"},
    {"set", "LEVEL=true|false", "switch L0, L1, L2 or L3",
     "L0=true,L0=false,L1=true,L1=false,L2=true,L2=false,L3=true,L3=false"},
    {"interval", "LEVEL=MINUTES", "how long L1, L2 or L3 stays on"},
    {"print", "[LEVEL|all]", "show the levels", "L0,L1,L2,L3,all"},
    {"enable", "PLUGIN [KEY=VALUE...]",
     "one of " PLUGIN_NAMES "; with duration=SECONDS, and for MSPTI event=kernel", PLUGIN_NAMES},
    {"disable", "PLUGIN", "turn it off", PLUGIN_NAMES},
    {"convert_pytorch_to_timeline", "", "phases, Python functions and GC"},
    {"convert_mem_to_flamegraph", "", "allocations by step, stage and stack"},
    {"convert_mspti_timeline", "", "collectives"},
    {"convert_io_to_timeline", "", "calls on files"},
    {"convert_osprobe_to_timeline", "", "threads' waits for a CPU, and page faults"},
    {0},
};

static int systrace(const struct command *command, char **words)
{
    if (*words && strcmp(*words, "run") == 0)
        return systrace_launch(words + 1);
    signal(SIGXFSZ, SIG_IGN);
    const struct converter *converter = *words ? converter_find(*words) : NULL;
    if (converter)
        return converter_run(converter, words + 1);

    const char *run = NULL;
    const struct option options[] = {
        {"run", 0, "DIR", "control this run (default: all of this user's on this node)", &run},
        {0},
    };
    struct command control = *command;
    control.takes_command = false;
    command_parse(&control, words, options, NULL);
    if (!*words || strcmp(*words, "help") == 0)
        command_parse(&control, (char *[]){"--help", NULL}, options, NULL);
    return systrace_control(&control, words, run);
}

const struct command systrace_command = {
    "systrace",
    "ACTION [OPTION...]",
    "Take sysTrace's control commands, variables and converters",
    "steptrace systrace run torchrun --nproc-per-node 8 train.py\n"
    "steptrace systrace set L3=true\n"
    "steptrace systrace interval L3=10\n"
    "steptrace systrace print all\n"
    "steptrace systrace enable MSPTI event=kernel duration=10\n"
    "steptrace systrace disable MSPTI\n"
    "steptrace systrace convert_pytorch_to_timeline --output stages.json",
    systrace,
    .takes_command = true,
    .actions = actions,
    .details = "A converter reads a run, or sysTrace's own files. The converters and run have "
               "their own --help.",
};
