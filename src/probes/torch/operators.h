/* Operators, through a callback that is registered only for detailed steps. */
#pragma once

#include <stdbool.h>

/* Needs the GIL. An untested version has its self-check tried in a throwaway process first. */
void torch_operators_start(bool tested_version);
