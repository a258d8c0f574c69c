#include "probes/torch/workers.h"

#include "probes/python/hooks.h"
#include "recorder/record.h"
#include "recorder/recorder.h"
#include "recorder/steps.h"

python_vectorcall torch_worker_loop;

static PyObject *on_fetch(PyObject *fetch, PyObject *arguments, PyObject *keywords)
{
    uint64_t span = record_span_begin(SPAN_PHASE, PHASE_LOADER, text_of("fetch"));
    PyObject *batch = py.PyObject_Call(fetch, arguments, keywords);
    record_span_end(span);
    return batch;
}

static void wrap_fetchers(void)
{
    static struct python_method wrapper = {"fetch", on_fetch, PYTHON_VARARGS_AND_KEYWORDS};
    static const char *const classes[] = {"_MapDatasetFetcher", "_IterableDatasetFetcher"};
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        PyObject *fetcher =
            python_attribute(python_loaded_module("torch.utils.data._utils.fetch"), classes[i]);
        if (!python_wrap_method(fetcher, &wrapper))
            recorder_note("Loader workers' batches are not recorded: this PyTorch has no %s.fetch.",
                          classes[i]);
        py.Py_DecRef(fetcher);
    }
}

static int64_t worker_id(PyObject *function, PyObject *const *arguments, size_t count)
{
    PyObject *names = python_attribute(function, "__code__.co_varnames");
    long long position =
        names ? python_take_integer(py.PyObject_CallMethod(names, "index", "s", "worker_id")) : -1;
    py.Py_DecRef(names);
    if (position < 0 || (size_t)position >= python_argument_count(count))
        return -1;
    py.Py_IncRef(arguments[position]);
    return python_take_integer(arguments[position]);
}

PyObject *torch_run_worker(PyObject *function, PyObject *const *arguments, size_t count,
                           PyObject *keywords)
{
    int64_t id = worker_id(function, arguments, count);
    struct process_facts *facts = recorder_edit_facts();
    facts->role = ROLE_LOADER_WORKER;
    facts->worker = id;
    recorder_release_facts();
    steps_stop_counting();
    wrap_fetchers();
    return torch_worker_loop(function, arguments, count, keywords);
}
