#include "probes/python/timed.h"

#include <dlfcn.h>

#include "probes/python/calls.h"
#include "recorder/record.h"
#include "recorder/recorder.h"

#define MAX_TIMED 512

struct timed_function {
    struct call_observer observer;
    PyObject *function;
    struct timed_name *names;
};

static struct timed_function timed[MAX_TIMED];
static size_t timed_count;
static PyObject *type_type;

/* `first` is an instance, or for a class method a class. */
static bool belongs_to(PyObject *first, PyObject *heir)
{
    PyObject *type = *python_type_field(first);
    return py.PyType_IsSubtype(type, heir) ||
           (py.PyType_IsSubtype(type, type_type) && py.PyType_IsSubtype(first, heir));
}

static uint64_t begin(const struct call_observer *observer, PyObject *first)
{
    const struct timed_name *best = NULL;
    enum activity activity = ACTIVITY_NONE;
    for (const struct timed_name *each = ((const struct timed_function *)observer)->names; each;
         each = each->next) {
        if ((each->heir && first && !belongs_to(first, each->heir)) ||
            (!each->is_default && source_is_off(SOURCE_FUNCTIONS)))
            continue;
        activity = MAX(activity, each->activity);
        if (!best || best->is_default || (each->heir && !each->is_default))
            best = each;
    }
    return best ? record_call_begin(SPAN_FUNCTION, PHASE_NONE, activity, best->name) : 0;
}

static void end(const struct call_observer *observer, uint64_t span, bool returned)
{
    (void)observer;
    (void)returned;
    record_span_end(span);
}

static struct timed_function *timed_function_of(PyObject *function)
{
    for (size_t i = 0; i < timed_count; i++)
        if (timed[i].function == function)
            return &timed[i];
    if (timed_count == MAX_TIMED)
        return NULL;
    type_type = dlsym(RTLD_DEFAULT, "PyType_Type");
    /* Taken first, as other threads may run meanwhile. */
    struct timed_function *added = &timed[timed_count++];
    added->observer = (struct call_observer){begin, end};
    if (!python_observe_calls(function, &added->observer))
        return NULL;
    added->function = function;
    return added;
}

static void move_name(struct timed_name *name, struct timed_function *function)
{
    if (name->function) {
        struct timed_name **link = &name->function->names;
        while (*link != name)
            link = &(*link)->next;
        *link = name->next;
    }
    name->function = function;
    name->next = function->names;
    function->names = name;
}

enum function_state python_time_function(struct timed_name *name, struct found_function found)
{
    enum function_state state = FUNCTION_NOT_FOUND;
    if (python_is_generator(found.function)) {
        state = FUNCTION_GENERATOR;
    } else if (found.function) {
        struct timed_function *function = timed_function_of(found.function);
        state = function ? FUNCTION_TIMED : FUNCTION_UNFIT;
        if (function) {
            PyObject *former = name->heir;
            move_name(name, function);
            name->heir = found.heir;
            found.heir = former;
        }
    }
    py.Py_DecRef(found.heir);
    py.Py_DecRef(found.function);
    return state;
}
