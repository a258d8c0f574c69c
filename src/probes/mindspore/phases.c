#include "probes/mindspore/phases.h"

#include <pthread.h>

#include "probes/python/calls.h"
#include "probes/python/lookup.h"
#include "recorder/record.h"
#include "recorder/recorder.h"
#include "recorder/steps.h"

/* A training cell, the one around it for data sinking, and one of the user's. */
#define WRAPPER_LEVELS 3
#define MAX_NESTING 8

/* The calls that are open on this thread, outermost first. */
static __thread struct open_call {
    enum phase phase; /* none for a training cell or a compiled function */
    bool saw_phases;
    uint64_t span;
    uintptr_t identity;
    uintptr_t stepped; /* an optimizer inside it, whose step ends when this call does */
} open_calls[MAX_NESTING];
static __thread size_t depth;

static PyObject *optimizer_types[2], *cells_key;

static enum phase current_phase(void)
{
    return depth ? open_calls[depth - 1].phase : PHASE_NONE;
}

static uint64_t begin_call(enum phase phase, struct text name, uintptr_t identity)
{
    if (depth == MAX_NESTING)
        return 0;
    if (depth)
        open_calls[0].saw_phases |= phase != PHASE_NONE && phase != PHASE_COMPILE;
    else
        steps_model_begin(phase == PHASE_OPTIMIZER ? 0 : identity);
    uint64_t span = record_call_begin(phase == PHASE_NONE ? SPAN_RANGE : SPAN_PHASE, phase,
                                      ACTIVITY_NONE, name);
    open_calls[depth] = (struct open_call){phase, false, span, identity};
    return ++depth;
}

static void note_graph(void)
{
    static bool noted;
    if (!noted)
        recorder_note("Forward, backward and optimizer cannot be told apart inside a compiled "
                      "MindSpore graph, so its time is in no phase.");
    noted = true;
}

static void end_optimizer(uintptr_t optimizer)
{
    uintptr_t due = optimizer;
    if (depth) {
        due = open_calls[0].stepped;
        open_calls[0].stepped = optimizer;
    }
    if (due)
        steps_optimizer_end(due);
}

static void end_outermost(const struct open_call *call)
{
    if (call->stepped) {
        steps_optimizer_end(call->stepped);
    } else if (call->phase == PHASE_BACKWARD) {
        steps_backward_end();
    } else if (call->phase == PHASE_FORWARD || call->phase == PHASE_NONE) {
        if (call->phase == PHASE_NONE && !call->saw_phases)
            note_graph();
        steps_model_end(call->identity);
    }
}

static void end_call(const struct call_observer *observer, uint64_t token, bool returned)
{
    (void)observer;
    if (token > depth) /* it began before a fork */
        return;
    depth = token - 1;
    struct open_call call = open_calls[depth];
    record_span_end(call.span);
    if (call.phase == PHASE_LOADER)
        steps_loader_end(returned);
    else if (returned && call.phase == PHASE_OPTIMIZER)
        end_optimizer(call.identity);
    else if (returned && !depth)
        end_outermost(&call);
}

static bool is_optimizer(PyObject *cell)
{
    for (size_t i = 0; i < COUNT_OF(optimizer_types); i++)
        if (optimizer_types[i] && py.PyType_IsSubtype(*python_type_field(cell), optimizer_types[i]))
            return true;
    return false;
}

/* A new list, or NULL. */
static PyObject *children_of(PyObject *cell)
{
    PyObject *cells = py.PyObject_GenericGetAttr(cell, cells_key);
    PyObject *children = cells ? py.PyDict_Values(cells) : NULL;
    py.PyErr_Clear();
    py.Py_DecRef(cells);
    return children;
}

static bool holds_optimizer(PyObject *cell, int levels) /* NOLINT(misc-no-recursion) */
{
    PyObject *children = levels ? children_of(cell) : NULL;
    bool holds = false;
    for (ssize_t i = 0; children && !holds && i < py.PyList_Size(children); i++) {
        PyObject *child = py.PyList_GetItem(children, i);
        holds = is_optimizer(child) || holds_optimizer(child, levels - 1);
    }
    py.Py_DecRef(children);
    return holds;
}

/* Activations and losses may be called many times in one step, and hold no weights. */
static uintptr_t model_identity(PyObject *cell)
{
    if (steps_outrank_models())
        return 0;
    bool has_parts = python_take_truth(python_attribute(cell, "_cells")) ||
                     python_take_truth(python_attribute(cell, "_params"));
    return has_parts ? (uintptr_t)cell : 0;
}

static uint64_t begin_cell(const struct call_observer *observer, PyObject *cell)
{
    (void)observer;
    enum phase outer = current_phase();
    if (!cell || (outer != PHASE_NONE && outer != PHASE_FORWARD))
        return 0;
    if (is_optimizer(cell))
        return begin_call(PHASE_OPTIMIZER, python_type_name(cell), (uintptr_t)cell);
    if (outer == PHASE_FORWARD)
        return 0;
    enum phase phase = holds_optimizer(cell, WRAPPER_LEVELS) ? PHASE_NONE : PHASE_FORWARD;
    return begin_call(phase, python_type_name(cell), model_identity(cell));
}

/* A function under `jit`, which may hold any part of a step, or all of it. */
static uint64_t begin_graph(const struct call_observer *observer, PyObject *executor)
{
    (void)observer;
    if (depth || !executor)
        return 0;
    /* MindSpore may make the executor and the function afresh for each call. */
    PyObject *code = python_attribute(executor, "fn.__code__");
    PyObject *name = python_attribute(code, "co_name");
    uint64_t token =
        begin_call(PHASE_NONE, name ? python_text(name) : text_of("jit"), (uintptr_t)code);
    py.Py_DecRef(name);
    py.Py_DecRef(code);
    return token;
}

static uint64_t begin_backward(const struct call_observer *observer, PyObject *executor)
{
    (void)observer;
    (void)executor;
    enum phase outer = current_phase();
    bool is_own_phase = outer == PHASE_NONE || outer == PHASE_FORWARD;
    return is_own_phase ? begin_call(PHASE_BACKWARD, text_of("grad"), 0) : 0;
}

static uint64_t begin_batch(const struct call_observer *observer, PyObject *iterator)
{
    (void)observer;
    (void)iterator;
    if (depth)
        return 0;
    steps_loader_begin();
    return begin_call(PHASE_LOADER, text_of("Dataset"), 0);
}

static uint64_t begin_compilation(const struct call_observer *observer, PyObject *self)
{
    (void)observer;
    (void)self;
    return current_phase() == PHASE_COMPILE ? 0 : begin_call(PHASE_COMPILE, text_of("jit"), 0);
}

static PyObject *find(PyObject *package, const char *path)
{
    struct found_function found = python_look_up(package, path);
    py.Py_DecRef(found.heir);
    return found.function;
}

static void forget_parent(void)
{
    depth = 0;
}

void mindspore_phases_start(PyObject *package)
{
    static const struct site {
        struct call_observer observer;
        const char *loss, *paths[2]; /* names differ between releases */
    } sites[] = {
        {{begin_cell, end_call},
         "Model and optimizer calls are not recorded",
         {"nn.Cell.__call__"}},
        {{begin_batch, end_call},
         "The loader phase is not recorded",
         {"dataset.engine.iterators.Iterator.__next__"}},
        {{begin_backward, end_call},
         "The backward phase is not recorded",
         {"graph.api._PyNativeExecutor.grad", "common.api._PyNativeExecutor.grad"}},
        {{begin_graph, end_call},
         "Calls of compiled functions are not recorded",
         {"graph.api._JitExecutor.__call__", "common.api._JitExecutor.__call__"}},
        {{begin_compilation, end_call},
         "Compilation is not told from other work",
         {"_c_expression.GraphExecutor_.compile", "_c_expression.JitExecutor_.compile"}},
    };
    cells_key = py.PyUnicode_InternFromString("_cells");
    if (!cells_key) {
        py.PyErr_Clear();
        return;
    }
    optimizer_types[0] = find(package, "nn.Optimizer");
    optimizer_types[1] = find(package, "experimental.optim.optimizer.Optimizer");
    for (const struct site *site = sites; site < sites + COUNT_OF(sites); site++) {
        bool is_observed = false;
        for (size_t i = 0; i < COUNT_OF(site->paths) && site->paths[i]; i++) {
            PyObject *function = find(package, site->paths[i]);
            is_observed |= python_observe_calls(function, &site->observer);
            py.Py_DecRef(function);
        }
        if (!is_observed)
            recorder_note("%s: this MindSpore has no %s of the known kind.", site->loss,
                          site->paths[0]);
    }
    pthread_atfork(NULL, NULL, forget_parent);
}
