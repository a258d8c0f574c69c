/* Ways to see calls that change nothing which Python code, pickle or Dynamo can observe. */
#pragma once

#include "probes/python/api.h"

typedef PyObject *(*python_method_function)(PyObject *self, PyObject *arguments,
                                            PyObject *keywords);

/*
 * Replaces the C entry of a Python function; the function object stays the same. This sees
 * every call that comes from C: special methods, `with`, and calls with * or **. Python 3.11
 * alone runs other calls inline, past the entry. Needs Python 3.8.
 */
bool python_hook_function(PyObject *function, python_vectorcall hook, python_vectorcall *original);

/* Replaces the C function of a built-in method that takes arguments and keywords. */
struct method_hook {
    python_method_function hook, original;
    struct python_method copy;
};
bool python_hook_builtin_method(PyObject *descriptor, const char *name, struct method_hook *hook);

/* Every calling convention of built-ins passes at most five words, which a hook hands on. */
typedef PyObject *(*python_builtin)(void *self, void *first, void *second, void *third,
                                    void *fourth);

/* Replaces the C function of any built-in function or method. A function's hash changes. */
struct builtin_hook {
    python_builtin hook, original;
    struct python_method copy;
};
bool python_hook_builtin(PyObject *builtin, struct builtin_hook *hook);

/*
 * Puts a wrapper in the class, which sees every call but can be seen itself. The wrapper gets
 * the original function as `self`.
 */
bool python_wrap_method(PyObject *owner, struct python_method *wrapper);
