/* A DataLoader's worker process: who it is, and each batch that it fetches. */
#pragma once

#include "probes/python/api.h"

/* The original entry of _worker_loop, and a stand-in for it that records. */
extern python_vectorcall torch_worker_loop;
PyObject *torch_run_worker(PyObject *function, PyObject *const *arguments, size_t count,
                           PyObject *keywords);
