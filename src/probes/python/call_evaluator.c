/* Observes a function on Python 3.7, which has no entry per function but one for all frames. */
#include <dlfcn.h>

#include "base/macros.h"
#include "probes/python/call_site.h"

#define INTERPRETER_INDEX 2 /* in a thread's state */
#define CODE_INDEX 4        /* in a frame */
#define INTERPRETER_WORDS 128

static PyObject *(*evaluate)(PyObject **frame, int throws);
static size_t variables_index;

static __attribute__((noinline)) PyObject *observe(struct call_site *site, PyObject **frame,
                                                   int throws)
{
    struct observed_call call;
    observed_call_begin(&call, site, call_site_first_argument(site, frame + variables_index));
    PyObject *result = evaluate(frame, throws);
    observed_call_end(&call, result != NULL);
    return result;
}

static PyObject *on_frame(PyObject **frame, int throws)
{
    struct call_site *site = call_site_find(frame[CODE_INDEX]);
    return UNLIKELY(site) ? observe(site, frame, throws) : evaluate(frame, throws);
}

static bool hook_interpreter(void)
{
    void *usual = dlsym(RTLD_DEFAULT, "_PyEval_EvalFrameDefault");
    void **interpreter = ((void ***)py.PyThreadState_Get())[INTERPRETER_INDEX];
    /* A frame ends with its first variable. */
    long long size =
        python_take_integer(python_attribute(dlsym(RTLD_DEFAULT, "PyFrame_Type"), "__basicsize__"));
    for (size_t i = 0; usual && size > 0 && i < INTERPRETER_WORDS; i++) {
        if (interpreter[i] == usual) {
            variables_index = (size_t)size / sizeof(void *) - 1;
            evaluate = usual;
            interpreter[i] = on_frame;
            return true;
        }
    }
    return false;
}

/* All the functions that one decorator made share their code, so this one gets a copy. */
static PyObject *own_code(struct call_site *site)
{
    PyObject *marshal = py.PyImport_ImportModule("marshal");
    PyObject *bytes = marshal ? py.PyObject_CallMethod(marshal, "dumps", "O", site->code) : NULL;
    PyObject *copy = bytes ? py.PyObject_CallMethod(marshal, "loads", "O", bytes) : NULL;
    bool is_set = copy && py.PyObject_SetAttrString(site->function, "__code__", copy) == 0;
    py.PyErr_Clear();
    py.Py_DecRef(bytes);
    py.Py_DecRef(marshal);
    return is_set ? copy : NULL;
}

bool call_site_hook_evaluator(struct call_site *site)
{
    if (!evaluate && !hook_interpreter())
        return false;
    PyObject *code = py.PyFunction_GetClosure(site->function) ? own_code(site) : site->code;
    if (code)
        call_site_file_under(site, code);
    return code != NULL;
}
