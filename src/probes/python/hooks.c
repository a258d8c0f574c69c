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

/* Before 3.12 there is no setter. In a new function, the entry holds the usual value. */
static size_t find_entry_index(PyObject *function)
{
    python_vectorcall usual = dlsym(RTLD_DEFAULT, "_PyFunction_Vectorcall");
    long long size = python_take_integer(python_attribute(function, "__class__.__basicsize__"));
    python_vectorcall *fields = (python_vectorcall *)function;
    for (long long i = 0; usual && i < size / (long long)sizeof *fields; i++)
        if (fields[i] == usual)
            return (size_t)i;
    return 0;
}

static bool hook_by_field(PyObject *function, python_vectorcall hook, python_vectorcall *original)
{
    static size_t index;
    if (!index)
        index = find_entry_index(function);
    python_vectorcall *entry = (python_vectorcall *)function + index;
    if (index && *entry != hook) {
        *original = *entry;
        *entry = hook;
    }
    return index != 0;
}

bool python_hook_function(PyObject *function, python_vectorcall hook, python_vectorcall *original)
{
    if (!python_has_type(function, "PyFunction_Type"))
        return false;
    return py.minor_version >= 12 ? hook_by_api(function, hook, original)
                                  : hook_by_field(function, hook, original);
}

static struct python_method **method_field(PyObject *builtin)
{
    char *body = (char *)builtin + py.header_size;
    struct python_method **field, method;
    if (python_is_instance(builtin, "PyCFunction_Type"))
        field = (struct python_method **)body;
    else if (python_has_type(builtin, "PyMethodDescr_Type") ||
             python_has_type(builtin, "PyClassMethodDescr_Type"))
        field = (struct python_method **)body + 3; /* after the class and two names */
    else
        return NULL;
    PyObject *string = python_attribute(builtin, "__name__");
    struct text name = python_text(string);
    char found[128];
    bool is_proven = name.size && name.size <= sizeof found &&
                     peek(&method, *field, sizeof method) && peek(found, method.name, name.size) &&
                     memcmp(found, name.data, name.size) == 0;
    py.Py_DecRef(string);
    return is_proven ? field : NULL;
}

bool python_hook_builtin(PyObject *builtin, struct builtin_hook *hook)
{
    struct python_method **field = hook->original ? NULL : method_field(builtin);
    if (!field)
        return false;
    hook->copy = **field;
    hook->original = hook->copy.function;
    hook->copy.function = hook->hook;
    *field = &hook->copy;
    return true;
}

bool python_hook_builtin_method(PyObject *descriptor, const char *name, struct method_hook *hook)
{
    struct python_method **field = hook->original ? NULL : method_field(descriptor);
    if (!field || (*field)->flags != PYTHON_VARARGS_AND_KEYWORDS ||
        strcmp((*field)->name, name) != 0)
        return false;
    hook->copy = **field;
    hook->original = hook->copy.function;
    hook->copy.function = hook->hook;
    *field = &hook->copy;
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
