#include "probes/torch/phases.h"

#include <pthread.h>

#include "probes/python/frames.h"
#include "probes/python/hooks.h"
#include "probes/python/imports.h"
#include "probes/torch/optimizers.h"
#include "probes/torch/ranges.h"
#include "probes/torch/weights.h"
#include "probes/torch/workers.h"
#include "recorder/record.h"
#include "recorder/recorder.h"
#include "recorder/steps.h"

/* Calls inside a phase belong to it: submodules, a loader's transforms, recomputation. */
static __thread enum phase current;
/* On a device, backward runs its nodes on other threads. */
static _Atomic int backward_passes;

static python_vectorcall call_module, next_batch, compile_frame;
static PyObject *run_backward(PyObject *engine, PyObject *arguments, PyObject *keywords);
static struct method_hook backward_hook = {run_backward};

bool torch_is_compiling(void)
{
    return current == PHASE_COMPILE;
}

bool torch_is_loading(void)
{
    return python_importing.size && text_starts_with(python_importing, "torch.");
}

static bool is_running_a_node(void)
{
    PyObject *core = backward_passes ? python_loaded_module("torch._C") : NULL;
    return core &&
           python_take_integer(py.PyObject_CallMethod(core, "_current_graph_task_id", NULL)) >= 0;
}

static bool is_inside_a_phase(void)
{
    return current != PHASE_NONE || is_running_a_node() || recorder_is_paused();
}

static uint64_t begin_phase(enum phase phase, struct text name)
{
    current = phase;
    python_frames_anchor();
    return record_call_begin(SPAN_PHASE, phase, ACTIVITY_NONE, name);
}

static void end_phase(uint64_t span, enum phase outer)
{
    python_frames_release();
    record_span_end(span);
    current = outer;
}

/* Activations and losses may be called many times in one step, and hold no weights. */
static uintptr_t model_identity(PyObject *module)
{
    if (steps_outrank_models())
        return 0;
    bool has_parts = python_take_truth(python_attribute(module, "_modules")) ||
                     python_take_truth(python_attribute(module, "_parameters"));
    return has_parts ? (uintptr_t)module : 0;
}

static PyObject *on_module_call(PyObject *function, PyObject *const *arguments, size_t count,
                                PyObject *keywords)
{
    if (is_inside_a_phase() || !python_argument_count(count))
        return call_module(function, arguments, count, keywords);
    torch_look_for_optimizer();
    torch_find_model_weights(arguments[0]);
    uintptr_t model = model_identity(arguments[0]);
    steps_model_begin(model);
    uint64_t span = begin_phase(PHASE_FORWARD, python_type_name(arguments[0]));
    PyObject *result = call_module(function, arguments, count, keywords);
    end_phase(span, PHASE_NONE);
    if (result)
        steps_model_end(model);
    return result;
}

static PyObject *on_next_batch(PyObject *function, PyObject *const *arguments, size_t count,
                               PyObject *keywords)
{
    if (is_inside_a_phase())
        return next_batch(function, arguments, count, keywords);
    torch_look_for_optimizer();
    steps_loader_begin();
    uint64_t span = begin_phase(PHASE_LOADER, text_of("DataLoader"));
    PyObject *batch = next_batch(function, arguments, count, keywords);
    end_phase(span, PHASE_NONE);
    steps_loader_end(batch != NULL);
    return batch;
}

static PyObject *run_backward(PyObject *engine, PyObject *arguments, PyObject *keywords)
{
    enum phase outer = current;
    /* Checkpointing runs backward again, from inside a node. */
    if (outer == PHASE_FORWARD ? recorder_is_paused() : is_inside_a_phase())
        return backward_hook.original(engine, arguments, keywords);
    backward_passes++;
    torch_look_for_optimizer();
    uint64_t span = begin_phase(PHASE_BACKWARD, text_of("autograd"));
    PyObject *result = backward_hook.original(engine, arguments, keywords);
    end_phase(span, outer);
    if (backward_passes > 0)
        backward_passes--;
    if (result && outer == PHASE_NONE) {
        steps_backward_end();
        torch_ranges_backward_end();
    }
    return result;
}

static PyObject *on_compile(PyObject *function, PyObject *const *arguments, size_t count,
                            PyObject *keywords)
{
    enum phase outer = current;
    if (outer == PHASE_COMPILE || recorder_is_paused())
        return compile_frame(function, arguments, count, keywords);
    uint64_t span = begin_phase(PHASE_COMPILE, text_of("torch.compile"));
    PyObject *result = compile_frame(function, arguments, count, keywords);
    end_phase(span, outer);
    return result;
}

/* A worker's transforms may be modules, and are no forward pass. */
static PyObject *on_worker_loop(PyObject *function, PyObject *const *arguments, size_t count,
                                PyObject *keywords)
{
    current = PHASE_LOADER;
    return torch_run_worker(function, arguments, count, keywords);
}

struct hook_site {
    const char *path, *loss;
    python_vectorcall hook, *original;
};

static void install(const struct import_watch *watch, PyObject *module)
{
    const struct hook_site *site = watch->context;
    PyObject *target = python_attribute(module, site->path);
    if (!(site->hook ? python_hook_function(target, site->hook, site->original)
                     : python_hook_builtin_method(target, "run_backward", &backward_hook)))
        recorder_note("%s: this PyTorch has no %s.%s of the known kind.", site->loss, watch->module,
                      site->path);
    py.Py_DecRef(target);
}

static void forget_parent(void)
{
    current = PHASE_NONE;
    backward_passes = 0;
}

void torch_phases_start(void)
{
    static const struct {
        const char *module;
        struct hook_site site;
    } sites[] = {
        {"torch.nn.modules.module",
         {"Module.__call__", "Model calls are not recorded", on_module_call, &call_module}},
        {"torch.utils.data.dataloader",
         {"_BaseDataLoaderIter.__next__", "The loader phase is not recorded", on_next_batch,
          &next_batch}},
        {"torch.utils.data._utils.worker",
         {"_worker_loop", "Loader workers are not recognised", on_worker_loop, &torch_worker_loop}},
        {"torch.autograd.variable",
         {"ImperativeEngine.run_backward", "The backward phase is not recorded"}},
        {"torch.autograd.profiler",
         {"record_function.__enter__", "Optimizers of one class are not told apart",
          torch_on_range_enter, &torch_range_enter}},
        {"torch._dynamo.convert_frame",
         {"_compile", "Compilation is not told from other work", on_compile, &compile_frame}},
    };
    static struct import_watch watches[COUNT_OF(sites)];
    for (size_t i = 0; i < COUNT_OF(sites); i++) {
        watches[i] = (struct import_watch){sites[i].module, install, &sites[i].site};
        python_watch_import(&watches[i]);
    }
    pthread_atfork(NULL, NULL, forget_parent);
}
