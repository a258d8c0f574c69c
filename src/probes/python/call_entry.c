/* Observes a Python function by its C entry, on the versions that honour it. */
#include "base/macros.h"
#include "probes/python/call_site.h"
#include "probes/python/hooks.h"

/* Where a type has its allocator. */
#define ALLOCATOR_INDEX 38

static PyObject *allocate(PyObject *type, ssize_t items)
{
    return py.PyType_GenericAlloc(type, items);
}

/* From 3.13, a warm `Class()` runs __init__ past its entry, if the allocator is the usual one. */
static void keep_constructor_calls(PyObject *instance)
{
    void **allocator = (void **)*python_type_field(instance) + ALLOCATOR_INDEX;
    if (*allocator == (void *)py.PyType_GenericAlloc)
        *allocator = (void *)allocate;
}

static PyObject *on_call(PyObject *function, PyObject *const *arguments, size_t count,
                         PyObject *keywords)
{
    struct call_site *site = call_site_find(function);
    PyObject *first = python_argument_count(count) ? arguments[0] : NULL;
    if (UNLIKELY(site->may_run_inline) && first)
        keep_constructor_calls(first);
    struct observed_call call;
    observed_call_begin(&call, site, first);
    PyObject *result = site->entry(function, arguments, count, keywords);
    observed_call_end(&call, result != NULL);
    return result;
}

/* Another hook may have come in front of ours since, and must stay. */
static void set_active(struct call_site *site, bool active)
{
    python_vectorcall expected = active ? site->entry : on_call;
    python_vectorcall wanted = active ? on_call : site->entry, found = wanted;
    python_hook_function(site->function, wanted, &found);
    if (found != expected)
        python_hook_function(site->function, found, &wanted);
}

bool call_site_hook_entry(struct call_site *site)
{
    PyObject *name = python_attribute(site->function, "__name__");
    site->may_run_inline =
        py.minor_version >= 13 && text_equal(python_text(name), text_of("__init__"));
    py.Py_DecRef(name);
    site->set_active = set_active;
    return python_hook_function(site->function, on_call, &site->entry);
}
