/*
 * Observes a function on Python 3.11, which runs a call from Python straight from the function's
 * code. So the function gets a stand-in for its code. That reads like the real one to dis, marshal
 * and Dynamo, but runs only `return +trigger`, and the trigger calls the real code. The stand-in
 * has no RESUME instruction, so Python takes its frame for unfinished and shows it to nobody.
 */
#include <dlfcn.h>

#include "base/macros.h"
#include "probes/python/call_site.h"
#include "recorder/peek.h"

enum { NOP = 9, UNARY_POSITIVE = 10, RETURN_VALUE = 83, LOAD_CONST = 100, EXTENDED_ARG = 144 };
enum { SLOT_POSITIVE = 32 };

/* A self-check proves these before they are used. */
struct python_frame {
    PyObject *function, *globals, *builtins, *locals, *code, *frame_object;
    struct python_frame *previous;
    void *instruction;
    int stack_top, flags;
    PyObject *variables[];
};

struct evaluation {
    uint8_t is_traced;
    struct python_frame *frame;
};

struct python_thread {
    void *previous, *next, *interpreter;
    int state[2], recursion_left, recursion_limit, tracing[3];
    struct evaluation *evaluation;
};

typedef PyObject *(*evaluator)(struct python_thread *thread, struct python_frame *frame,
                               int throws);

static python_vectorcall vectorcall;
static evaluator usual_evaluator, other_evaluator;
static evaluator (*get_evaluator)(void *interpreter);
static void (*set_evaluator)(void *interpreter, evaluator);
static void (*stop_tracing)(void *thread), (*resume_tracing)(void *thread);
static PyObject *trigger;

static PyObject *evaluate_one_frame(struct python_thread *thread, struct python_frame *frame,
                                    int throws)
{
    set_evaluator(thread->interpreter, other_evaluator);
    return usual_evaluator(thread, frame, throws);
}

/* Dynamo has been offered this call already, as the stand-in's frame. */
static void skip_other_evaluator(struct python_thread *thread)
{
    evaluator current = get_evaluator(thread->interpreter);
    if (current != usual_evaluator && current != evaluate_one_frame) {
        other_evaluator = current;
        set_evaluator(thread->interpreter, evaluate_one_frame);
    }
}

static PyObject *positional_arguments(const struct call_site *site, PyObject *const *variables)
{
    PyObject *rest =
        site->flags & CODE_VARARGS ? variables[site->positional + site->keyword_only] : NULL;
    ssize_t count = site->positional + (rest ? py.PyTuple_Size(rest) : 0);
    PyObject *all = py.PyTuple_New(count);
    for (ssize_t i = 0; all && i < count; i++) {
        PyObject *item =
            i < site->positional ? variables[i] : py.PyTuple_GetItem(rest, i - site->positional);
        py.Py_IncRef(item);
        py.PyTuple_SetItem(all, i, item);
    }
    return all;
}

static PyObject *keyword_arguments(const struct call_site *site, PyObject *const *variables)
{
    PyObject *const *named = variables + site->positional;
    PyObject *all = site->flags & CODE_VARKEYWORDS
                        ? py.PyDict_Copy(named[site->keyword_only + !!(site->flags & CODE_VARARGS)])
                        : py.PyDict_New();
    for (ssize_t i = 0; all && i < site->keyword_only; i++) {
        if (py.PyDict_SetItem(all, py.PyTuple_GetItem(site->keyword_names, i), named[i]) < 0) {
            py.Py_DecRef(all);
            return NULL;
        }
    }
    return all;
}

/* The stand-in's frame has a value for every parameter, so no default is needed. */
static PyObject *pass_on(struct python_thread *thread, const struct call_site *site,
                         PyObject *function, PyObject *const *variables)
{
    if (!(site->flags & (CODE_VARARGS | CODE_VARKEYWORDS))) {
        skip_other_evaluator(thread);
        return vectorcall(function, variables, (size_t)site->positional,
                          site->keyword_only ? site->keyword_names : NULL);
    }
    PyObject *positional = positional_arguments(site, variables), *result = NULL;
    PyObject *keywords = positional ? keyword_arguments(site, variables) : NULL;
    if (keywords) {
        skip_other_evaluator(thread);
        result = py.PyObject_Call(function, positional, keywords);
    }
    py.Py_DecRef(keywords);
    py.Py_DecRef(positional);
    return result;
}

/* The job may have made other functions from the stand-in, with their own globals and cells. */
static PyObject *run_real_code(struct python_thread *thread, const struct call_site *site,
                               struct python_frame *frame)
{
    PyObject *function = py.PyFunction_New(site->code, frame->globals), *result = NULL;
    PyObject *closure = py.PyFunction_GetClosure(frame->function);
    if (function && (!closure || py.PyFunction_SetClosure(function, closure) == 0))
        result = pass_on(thread, site, function, frame->variables);
    py.Py_DecRef(function);
    return result;
}

static void on_frame_cleared(PyObject *capsule)
{
    (void)capsule;
    resume_tracing(py.PyThreadState_Get());
}

/* A profiler or debugger heard of no call of the stand-in, so it must hear of no return. */
static void hide_return(struct python_thread *thread, struct python_frame *frame)
{
    if (frame->locals || frame->frame_object)
        return;
    frame->locals = py.PyCapsule_New(frame, NULL, on_frame_cleared);
    if (frame->locals)
        stop_tracing(thread);
}

static PyObject *on_trigger(PyObject *self)
{
    (void)self;
    struct python_thread *thread = py.PyThreadState_Get();
    struct evaluation *evaluation = thread->evaluation;
    struct python_frame *frame = evaluation->frame;
    struct call_site *site = call_site_find(frame->code);
    /* The stand-in's frame leaves the stack meanwhile, and does not count towards its limit. */
    evaluation->frame = frame->previous;
    thread->recursion_left++;
    struct observed_call call;
    observed_call_begin(&call, site, call_site_first_argument(site, frame->variables));
    PyObject *result = run_real_code(thread, site, frame);
    observed_call_end(&call, result != NULL);
    thread->recursion_left--;
    evaluation->frame = frame;
    if (evaluation->is_traced)
        hide_return(thread, frame);
    return result;
}

static bool layout_is_proven;

/* It is given the function that calls it, which has itself as its argument. */
static PyObject *check_layout(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    (void)self;
    (void)keywords;
    PyObject *caller = py.PyTuple_GetItem(arguments, 0), *argument;
    struct python_thread *thread = py.PyThreadState_Get();
    int (*limit)(void) = dlsym(RTLD_DEFAULT, "Py_GetRecursionLimit");
    struct evaluation evaluation;
    struct python_frame frame;
    layout_is_proven = limit && thread->recursion_limit == limit() &&
                       peek(&evaluation, thread->evaluation, sizeof evaluation) &&
                       peek(&frame, evaluation.frame, sizeof frame) &&
                       peek(&argument, evaluation.frame->variables, sizeof argument) &&
                       frame.function == caller && argument == caller &&
                       frame.code == py.PyFunction_GetCode(caller);
    return python_none();
}

static bool passes_self_check(void)
{
    static struct python_method method = {"check", check_layout, PYTHON_VARARGS_AND_KEYWORDS};
    PyObject *globals = python_new_globals(), *check = py.PyCFunction_NewEx(&method, NULL, NULL);
    if (globals && check && py.PyDict_SetItemString(globals, "check", check) == 0)
        py.Py_DecRef(python_evaluate("def f(g): check(g)\nf(f)", PYTHON_FILE_INPUT, globals));
    py.Py_DecRef(check);
    py.Py_DecRef(globals);
    return layout_is_proven;
}

static bool prepare(void)
{
    static struct python_slot slots[] = {{SLOT_POSITIVE, on_trigger}, {0}};
    static struct python_type_spec spec = {"steptrace.Trigger", .slots = slots};
    vectorcall = dlsym(RTLD_DEFAULT, "PyObject_Vectorcall");
    usual_evaluator = dlsym(RTLD_DEFAULT, "_PyEval_EvalFrameDefault");
    get_evaluator = dlsym(RTLD_DEFAULT, "_PyInterpreterState_GetEvalFrameFunc");
    set_evaluator = dlsym(RTLD_DEFAULT, "_PyInterpreterState_SetEvalFrameFunc");
    stop_tracing = dlsym(RTLD_DEFAULT, "PyThreadState_EnterTracing");
    resume_tracing = dlsym(RTLD_DEFAULT, "PyThreadState_LeaveTracing");
    /* A debug build asserts that none of this happens. */
    bool is_debug_build = dlsym(RTLD_DEFAULT, "_Py_RefTotal") != NULL;
    dlerror();
    if (is_debug_build || !vectorcall || !usual_evaluator || !get_evaluator || !set_evaluator ||
        !stop_tracing || !resume_tracing || !passes_self_check())
        return false;
    PyObject *type = py.PyType_FromSpecWithBases(&spec, NULL);
    trigger = type ? py.PyType_GenericAlloc(type, 0) : NULL;
    return trigger != NULL;
}

/* An exception from the real code must not meet one of its handlers a second time. */
static bool has_handler_at_or_before(PyObject *code, size_t instruction)
{
    PyObject *table = python_attribute(code, "co_exceptiontable");
    struct text entries = python_bytes(table);
    bool has = !table || (entries.size && ((uint8_t)*entries.data & 0x7f) <= instruction);
    py.Py_DecRef(table);
    return has;
}

/* As long as the real instructions, whose tables of lines and handlers it keeps. */
static PyObject *make_instructions(PyObject *code, size_t size, size_t constant)
{
    const uint8_t words[] = {EXTENDED_ARG,   constant >> 8,
                             LOAD_CONST,     constant & 0xff,
                             UNARY_POSITIVE, 0,
                             RETURN_VALUE,   0};
    size_t skipped = constant > UINT8_MAX ? 0 : 2, used = sizeof words - skipped;
    if (size < used || constant > UINT16_MAX || has_handler_at_or_before(code, used / 2 - 2) ||
        python_take_integer(python_attribute(code, "co_stacksize")) < 1)
        return NULL;
    PyObject *bytes = py.PyBytes_FromStringAndSize(NULL, (ssize_t)size);
    if (bytes) {
        char *room = (char *)python_bytes(bytes).data;
        memset(room, NOP, size);
        memcpy(room, words + skipped, used);
    }
    return bytes;
}

/* co_code is a copy that the object keeps once it has been asked for. */
static bool show_instructions(PyObject *code, PyObject *shown)
{
    PyObject *kept = python_attribute(code, "co_code"), **fields = (PyObject **)code;
    long long size = python_take_integer(python_attribute(code, "__class__.__basicsize__"));
    bool is_shown = false;
    for (long long i = 0; kept && !is_shown && i < size / (long long)sizeof *fields; i++) {
        if (fields[i] == kept) {
            py.Py_IncRef(shown);
            fields[i] = shown;
            py.Py_DecRef(kept);
            is_shown = true;
        }
    }
    py.Py_DecRef(kept);
    return is_shown;
}

/* The trigger cannot be pickled, so it lies just past the end of the constants. */
static bool hide_last_constant(PyObject *code)
{
    PyObject *constants = python_attribute(code, "co_consts");
    if (constants)
        --*(ssize_t *)((char *)constants + py.header_size);
    py.Py_DecRef(constants);
    return constants != NULL;
}

static PyObject *replace(PyObject *code, PyObject *instructions, PyObject *constants)
{
    PyObject *method = python_attribute(code, "replace"), *none = py.PyTuple_New(0);
    PyObject *longer = py.PyObject_CallMethod(constants, "__add__", "((O))", trigger);
    PyObject *changes =
        longer ? py.Py_BuildValue("{sOsO}", "co_code", instructions, "co_consts", longer) : NULL;
    PyObject *copy = method && none && changes ? py.PyObject_Call(method, none, changes) : NULL;
    py.PyErr_Clear();
    py.Py_DecRef(changes);
    py.Py_DecRef(longer);
    py.Py_DecRef(none);
    py.Py_DecRef(method);
    return copy;
}

static PyObject *make_stand_in(PyObject *code)
{
    PyObject *real = python_attribute(code, "co_code");
    PyObject *constants = python_attribute(code, "co_consts");
    PyObject *instructions =
        real && constants
            ? make_instructions(code, python_bytes(real).size, (size_t)py.PyTuple_Size(constants))
            : NULL;
    PyObject *stand_in = instructions ? replace(code, instructions, constants) : NULL;
    if (stand_in && !(show_instructions(stand_in, real) && hide_last_constant(stand_in))) {
        py.Py_DecRef(stand_in);
        stand_in = NULL;
    }
    py.Py_DecRef(instructions);
    py.Py_DecRef(constants);
    py.Py_DecRef(real);
    return stand_in;
}

/* The job may have given the function other code since. */
static void set_active(struct call_site *site, bool active)
{
    if (py.PyFunction_GetCode(site->function) == (active ? site->code : site->stand_in))
        py.PyObject_SetAttrString(site->function, "__code__", active ? site->stand_in : site->code);
    py.PyErr_Clear();
}

bool call_site_hook_stand_in(struct call_site *site)
{
    PyObject *names = trigger || prepare() ? python_attribute(site->code, "co_varnames") : NULL;
    if (names)
        site->keyword_names =
            py.PyTuple_GetSlice(names, site->positional, site->positional + site->keyword_only);
    py.Py_DecRef(names);
    site->stand_in = site->keyword_names ? make_stand_in(site->code) : NULL;
    py.PyErr_Clear();
    if (!site->stand_in)
        return false;
    call_site_file_under(site, site->stand_in);
    site->set_active = set_active;
    set_active(site, true);
    return py.PyFunction_GetCode(site->function) == site->stand_in;
}
