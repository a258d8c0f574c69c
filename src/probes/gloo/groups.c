/* The C++ object knows only its size. The Python function that is making it knows the rest. */
#include "probes/gloo/groups.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "probes/gloo/arguments.h"
#include "probes/gloo/gloo.h"
#include "probes/gloo/names.h"
#include "probes/gloo/waits.h"
#include "probes/python/api.h"
#include "recorder/handles.h"
#include "recorder/recorder.h"

#define CONSTRUCTOR                                                                       \
    GLOO_GROUP "C1ERKN3c1013intrusive_ptrINS_5StoreENS1_" NULL_TYPE "IS3_EEEEiiNS2_INS0_" \
               "7OptionsENS5_ISA_EEEE"
#define DESTRUCTOR GLOO_GROUP "D2Ev"
#define FRAMES_SEARCHED 8

static const struct maker {
    const char *function;
    const char *ranks; /* an expression in its variables */
} makers[] = {
    {"_new_process_group_helper", "list(global_ranks_in_group or range(group_size))"},
    {"split_group", "list(map(parent_group_to_global_ranks.get, my_group))"},
};

struct description {
    char name[2 * COLLECTIVE_MAX_NAME];
    int *ranks, count;
};

HANDLE_TABLE(groups, struct collective_group *);

static struct {
    void *(*this_thread)(void);
    int (*take)(void);
    void (*release)(int);
    PyObject *(*frame)(void);
} interpreter;

struct collective_group *gloo_group_of(word backend)
{
    struct collective_group *group = NULL;
    handles_get(&groups, backend, &group);
    return group;
}

static PyObject *evaluate_among(PyObject *variables, const char *expression)
{
    PyObject *globals = python_new_globals();
    PyObject *value = globals && variables ? py.PyRun_StringFlags(expression, PYTHON_EVAL_INPUT,
                                                                  globals, variables, NULL)
                                           : NULL;
    py.PyErr_Clear();
    py.Py_DecRef(globals);
    return value;
}

static bool read_maker(const struct maker *maker, PyObject *frame, struct description *group)
{
    PyObject *variables = python_attribute(frame, "f_locals");
    PyObject *name = evaluate_among(variables, "str(group_name)");
    PyObject *ranks = evaluate_among(variables, maker->ranks);
    bool known = name && ranks && py.PyList_Size(ranks) == group->count;
    for (int i = 0; known && i < group->count; i++) {
        PyObject *rank = py.PyList_GetItem(ranks, i);
        py.Py_IncRef(rank);
        known = (group->ranks[i] = (int)python_take_integer(rank)) >= 0;
    }
    text_copy(group->name, sizeof group->name, python_text(name));
    py.Py_DecRef(ranks);
    py.Py_DecRef(name);
    py.Py_DecRef(variables);
    return known;
}

static const struct maker *maker_running_in(PyObject *frame)
{
    const struct maker *found = NULL;
    PyObject *function = python_attribute(frame, "f_code.co_name");
    for (size_t i = 0; i < COUNT_OF(makers); i++)
        if (text_equal(python_text(function), text_of(makers[i].function)))
            found = &makers[i];
    py.Py_DecRef(function);
    return found;
}

/* The caller let go of the GIL for the constructor alone, and takes it again right after. */
static bool ask_python(struct description *group)
{
    if (!interpreter.this_thread || !interpreter.this_thread())
        return false;
    int held = interpreter.take();
    const struct maker *maker = NULL;
    PyObject *frame = interpreter.frame();
    py.Py_IncRef(frame);
    for (int depth = 0; depth < FRAMES_SEARCHED && !(maker = maker_running_in(frame)); depth++) {
        PyObject *inner = frame;
        frame = python_attribute(inner, "f_back");
        py.Py_DecRef(inner);
    }
    bool known = maker && read_maker(maker, frame, group);
    py.Py_DecRef(frame);
    interpreter.release(held);
    return known;
}

static struct collective_group *open_group(int own_place, int count)
{
    struct description group = {.ranks = calloc((size_t)MAX(count, 1), sizeof(int)),
                                .count = count};
    struct collective_group *opened = NULL;
    if (group.ranks && ask_python(&group))
        opened = collective_group_open_again("gloo", group.name, group.ranks, count, own_place);
    else
        recorder_note("The calls of a gloo group are not recorded: it was made without "
                      "init_process_group, new_group or split_group, so its members are unknown.");
    free(group.ranks);
    return opened;
}

static void forget_group(word backend)
{
    struct collective_group *group;
    if (handles_take(&groups, backend, &group))
        collective_group_release(group);
}

INTERPOSER(void, on_new_group, CONSTRUCTOR, word backend, word store, int rank, int size,
           word options)
{
    void (*construct)(word, word, int, int, word) = REAL(CONSTRUCTOR);
    construct(backend, store, rank, size, options);
    forget_group(backend);
    gloo_arguments_note();
    struct collective_group *group = open_group(rank, size);
    if (group && !handles_put(&groups, backend, &group)) {
        recorder_note("The calls of some gloo groups are not recorded: there are over 4,096.");
        collective_group_release(group);
    }
}

INTERPOSER(void, on_group_end, DESTRUCTOR, word backend)
{
    void (*destroy)(word) = REAL(DESTRUCTOR);
    destroy(backend);
    forget_group(backend);
}

void gloo_probe_start(void)
{
    if (!python_take_truth(python_attribute(python_loaded_module("torch._C"),
                                            "_distributed_c10d.ProcessGroupGloo")))
        return;
    if (!symbol_find(CONSTRUCTOR))
        recorder_note("gloo's collectives are not recorded: this PyTorch makes its groups in an "
                      "unknown way.");
    interpreter.take = dlsym(RTLD_DEFAULT, "PyGILState_Ensure");
    interpreter.release = dlsym(RTLD_DEFAULT, "PyGILState_Release");
    interpreter.frame = dlsym(RTLD_DEFAULT, "PyEval_GetFrame");
    if (interpreter.take && interpreter.release && interpreter.frame)
        interpreter.this_thread = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    gloo_arguments_examine();
    gloo_watch_futures();
}
