#include "probes/python/call_site.h"
#include "recorder/recorder.h"

#define MAX_SITES 512
#define SLOT_BITS 12
/* An observed call takes C stack, which a plain one does not from Python 3.11. */
#define MAX_DEPTH 64

/* The GIL guards these. */
static struct call_site sites[MAX_SITES];
static size_t site_count;
static struct slot {
    const void *key;
    struct call_site *site;
} slots[1 << SLOT_BITS];

static __thread unsigned depth;

static struct slot *slot_of(const void *key)
{
    size_t index = (uintptr_t)key * 0x9e3779b97f4a7c15ULL >> (64 - SLOT_BITS);
    while (slots[index].key && slots[index].key != key)
        index = (index + 1) % COUNT_OF(slots);
    return &slots[index];
}

void call_site_file_under(struct call_site *site, const void *key)
{
    *slot_of(key) = (struct slot){key, site};
}

struct call_site *call_site_find(const void *key)
{
    return slot_of(key)->site;
}

PyObject *call_site_first_argument(const struct call_site *site, PyObject *const *variables)
{
    if (site->positional)
        return variables[0];
    PyObject *rest = site->flags & CODE_VARARGS ? variables[site->keyword_only] : NULL;
    return rest && py.PyTuple_Size(rest) > 0 ? py.PyTuple_GetItem(rest, 0) : NULL;
}

static void set_active(struct call_site *site, bool active)
{
    if (!site->set_active)
        return;
    PyObject *type, *value, *traceback;
    py.PyErr_Fetch(&type, &value, &traceback);
    site->set_active(site, active);
    py.PyErr_Restore(type, value, traceback);
}

static void note_depth(void)
{
    static bool noted;
    if (!noted)
        recorder_note("Some calls of Python functions are missing: while one is nested over %d "
                      "deep, it is not timed.",
                      MAX_DEPTH);
    noted = true;
}

void observed_call_begin(struct observed_call *call, struct call_site *site, PyObject *first)
{
    *call = (struct observed_call){site, .too_deep = ++depth > MAX_DEPTH};
    if (call->too_deep) {
        note_depth();
        set_active(site, false);
    } else if (!recorder_is_paused()) {
        for (size_t i = 0; i < MAX_OBSERVERS && site->observers[i]; i++)
            call->tokens[i] = site->observers[i]->begin(site->observers[i], first);
    }
}

void observed_call_end(struct observed_call *call, bool returned)
{
    const struct call_observer *const *observers = call->site->observers;
    for (size_t i = MAX_OBSERVERS; i--;)
        if (call->tokens[i])
            observers[i]->end(observers[i], call->tokens[i], returned);
    if (call->too_deep)
        set_active(call->site, true);
    depth--;
}

static long long code_figure(PyObject *function, const char *name)
{
    return python_take_integer(python_attribute(py.PyFunction_GetCode(function), name));
}

bool python_is_generator(PyObject *function)
{
    return python_has_type(function, "PyFunction_Type") &&
           code_figure(function, "co_flags") & CODE_GENERATORS;
}

static bool hook(struct call_site *site)
{
    if (!python_has_type(site->function, "PyFunction_Type"))
        return call_site_hook_builtin(site);
    if (python_is_generator(site->function))
        return false;
    site->code = python_attribute(site->function, "__code__");
    site->positional = code_figure(site->function, "co_argcount");
    site->keyword_only = code_figure(site->function, "co_kwonlyargcount");
    site->flags = code_figure(site->function, "co_flags");
    if (!site->code || site->positional < 0 || site->keyword_only < 0)
        return false;
    return py.minor_version == 7    ? call_site_hook_evaluator(site)
           : py.minor_version == 11 ? call_site_hook_stand_in(site)
                                    : call_site_hook_entry(site);
}

static bool add_observer(struct call_site *site, const struct call_observer *observer)
{
    for (size_t i = 0; i < MAX_OBSERVERS; i++) {
        if (!site->observers[i] || site->observers[i] == observer) {
            site->observers[i] = observer;
            return true;
        }
    }
    return false;
}

bool python_observe_calls(PyObject *function, const struct call_observer *observer)
{
    struct call_site *site = function ? call_site_find(function) : NULL;
    if (site)
        return add_observer(site, observer);
    /* A larger header is that of a build without the GIL. */
    if (!function || site_count == MAX_SITES || py.header_size != 2 * sizeof(void *))
        return false;
    site = &sites[site_count++];
    *site = (struct call_site){function, {observer}};
    if (!hook(site))
        return false;
    py.Py_IncRef(function);
    call_site_file_under(site, function);
    return true;
}
