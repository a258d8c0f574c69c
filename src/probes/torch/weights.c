#include "probes/torch/weights.h"

#include "recorder/blocks.h"
#include "recorder/cycle.h"

#define MAX_MODULE_DEPTH 32

static long long call_for_integer(PyObject *object, const char *method)
{
    return python_take_integer(py.PyObject_CallMethod(object, method, NULL));
}

/* Subclasses may run code of their own, or have no storage. */
static void label_tensor(PyObject *tensor)
{
    struct text type = python_type_name(tensor);
    PyObject *local = NULL;
    if (text_equal(type, text_of("DTensor")))
        tensor = local = python_attribute(tensor, "_local_tensor");
    else if (!text_equal(type, text_of("Parameter")) && !text_equal(type, text_of("Tensor")))
        return;
    long long address = tensor ? call_for_integer(tensor, "data_ptr") : 0;
    if (address > 0)
        record_weights((const char *)address - call_for_integer(tensor, "storage_offset") *
                                                   call_for_integer(tensor, "element_size"));
    py.Py_DecRef(local);
}

/* A list of the values of a dict attribute, or NULL. */
static PyObject *values_of(PyObject *owner, const char *attribute)
{
    PyObject *dict = python_attribute(owner, attribute);
    PyObject *values = dict ? py.PyDict_Values(dict) : NULL;
    py.PyErr_Clear();
    py.Py_DecRef(dict);
    return values;
}

/* Gives up the reference. */
static void label_list(PyObject *tensors)
{
    for (ssize_t i = 0; tensors && i < py.PyList_Size(tensors); i++)
        label_tensor(py.PyList_GetItem(tensors, i));
    py.PyErr_Clear();
    py.Py_DecRef(tensors);
}

static void label_module(PyObject *module, int depth) /* NOLINT(misc-no-recursion) */
{
    label_list(values_of(module, "_parameters"));
    label_list(values_of(module, "_buffers"));
    PyObject *children = depth < MAX_MODULE_DEPTH ? values_of(module, "_modules") : NULL;
    for (ssize_t i = 0; children && i < py.PyList_Size(children); i++)
        label_module(py.PyList_GetItem(children, i), depth + 1);
    py.Py_DecRef(children);
}

static void label_optimizer(PyObject *optimizer)
{
    PyObject *groups = python_attribute(optimizer, "param_groups");
    for (ssize_t i = 0; groups && i < py.PyList_Size(groups); i++)
        label_list(py.PyMapping_GetItemString(py.PyList_GetItem(groups, i), "params"));
    py.PyErr_Clear();
    py.Py_DecRef(groups);
}

/* The job's own torch function modes must not see these calls. */
static void label_unseen(PyObject *object, bool is_module)
{
    PyObject *core = python_loaded_module("torch._C");
    PyObject *guard = core ? py.PyObject_CallMethod(core, "DisableTorchFunction", NULL) : NULL;
    PyObject *entered = guard ? py.PyObject_CallMethod(guard, "__enter__", NULL) : NULL;
    if (entered) {
        if (is_module)
            label_module(object, 0);
        else
            label_optimizer(object);
        py.Py_DecRef(py.PyObject_CallMethod(guard, "__exit__", "sss", NULL, NULL, NULL));
    }
    py.PyErr_Clear();
    py.Py_DecRef(entered);
    py.Py_DecRef(guard);
}

void torch_find_model_weights(PyObject *module)
{
    /* Twice, as a lazy module makes its weights in its first call. */
    static struct member_set seen_once, seen_twice;
    if (member_set_add(&seen_once, (uintptr_t)module) ||
        member_set_add(&seen_twice, (uintptr_t)module))
        label_unseen(module, true);
}

void torch_find_optimizer_weights(PyObject *optimizer)
{
    static struct member_set seen;
    if (member_set_add(&seen, (uintptr_t)optimizer))
        label_unseen(optimizer, false);
}
