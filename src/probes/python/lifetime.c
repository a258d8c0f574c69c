#include "probes/python/lifetime.h"

#include <dlfcn.h>

#include "probes/python/api.h"
#include "recorder/recorder.h"

HOT_DATA _Atomic bool python_lasts;
__thread const char *python_lasting_thread;

static int (*is_finalizing)(void);

bool python_lifetime_start(void)
{
    is_finalizing =
        dlsym(RTLD_DEFAULT, py.minor_version >= 13 ? "Py_IsFinalizing" : "_Py_IsFinalizing");
    dlerror();
    return is_finalizing != NULL;
}

bool python_ask_if_shutting_down(void)
{
    return is_finalizing && is_finalizing();
}

static void on_dropped(PyObject *token)
{
    (void)token;
    python_lasts = false;
}

static PyObject *on_exit_handlers(PyObject *token, PyObject *arguments, PyObject *keywords)
{
    (void)arguments;
    (void)keywords;
    on_dropped(token);
    return python_none();
}

static PyObject *new_token(void)
{
    return py.PyCapsule_New(&python_lasts, NULL, on_dropped);
}

/* Exit handlers run just before shutdown. A job may clear them, which drops the token. */
static bool watch_exit(void)
{
    static struct python_method method = {"steptrace", on_exit_handlers,
                                          PYTHON_VARARGS_AND_KEYWORDS};
    PyObject *token = new_token();
    PyObject *handler = token ? py.PyCFunction_NewEx(&method, token, NULL) : NULL;
    PyObject *module = handler ? py.PyImport_ImportModule("atexit") : NULL;
    PyObject *result = module ? py.PyObject_CallMethod(module, "register", "O", handler) : NULL;
    py.Py_DecRef(result);
    py.Py_DecRef(module);
    py.Py_DecRef(handler);
    py.Py_DecRef(token);
    return result != NULL;
}

/* Python clears a thread's dict before it frees its state. */
static bool watch_thread(void)
{
    PyObject *token = new_token(), *dict = py.PyThreadState_GetDict();
    bool is_kept = token && dict && py.PyDict_SetItemString(dict, "steptrace", token) == 0;
    py.Py_DecRef(token);
    return is_kept;
}

void python_lifetime_watch(void)
{
    if (!is_finalizing || is_finalizing() ||
        py.PyGILState_GetThisThreadState() != py.PyThreadState_Get())
        return;
    python_lasting_thread = py.PyThreadState_Get();
    python_lasts = true;
    if (!watch_thread() || !watch_exit())
        python_lasts = false;
    py.PyErr_Clear();
}
