/* Where this copy of steptrace is. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "ring/settings.h"

#define LIBRARY_NAME "libsteptrace.so"

struct installation {
    char program[PATH_MAX], library[PATH_MAX];
};

int installation_find(struct installation *installation, struct error *err);
/* Adds the library to this process's LD_PRELOAD after what is there, and the heap's before it. */
int installation_preload(const struct installation *installation, const struct settings *settings,
                         struct error *err);
