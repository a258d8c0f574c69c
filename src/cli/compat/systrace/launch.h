/* `steptrace systrace run`: sysTrace's variables and PyFuncList, as options of `run`. */
#pragma once

#include <stdbool.h>

#define VARIABLE_PYFUNCLIST "STEPTRACE_PYFUNCLIST"

int systrace_launch(char **words);
/* Whether sysTrace makes a folder of this name in its dump root. */
bool systrace_is_dump_folder(const char *name);
