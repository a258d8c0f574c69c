#include "probes/torch/optimizers.h"

#include "probes/torch/ranges.h"
#include "probes/torch/weights.h"
#include "recorder/recorder.h"
#include "recorder/steps.h"

python_vectorcall torch_range_enter;

/* An optimizer class has its step method wrapped when the first instance is made. */
static bool any_was_made(PyObject *optimizer_class) /* NOLINT(misc-no-recursion) */
{
    if (python_take_truth(python_attribute(optimizer_class, "step.hooked")))
        return true;
    PyObject *subclasses = py.PyObject_CallMethod(optimizer_class, "__subclasses__", NULL);
    bool found = false;
    for (ssize_t i = 0; subclasses && !found && i < py.PyList_Size(subclasses); i++)
        found = any_was_made(py.PyList_GetItem(subclasses, i));
    py.PyErr_Clear();
    py.Py_DecRef(subclasses);
    return found;
}

void torch_look_for_optimizer(void)
{
    if (!steps_await_optimizer_news())
        return;
    PyObject *base = python_attribute(python_loaded_module("torch.optim.optimizer"), "Optimizer");
    if (base && any_was_made(base))
        steps_expect_optimizer();
    py.Py_DecRef(base);
}

/* The range's name has only the class. The caller is Optimizer's wrapper, which has `self`. */
static uintptr_t calling_optimizer(void)
{
    PyObject *locals = py.PyEval_GetLocals();
    PyObject *optimizer = locals ? py.PyMapping_GetItemString(locals, "self") : NULL;
    py.PyErr_Clear();
    if (optimizer)
        torch_find_optimizer_weights(optimizer);
    py.Py_DecRef(optimizer);
    return (uintptr_t)optimizer;
}

PyObject *torch_on_range_enter(PyObject *function, PyObject *const *arguments, size_t count,
                               PyObject *keywords)
{
    static PyObject *name_key;
    if (!name_key)
        name_key = py.PyUnicode_InternFromString("name");
    if (name_key && python_argument_count(count) && !recorder_is_paused()) {
        PyObject *name = py.PyObject_GetAttr(arguments[0], name_key);
        if (text_starts_with(python_text(name), OPTIMIZER_STEP_PREFIX))
            torch_next_optimizer = calling_optimizer();
        py.Py_DecRef(name);
    }
    return torch_range_enter(function, arguments, count, keywords);
}
