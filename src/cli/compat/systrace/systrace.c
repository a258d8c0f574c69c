#include <signal.h>

#include "cli/compat/systrace/control.h"
#include "cli/compat/systrace/converter.h"
#include "cli/compat/systrace/launch.h"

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
    "ACTION [WORD...]\n\n"
    "  run [OPTION...] COMMAND...           trace a job, with sysTrace's variables and PyFuncList\n"
    "  set L0|L1|L2|L3=true|false           switch a level\n"
    "  interval L1|L2|L3=MINUTES            how long a level stays on\n"
    "  print [LEVEL|all]                    show the levels\n"
    "  enable PLUGIN [duration=SECONDS]     MSPTI [event=kernel], HBM, IO, CPU, Memory, GIL, "
    "Mutex\n"
    "  disable PLUGIN\n"
    "  convert_mem_to_flamegraph IN OUT     each converter reads a run, or sysTrace's own files\n"
    "  convert_mspti_timeline IN\n"
    "  convert_pytorch_to_timeline [--input IN] --output OUT\n"
    "  convert_osprobe_to_timeline [--input IN] --output OUT\n"
    "  convert_io_to_timeline [--input IN] --output OUT",
    "Take sysTrace's control commands, variables and converters",
    "steptrace systrace enable MSPTI event=kernel duration=10",
    systrace,
    .takes_command = true,
};
