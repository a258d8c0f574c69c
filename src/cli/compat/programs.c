#include "cli/compat/programs.h"

#include <string.h>

const struct peer_program peer_programs[] = {
    /* msprof */
    {"msprof", "msprof"},

    /* msLeaks */

    /* sysTrace */

    {0},
};

const struct peer_program *peer_program_find(const char *path)
{
    for (const struct peer_program *program = peer_programs; program->name; program++)
        if (strcmp(basename(path), program->name) == 0)
            return program;
    return NULL;
}
