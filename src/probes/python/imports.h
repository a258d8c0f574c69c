/* Acts once a module has been imported, however late. Adds nothing to sys.meta_path. */
#pragma once

#include "probes/python/api.h"

struct import_watch {
    const char *module;
    /* Called once, with the GIL held. */
    void (*loaded)(const struct import_watch *watch, PyObject *module);
    const void *context;
    struct import_watch *next;
};

/* Keeps `watch`. False if this Python's imports cannot be seen. */
bool python_watch_import(struct import_watch *watch);

/* The innermost module that this thread is importing, or empty. Needs no GIL. */
extern __thread struct text python_importing;
