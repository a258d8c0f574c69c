#include "cli/compat/programs.h"

#include <string.h>

const struct peer_program peer_programs[] = {
    /* msprof */
    {"msprof", "msprof"},

    /* msLeaks */
    {"msleaks", "msleaks"},
    {"msmemscope", "msleaks", "--layout=msmemscope"},

    /* sysTrace */
    {"sysTrace_cli", "systrace"},
    {"convert_mem_to_flamegraph", "systrace", "convert_mem_to_flamegraph"},
    {"convert_mem_to_flamegraph.py", "systrace", "convert_mem_to_flamegraph"},
    {"convert_pytorch_to_timeline", "systrace", "convert_pytorch_to_timeline"},
    {"convert_pytorch_to_timeline.py", "systrace", "convert_pytorch_to_timeline"},
    {"convert_mspti_timeline", "systrace", "convert_mspti_timeline"},
    {"convert_mspti_timeline.py", "systrace", "convert_mspti_timeline"},
    {"convert_osprobe_to_timeline", "systrace", "convert_osprobe_to_timeline"},
    {"convert_osprobe_to_timeline.py", "systrace", "convert_osprobe_to_timeline"},
    {"convert_io_to_timeline", "systrace", "convert_io_to_timeline"},
    {"convert_io_to_timeline.py", "systrace", "convert_io_to_timeline"},

    {0},
};

const struct peer_program *peer_program_find(const char *path)
{
    for (const struct peer_program *program = peer_programs; program->name; program++)
        if (strcmp(basename(path), program->name) == 0)
            return program;
    return NULL;
}
