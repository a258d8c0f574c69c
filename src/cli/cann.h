/* Finds CANN's libmspti.so, which must be preloaded for device records and the frameworks' marks.
 */
#pragma once

#include "cli/installation.h"

#define MSPTI_LIBRARY_NAME "libmspti.so"

struct cann {
    char home[PATH_MAX];  /* empty without CANN */
    char mspti[PATH_MAX]; /* empty unless it can be preloaded */
    struct error why_not; /* empty if it can, or if there is no CANN */
};

/* Fails only if the user named a folder that holds no CANN. */
int cann_find(struct cann *cann, const struct installation *installation, struct error *err);
