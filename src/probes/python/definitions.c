#include "probes/python/definitions.h"

#include <dlfcn.h>

enum { SLOT_SET_ITEM = 3 };

static PyObject *plain_type, *watched_type;
static definition_listener tell;
static int store_name = -1; /* the instruction, whose number changes between versions */

/* Python stores straight into a plain dict, and asks any other to do it. */
static int on_set_item(PyObject *globals, PyObject *key, PyObject *value)
{
    if (!value)
        return py.PyDict_DelItem(globals, key);
    if (py.PyDict_SetItem(globals, key, value) < 0)
        return -1;
    if (!tell(globals, python_text(key)))
        python_unwatch_definitions(globals);
    return 0;
}

/* Instructions have two bytes. Here the first whose argument is 1 stores the second name. */
static void find_store_name(void)
{
    PyObject *(*compile)(const char *, const char *, int) = dlsym(RTLD_DEFAULT, "Py_CompileString");
    PyObject *code = compile ? compile("second = first", "", PYTHON_FILE_INPUT) : NULL;
    py.PyErr_Clear();
    PyObject *bytes = python_attribute(code, "co_code");
    struct text words = python_bytes(bytes);
    for (size_t i = 0; store_name < 0 && i + 1 < words.size; i += 2)
        if (words.data[i + 1] == 1)
            store_name = (uint8_t)words.data[i];
    py.Py_DecRef(bytes);
    py.Py_DecRef(code);
}

static bool prepare(void)
{
    static struct python_slot slots[] = {{SLOT_SET_ITEM, on_set_item}, {0}};
    static struct python_type_spec spec = {"builtins.dict", .slots = slots};
    plain_type = dlsym(RTLD_DEFAULT, "PyDict_Type");
    find_store_name();
    PyObject *bases = plain_type && store_name >= 0 ? py.Py_BuildValue("(O)", plain_type) : NULL;
    watched_type = bases ? py.PyType_FromSpecWithBases(&spec, bases) : NULL;
    py.PyErr_Clear();
    py.Py_DecRef(bases);
    return watched_type != NULL;
}

void python_watch_definitions(PyObject *globals, definition_listener listener)
{
    if ((!watched_type && !prepare()) || *python_type_field(globals) != plain_type)
        return;
    tell = listener;
    py.Py_IncRef(watched_type); /* the globals give this up if they are freed meanwhile */
    *python_type_field(globals) = watched_type;
}

void python_unwatch_definitions(PyObject *globals)
{
    if (*python_type_field(globals) != watched_type)
        return;
    *python_type_field(globals) = plain_type;
    py.Py_DecRef(watched_type);
}

static bool stores(PyObject *code, const char *name)
{
    PyObject *names = python_attribute(code, "co_names"),
             *bytes = python_attribute(code, "co_code");
    long long index =
        names ? python_take_integer(py.PyObject_CallMethod(names, "index", "s", name)) : -1;
    struct text words = python_bytes(bytes);
    bool found = false;
    for (size_t i = 0; index >= 0 && !found && i + 1 < words.size; i += 2)
        found = (uint8_t)words.data[i] == store_name && (uint8_t)words.data[i + 1] == index % 256;
    py.Py_DecRef(bytes);
    py.Py_DecRef(names);
    return found;
}

bool python_module_may_bind(const char *name)
{
    PyObject *code = python_attribute(py.PyEval_GetFrame(), "f_code");
    PyObject *scope = python_attribute(code, "co_name");
    /* A function that writes to globals() says nothing of what the module has yet to do. */
    bool may = !text_equal(python_text(scope), text_of("<module>")) || stores(code, name);
    py.Py_DecRef(scope);
    py.Py_DecRef(code);
    return may;
}
