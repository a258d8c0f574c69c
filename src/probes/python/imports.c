#include "probes/python/imports.h"

#include "probes/python/hooks.h"

__thread struct text python_importing;
static struct import_watch *waiting;
static python_vectorcall find_and_load;

/* Other threads run while a watch does, so each is unlinked first and the walk starts again. */
static void run_due_watches(void)
{
    for (struct import_watch **link = &waiting, *watch; (watch = *link);) {
        PyObject *module = python_loaded_module(watch->module);
        if (*link != watch)
            link = &waiting;
        else if (!module)
            link = &watch->next;
        else {
            *link = watch->next;
            watch->loaded(watch, module);
            link = &waiting;
        }
    }
}

static PyObject *on_import(PyObject *function, PyObject *const *arguments, size_t count,
                           PyObject *keywords)
{
    struct text outer = python_importing;
    python_importing = python_text(python_argument_count(count) ? arguments[0] : NULL);
    PyObject *module = find_and_load(function, arguments, count, keywords);
    if (module)
        run_due_watches();
    python_importing = outer;
    return module;
}

bool python_watch_import(struct import_watch *watch)
{
    if (!find_and_load) {
        PyObject *function =
            python_attribute(python_loaded_module("_frozen_importlib"), "_find_and_load");
        bool hooked = python_hook_function(function, on_import, &find_and_load);
        py.Py_DecRef(function);
        if (!hooked)
            return false;
    }
    watch->next = waiting;
    waiting = watch;
    return true;
}
