#include "probes/python/hooks.h"

#include <dlfcn.h>

#include "recorder/peek.h"

static bool hook_by_api(PyObject *function, python_vectorcall hook, python_vectorcall *original)
{
    python_vectorcall (*get)(PyObject *) = dlsym(RTLD_DEFAULT, "PyVectorcall_Function");
    void (*set)(PyObject *, python_vectorcall) = dlsym(RTLD_DEFAULT, "PyFunction_SetVectorcall");
    python_vectorcall current = get && set ? get(function) : NULL;
    if (!current)
        return false;
    if (current != hook) {
        *original = current;
        set(function, hook);
    }
    return true;
}

/* Before 3.12 there is no setter. The entry is the one field that holds the usual function. */
static bool hook_by_field(PyObject *function, python_vectorcall hook, python_vectorcall *original)
{
    python_vectorcall usual = dlsym(RTLD_DEFAULT, "_PyFunction_Vectorcall");
    long long size = python_take_integer(python_attribute(function, "__class__.__basicsize__"));
    python_vectorcall *fields = (python_vectorcall *)function;
    for (long long i = 0; usual && i < size / (long long)sizeof *fields; i++) {
        if (fields[i] == usual || fields[i] == hook) {
            *original = usual;
            fields[i] = hook;
            return true;
        }
    }
    return false;
}

bool python_hook_function(PyObject *function, python_vectorcall hook, python_vectorcall *original)
{
    if (!python_has_type(function, "PyFunction_Type"))
        return false;
    return py.minor_version >= 12 ? hook_by_api(function, hook, original)
                                  : hook_by_field(function, hook, original);
}

bool python_hook_builtin_method(PyObject *descriptor, const char *name, struct method_hook *hook)
{
    if (!python_has_type(descriptor, "PyMethodDescr_Type") || hook->original)
        return false;
    /* After the header come the class, the name and the qualified name. */
    struct python_method **method =
        (struct python_method **)((char *)descriptor + py.header_size + 3 * sizeof(void *));
    char found[64];
    size_t size = strlen(name) + 1;
    if (size > sizeof found || !peek(&hook->copy, *method, sizeof hook->copy) ||
        !peek(found, hook->copy.name, size) || memcmp(found, name, size) != 0 ||
        hook->copy.flags != PYTHON_VARARGS_AND_KEYWORDS)
        return false;
    hook->original = hook->copy.function;
    hook->copy.function = hook->hook;
    *method = &hook->copy;
    return true;
}

bool python_wrap_method(PyObject *owner, struct python_method *wrapper)
{
    PyObject *original = python_attribute(owner, wrapper->name);
    PyObject *function = python_has_type(original, "PyFunction_Type")
                             ? py.PyCFunction_NewEx(wrapper, original, NULL)
                             : NULL;
    PyObject *method = function ? py.PyInstanceMethod_New(function) : NULL;
    bool wrapped = method && py.PyObject_SetAttrString(owner, wrapper->name, method) == 0;
    py.PyErr_Clear();
    py.Py_DecRef(method);
    py.Py_DecRef(function);
    py.Py_DecRef(original);
    return wrapped;
}
