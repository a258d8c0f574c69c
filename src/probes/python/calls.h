/* Sees every call of one function, however it is reached, and leaves the object in its place. */
#pragma once

#include "probes/python/api.h"

struct call_observer {
    /* `first` is the first argument, or NULL. A result of 0 leaves `end` uncalled. */
    uint64_t (*begin)(const struct call_observer *observer, PyObject *first);
    /* An exception may be set, so it must not call Python. */
    void (*end)(const struct call_observer *observer, uint64_t token, bool returned);
};

/* Keeps both for good. False for anything but a built-in or a plain Python function. */
bool python_observe_calls(PyObject *function, const struct call_observer *observer);
/* Whether a call only creates a generator or coroutine. */
bool python_is_generator(PyObject *function);
