#include "probes/python/lookup.h"

#include "base/macros.h"

#define MAX_WRAPPERS 8

static PyObject *plain_attribute(PyObject *object, const char *name)
{
    PyObject *key = py.PyUnicode_InternFromString(name);
    PyObject *value = key ? py.PyObject_GenericGetAttr(object, key) : NULL;
    py.PyErr_Clear();
    py.Py_DecRef(key);
    return value;
}

/* As it was defined, before any binding. */
static PyObject *class_member(PyObject *type, const char *name, bool *is_inherited)
{
    PyObject *order = python_attribute(type, "__mro__"), *member = NULL;
    for (ssize_t i = 0; order && !member && i < py.PyTuple_Size(order); i++) {
        PyObject *members = python_attribute(py.PyTuple_GetItem(order, i), "__dict__");
        member = members ? py.PyMapping_GetItemString(members, name) : NULL;
        py.PyErr_Clear();
        py.Py_DecRef(members);
        *is_inherited = i > 0;
    }
    py.PyErr_Clear();
    py.Py_DecRef(order);
    return member;
}

static PyObject *unwrapped(PyObject *object)
{
    static const char *const insides[] = {"__func__", "fget", "__wrapped__"};
    for (int round = 0; object && round < MAX_WRAPPERS; round++) {
        if (python_has_type(object, "PyFunction_Type") || python_is_instance(object, "PyType_Type"))
            break;
        /* From 3.14 a warm property runs its getter past the entry, and calls would be missed. */
        if (py.minor_version >= 14 && python_has_type(object, "PyProperty_Type"))
            break;
        PyObject *inside = NULL;
        for (size_t i = 0; !inside && i < COUNT_OF(insides); i++)
            inside = plain_attribute(object, insides[i]);
        if (!inside)
            break;
        py.Py_DecRef(object);
        object = inside;
    }
    return object;
}

static const char *take_name(const char *path, char *name, size_t capacity)
{
    size_t size = strcspn(path, ".");
    text_copy(name, capacity, (struct text){path, size});
    return path + size + (path[size] == '.');
}

struct found_function python_look_up(PyObject *globals, const char *dotted_path)
{
    char name[256];
    const char *rest = take_name(dotted_path, name, sizeof name);
    PyObject *object = py.PyDict_GetItemString(globals, name), *owner = NULL;
    py.Py_IncRef(object);
    bool is_inherited = false;
    while (object && *rest) {
        rest = take_name(rest, name, sizeof name);
        py.Py_DecRef(owner);
        owner = object;
        is_inherited = false;
        object = python_is_instance(owner, "PyType_Type") ? class_member(owner, name, &is_inherited)
                                                          : plain_attribute(owner, name);
    }
    /* A static method is not told through which class it was called. */
    if (!object || !is_inherited || python_is_instance(object, "PyStaticMethod_Type")) {
        py.Py_DecRef(owner);
        owner = NULL;
    }
    return (struct found_function){unwrapped(object), owner};
}
