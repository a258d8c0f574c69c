#include "probes/python/entry.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

#include "probes/mindspore/attach.h"
#include "probes/mstx/gates.h"
#include "probes/python/api.h"
#include "probes/python/failures.h"
#include "probes/python/frames.h"
#include "probes/python/functions.h"
#include "probes/python/gc.h"
#include "recorder/peek.h"
#include "recorder/recorder.h"

#define OLDEST_MINOR 7
#define MAX_BUILT_IN_MODULES 512
/* Python imports it late in its start, and before site, whatever its options. */
#define ENTRY_MODULE "_signal"

struct built_in_module {
    const char *name;
    PyObject *(*create)(void);
};

static PyObject *(*create_entry_module)(void);

static PyObject *on_fork(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    (void)self;
    (void)arguments;
    (void)keywords;
    recorder_attach();
    return python_none();
}

/* The collector can sample only the processes that it knows of. */
static void attach_with_children(void)
{
    static struct python_method method = {"attach", on_fork, PYTHON_VARARGS_AND_KEYWORDS};
    recorder_attach();
    PyObject *enrol = python_attribute(python_loaded_module("posix"), "register_at_fork");
    PyObject *none = py.PyTuple_New(0);
    PyObject *keywords =
        py.Py_BuildValue("{sN}", "after_in_child", py.PyCFunction_NewEx(&method, NULL, NULL));
    if (enrol && none && keywords)
        py.Py_DecRef(py.PyObject_Call(enrol, none, keywords));
    py.PyErr_Clear();
    py.Py_DecRef(keywords);
    py.Py_DecRef(none);
    py.Py_DecRef(enrol);
}

bool python_start(void)
{
    static bool started;
    if (!python_load())
        return false;
    if (started)
        return true;
    started = true;
    int saved_errno = errno;
    python_frames_start();
    if (py.minor_version >= OLDEST_MINOR) {
        python_failures_start();
        python_gc_start();
        python_default_functions_start();
        python_chosen_functions_start();
        mindspore_await();
        mstx_gates_await_frameworks();
    }
    const struct host_options *host = &recorder_settings()->host;
    if (host->sample_hz || host->sources)
        attach_with_children();
    errno = saved_errno;
    return true;
}

static PyObject *on_entry_module(void)
{
    peeks_begin();
    python_start();
    peeks_end();
    return create_entry_module();
}

static bool is_supported(const char *version)
{
    return text_starts_with(text_of(version), "3.") &&
           strtol(version + 2, NULL, 10) >= OLDEST_MINOR;
}

/* A program that embeds Python may give it another table of built-in modules, and so may we. */
__attribute__((constructor)) static void await_interpreter(void)
{
    static struct built_in_module modules[MAX_BUILT_IN_MODULES];
    struct built_in_module **table = dlsym(RTLD_DEFAULT, "PyImport_Inittab");
    const char *(*version)(void) = table ? dlsym(RTLD_DEFAULT, "Py_GetVersion") : NULL;
    dlerror();
    if (!version || !is_supported(version()))
        return;
    for (size_t i = 0; (*table)[i].name; i++) {
        if (i + 1 == COUNT_OF(modules))
            return;
        modules[i] = (*table)[i];
        if (strcmp(modules[i].name, ENTRY_MODULE) == 0 && modules[i].create) {
            create_entry_module = modules[i].create;
            modules[i].create = on_entry_module;
        }
    }
    *table = modules;
}
