/* CPython's functions, found at run time. Unless one says otherwise, each needs the GIL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "base/text.h"

typedef struct python_object PyObject;
typedef PyObject *(*python_vectorcall)(PyObject *function, PyObject *const *arguments,
                                       size_t count_and_flag, PyObject *keyword_names);

struct python_method {
    const char *name;
    void *function;
    int flags;
    const char *doc;
};

struct python_slot {
    int number;
    void *function;
};

struct python_type_spec {
    const char *name;
    int size, item_size;
    unsigned flags;
    struct python_slot *slots;
};

enum { PYTHON_VARARGS_AND_KEYWORDS = 3, PYTHON_FILE_INPUT = 257, PYTHON_EVAL_INPUT = 258 };

#define PYTHON_FUNCTIONS(X)                                                          \
    X(void, Py_IncRef, PyObject *)                                                   \
    X(void, Py_DecRef, PyObject *)                                                   \
    X(const char *, Py_GetVersion, void)                                             \
    X(int, PyGILState_Check, void)                                                   \
    X(void, PyErr_Clear, void)                                                       \
    X(PyObject *, PyImport_GetModuleDict, void)                                      \
    X(PyObject *, PyDict_New, void)                                                  \
    X(PyObject *, PyDict_Values, PyObject *)                                         \
    X(int, PyDict_SetItemString, PyObject *, const char *, PyObject *)               \
    X(PyObject *, PyTuple_GetItem, PyObject *, ssize_t)                              \
    X(PyObject *, PyDict_GetItemString, PyObject *, const char *)                    \
    X(PyObject *, PyMapping_GetItemString, PyObject *, const char *)                 \
    X(PyObject *, PyObject_GetAttr, PyObject *, PyObject *)                          \
    X(PyObject *, PyObject_GetAttrString, PyObject *, const char *)                  \
    X(int, PyObject_SetAttrString, PyObject *, const char *, PyObject *)             \
    X(PyObject *, PyObject_Call, PyObject *, PyObject *, PyObject *)                 \
    X(PyObject *, PyObject_CallMethod, PyObject *, const char *, const char *, ...)  \
    X(int, PyObject_IsTrue, PyObject *)                                              \
    X(PyObject *, PyObject_Type, PyObject *)                                         \
    X(ssize_t, PyList_Size, PyObject *)                                              \
    X(PyObject *, PyList_GetItem, PyObject *, ssize_t)                               \
    X(long long, PyLong_AsLongLong, PyObject *)                                      \
    X(const char *, PyUnicode_AsUTF8AndSize, PyObject *, ssize_t *)                  \
    X(PyObject *, PyUnicode_InternFromString, const char *)                          \
    X(PyObject *, PyEval_GetLocals, void)                                            \
    X(PyObject *, PyCFunction_NewEx, struct python_method *, PyObject *, PyObject *) \
    X(PyObject *, PyWeakref_NewRef, PyObject *, PyObject *)                          \
    X(void, PyErr_Fetch, PyObject **, PyObject **, PyObject **)                      \
    X(void, PyErr_Restore, PyObject *, PyObject *, PyObject *)                       \
    X(void *, PyGILState_GetThisThreadState, void)                                   \
    X(PyObject *, PyThreadState_GetDict, void)                                       \
    X(void *, PyThreadState_Get, void)                                               \
    X(PyObject *, PyEval_GetFrame, void)                                             \
    X(PyObject *, PyImport_AddModule, const char *)                                  \
    X(PyObject *, PyImport_ImportModule, const char *)                               \
    X(PyObject *, PyModule_New, const char *)                                        \
    X(PyObject *, PyModule_GetDict, PyObject *)                                      \
    X(PyObject *, Py_BuildValue, const char *, ...)                                  \
    X(PyObject *, PyObject_GenericGetAttr, PyObject *, PyObject *)                   \
    X(PyObject *, PyDict_Copy, PyObject *)                                           \
    X(int, PyDict_SetItem, PyObject *, PyObject *, PyObject *)                       \
    X(int, PyDict_DelItem, PyObject *, PyObject *)                                   \
    X(int, PyDict_DelItemString, PyObject *, const char *)                           \
    X(PyObject *, PyTuple_New, ssize_t)                                              \
    X(ssize_t, PyTuple_Size, PyObject *)                                             \
    X(int, PyTuple_SetItem, PyObject *, ssize_t, PyObject *)                         \
    X(PyObject *, PyTuple_GetSlice, PyObject *, ssize_t, ssize_t)                    \
    X(PyObject *, PyBytes_FromStringAndSize, const char *, ssize_t)                  \
    X(int, PyBytes_AsStringAndSize, PyObject *, char **, ssize_t *)                  \
    X(int, PyType_IsSubtype, PyObject *, PyObject *)                                 \
    X(PyObject *, PyType_GenericAlloc, PyObject *, ssize_t)                          \
    X(PyObject *, PyType_FromSpecWithBases, struct python_type_spec *, PyObject *)   \
    X(PyObject *, PyFunction_New, PyObject *, PyObject *)                            \
    X(PyObject *, PyFunction_GetCode, PyObject *)                                    \
    X(PyObject *, PyFunction_GetClosure, PyObject *)                                 \
    X(int, PyFunction_SetClosure, PyObject *, PyObject *)                            \
    X(PyObject *, PyCapsule_New, void *, const char *, void (*)(PyObject *))         \
    X(PyObject *, PyInstanceMethod_New, PyObject *)                                  \
    X(PyObject *, PyRun_StringFlags, const char *, int, PyObject *, PyObject *, void *)

struct python {
#define DECLARE(result, name, ...) result (*name)(__VA_ARGS__);
    PYTHON_FUNCTIONS(DECLARE)
#undef DECLARE
    int minor_version;
    size_t header_size; /* of every object; larger in free-threaded builds */
};

extern struct python py;

/* False if this is no CPython 3, or the calling thread lacks the GIL. */
bool python_load(void);

/* These leave no exception set. A result is a new reference or NULL; NULL is accepted. */
PyObject *python_attribute(PyObject *object, const char *dotted_path);
PyObject *python_new_globals(void);
PyObject *python_evaluate(const char *source, int mode, PyObject *globals);
/* These two give up the reference. -1 and false on failure. */
long long python_take_integer(PyObject *object);
bool python_take_truth(PyObject *object);
/* Valid while the object lives. Empty on failure. */
struct text python_text(PyObject *string);
struct text python_type_name(PyObject *object);
bool python_has_type(PyObject *object, const char *type_symbol);
/* The same for a subclass of the type too. */
bool python_is_instance(PyObject *object, const char *type_symbol);
/* Valid while the bytes object lives. Empty on failure. */
struct text python_bytes(PyObject *bytes);
PyObject *python_none(void);
/* Borrowed. NULL until the module has finished loading. */
PyObject *python_loaded_module(const char *name);

/* The type ends every object's header. */
static inline PyObject **python_type_field(PyObject *object)
{
    return (PyObject **)((char *)object + py.header_size) - 1;
}

static inline size_t python_argument_count(size_t count_and_flag)
{
    return count_and_flag & (SIZE_MAX >> 1);
}
