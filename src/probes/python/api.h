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
/* Borrowed. NULL until the module has finished loading. */
PyObject *python_loaded_module(const char *name);

static inline size_t python_argument_count(size_t count_and_flag)
{
    return count_and_flag & (SIZE_MAX >> 1);
}
