#include "probes/python/api.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "recorder/peek.h"

struct python py;

/* A type object is the header, a size, and then its name. */
static const char *const *type_name_field(const PyObject *type)
{
    return (const char *const *)((const char *)type + py.header_size + sizeof(ssize_t));
}

static bool check_type_layout(void)
{
    PyObject *base = dlsym(RTLD_DEFAULT, "PyBaseObject_Type");
    long long size = python_take_integer(python_attribute(base, "__basicsize__"));
    if (size < 16 || size > 64)
        return false;
    py.header_size = (size_t)size;
    char name[sizeof "object"];
    return peek(name, *type_name_field(base), sizeof name) &&
           memcmp(name, "object", sizeof name) == 0;
}

bool python_load(void)
{
    bool complete = true;
#define FIND(result, name, ...) complete &= (py.name = dlsym(RTLD_DEFAULT, #name)) != NULL;
    PYTHON_FUNCTIONS(FIND)
#undef FIND
    dlerror();
    if (!complete || !text_starts_with(text_of(py.Py_GetVersion()), "3.") || !py.PyGILState_Check())
        return false;
    py.minor_version = (int)strtol(py.Py_GetVersion() + 2, NULL, 10);
    return check_type_layout();
}

static PyObject *without_exception(PyObject *result)
{
    if (!result)
        py.PyErr_Clear();
    return result;
}

PyObject *python_attribute(PyObject *object, const char *dotted_path)
{
    py.Py_IncRef(object);
    for (const char *at = dotted_path; object && *at;) {
        char name[128];
        size_t size = strcspn(at, ".");
        text_copy(name, sizeof name, (struct text){at, size});
        at += size + (at[size] == '.');
        PyObject *owner = object;
        object = without_exception(py.PyObject_GetAttrString(owner, name));
        py.Py_DecRef(owner);
    }
    return object;
}

PyObject *python_new_globals(void)
{
    PyObject *globals = py.PyDict_New(), *builtins = python_loaded_module("builtins");
    if (globals && builtins)
        py.PyDict_SetItemString(globals, "__builtins__", builtins);
    py.PyErr_Clear();
    return globals;
}

PyObject *python_evaluate(const char *source, int mode, PyObject *globals)
{
    return without_exception(globals ? py.PyRun_StringFlags(source, mode, globals, globals, NULL)
                                     : NULL);
}

long long python_take_integer(PyObject *object)
{
    long long value = object ? py.PyLong_AsLongLong(object) : -1;
    if (value == -1)
        py.PyErr_Clear();
    py.Py_DecRef(object);
    return value;
}

bool python_take_truth(PyObject *object)
{
    int truth = object ? py.PyObject_IsTrue(object) : -1;
    if (truth < 0)
        py.PyErr_Clear();
    py.Py_DecRef(object);
    return truth > 0;
}

struct text python_text(PyObject *string)
{
    ssize_t size = 0;
    const char *data = string ? py.PyUnicode_AsUTF8AndSize(string, &size) : NULL;
    if (data)
        return (struct text){data, (size_t)size};
    py.PyErr_Clear();
    return text_of("");
}

static PyObject *type_of(PyObject *object)
{
    PyObject *type = py.PyObject_Type(object);
    py.Py_DecRef(type); /* the object keeps it alive */
    return type;
}

struct text python_type_name(PyObject *object)
{
    return text_of(*type_name_field(type_of(object)));
}

bool python_has_type(PyObject *object, const char *type_symbol)
{
    return object && type_of(object) == dlsym(RTLD_DEFAULT, type_symbol);
}

bool python_is_instance(PyObject *object, const char *type_symbol)
{
    PyObject *type = dlsym(RTLD_DEFAULT, type_symbol);
    return object && type && py.PyType_IsSubtype(type_of(object), type);
}

struct text python_bytes(PyObject *bytes)
{
    char *data;
    ssize_t size;
    if (bytes && py.PyBytes_AsStringAndSize(bytes, &data, &size) == 0)
        return (struct text){data, (size_t)size};
    py.PyErr_Clear();
    return text_of("");
}

PyObject *python_none(void)
{
    return py.Py_BuildValue("");
}

PyObject *python_loaded_module(const char *name)
{
    PyObject *module = py.PyDict_GetItemString(py.PyImport_GetModuleDict(), name);
    if (module && python_take_truth(python_attribute(module, "__spec__._initializing")))
        return NULL;
    return module;
}
