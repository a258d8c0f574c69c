#include "probes/python/gc.h"

#include "probes/python/api.h"
#include "recorder/record.h"
#include "recorder/recorder.h"

static __thread uint64_t open_span;

static uint32_t figure(PyObject *figures, const char *name)
{
    PyObject *number = py.PyDict_GetItemString(figures, name);
    py.Py_IncRef(number);
    long long value = python_take_integer(number);
    return (uint32_t)MIN(MAX(value, 0), UINT32_MAX);
}

static void begin_pause(PyObject *figures)
{
    char name[] = "GC generation 0";
    name[sizeof name - 2] += MIN(figure(figures, "generation"), 9);
    open_span = record_call_begin(SPAN_GC, PHASE_NONE, ACTIVITY_GC, text_of(name));
}

static void end_pause(PyObject *figures)
{
    record_gc_end(open_span,
                  (struct gc_result){figure(figures, "generation"), figure(figures, "collected"),
                                     figure(figures, "uncollectable")});
    open_span = 0;
}

static PyObject *on_collection(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    (void)self;
    (void)keywords;
    if (recorder_attachment->ring && py.PyTuple_Size(arguments) == 2) {
        PyObject *figures = py.PyTuple_GetItem(arguments, 1);
        bool starts = text_equal(python_text(py.PyTuple_GetItem(arguments, 0)), text_of("start"));
        if (starts && !recorder_is_paused() && !source_is_off(SOURCE_GC))
            begin_pause(figures);
        else if (!starts && open_span)
            end_pause(figures);
    }
    return python_none();
}

/* What importing comes down to, for a fifth of the cost. A spec is anything with a name. */
static PyObject *create_module(void)
{
    PyObject *machinery = python_loaded_module("_imp"), *name = py.Py_BuildValue("s", "gc");
    PyObject *spec = py.PyModule_New("spec"), *module = NULL;
    if (machinery && name && spec && py.PyObject_SetAttrString(spec, "name", name) == 0)
        module = py.PyObject_CallMethod(machinery, "create_builtin", "O", spec);
    if (module)
        py.Py_DecRef(py.PyObject_CallMethod(machinery, "exec_builtin", "O", module));
    py.PyErr_Clear();
    py.Py_DecRef(spec);
    py.Py_DecRef(name);
    return module;
}

void python_gc_start(void)
{
    static struct python_method method = {"steptrace", on_collection, PYTHON_VARARGS_AND_KEYWORDS};
    bool was_imported = python_loaded_module("gc") != NULL;
    PyObject *module = was_imported ? py.PyImport_ImportModule("gc") : create_module();
    py.PyErr_Clear();
    PyObject *callbacks = python_attribute(module, "callbacks");
    PyObject *added = callbacks ? py.PyObject_CallMethod(callbacks, "append", "N",
                                                         py.PyCFunction_NewEx(&method, NULL, NULL))
                                : NULL;
    py.PyErr_Clear();
    if (!added)
        recorder_note("Garbage collections are not recorded: this Python has no gc.callbacks.");
    /* The list belongs to the interpreter, and outlives the module. */
    if (module && !was_imported && py.PyDict_DelItemString(py.PyImport_GetModuleDict(), "gc") < 0)
        py.PyErr_Clear();
    py.Py_DecRef(added);
    py.Py_DecRef(callbacks);
    py.Py_DecRef(module);
}
