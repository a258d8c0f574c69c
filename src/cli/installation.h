/* Where this copy of steptrace is. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "ring/settings.h"

#define LIBRARY_NAME "libsteptrace.so"

struct cann;

struct installation {
    char program[PATH_MAX], library[PATH_MAX];
};

int installation_find(struct installation *installation, struct error *err);
/*
 * Adds the libraries to this process's LD_PRELOAD: the heap's before what is there, others after.
 * Last comes the libmspti.so that is there, or else CANN's.
 */
int installation_preload(const struct installation *installation, const struct settings *settings,
                         const struct cann *cann, struct error *err);
/* Takes them out again, for a program that is not to be traced. */
void installation_unload(void);
