/* Finds the function behind a dotted name, without running a module's or class's __getattr__. */
#pragma once

#include "probes/python/api.h"

/* New references, or NULL. */
struct found_function {
    PyObject *function; /* out of any staticmethod, property or cache; not always a function */
    PyObject *heir;     /* the class that was named, if it only inherits the method */
};

struct found_function python_look_up(PyObject *globals, const char *dotted_path);
