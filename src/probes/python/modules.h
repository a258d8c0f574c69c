/* Sees the code of each module run, whoever loads it. Adds nothing to sys.meta_path. */
#pragma once

#include "probes/python/api.h"

/* Each gets the module's globals and its __name__, and may be NULL. */
struct module_listener {
    void (*begins)(PyObject *globals, struct text name);
    void (*ended)(PyObject *globals, struct text name);
    struct module_listener *next;
};

/* Keeps `listener`. The script that Python itself runs is not seen. False if no module can be. */
bool python_listen_to_modules(struct module_listener *listener);
/* From now on, `ended` also hears of modules that are written in C. */
void python_listen_to_extensions(void);
