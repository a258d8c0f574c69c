/* Sees a module bind its names while it runs, as a script never ends before its work does. */
#pragma once

#include "probes/python/api.h"

/* Called after each binding. It gives whether to go on. */
typedef bool (*definition_listener)(PyObject *globals, struct text name);

/* Meanwhile the globals are of a subclass of dict, which slows look-ups. One listener for all. */
void python_watch_definitions(PyObject *globals, definition_listener listener);
void python_unwatch_definitions(PyObject *globals);
/* For a listener: false if the module's code has no statement that binds this name. */
bool python_module_may_bind(const char *name);
