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

static PyObject *on_lock_freed(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    (void)self;
    (void)keywords;
    run_due_watches();
    py.Py_IncRef(arguments); /* any result will do */
    return arguments;
}

/* An import that is under way began before the hook. Its lock is freed just as it ends. */
static void await_running_import(const char *module)
{
    static struct python_method callback = {"loaded", on_lock_freed, PYTHON_VARARGS_AND_KEYWORDS};
    PyObject *locks = python_attribute(python_loaded_module("_frozen_importlib"), "_module_locks");
    PyObject *reference = locks ? py.PyDict_GetItemString(locks, module) : NULL;
    PyObject *lock = reference ? py.PyObject_CallMethod(reference, "__call__", NULL) : NULL;
    PyObject *function = lock ? py.PyCFunction_NewEx(&callback, NULL, NULL) : NULL;
    if (function)
        py.PyWeakref_NewRef(lock, function); /* never freed, or it would not call back */
    py.PyErr_Clear();
    py.Py_DecRef(function);
    py.Py_DecRef(lock);
    py.Py_DecRef(locks);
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
    await_running_import(watch->module);
    return true;
}
