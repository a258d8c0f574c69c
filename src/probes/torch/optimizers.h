/* What only Python knows about optimizers: that one exists, and which one is stepping. */
#pragma once

#include "probes/python/api.h"

/* Cheap once the count of steps is under way. */
void torch_look_for_optimizer(void);

/* The hook for record_function.__enter__, and what it replaces. */
PyObject *torch_on_range_enter(PyObject *function, PyObject *const *arguments, size_t count,
                               PyObject *keywords);
extern python_vectorcall torch_range_enter;
