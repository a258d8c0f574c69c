#include "probes/torch/rendezvous.h"

#include "probes/python/hooks.h"
#include "probes/python/imports.h"
#include "recorder/recorder.h"

static python_vectorcall init_process_group;

static int64_t number_named(const char *name, PyObject *const *values, PyObject *keywords)
{
    for (ssize_t i = 0; keywords && i < py.PyTuple_Size(keywords); i++) {
        if (text_equal(python_text(py.PyTuple_GetItem(keywords, i)), text_of(name)) &&
            python_is_instance(values[i], "PyLong_Type")) {
            py.Py_IncRef(values[i]);
            return python_take_integer(values[i]);
        }
    }
    return -1;
}

static PyObject *on_init(PyObject *function, PyObject *const *arguments, size_t count,
                         PyObject *keywords)
{
    PyObject *const *values = arguments + python_argument_count(count);
    int64_t rank = number_named("rank", values, keywords);
    int64_t size = number_named("world_size", values, keywords);
    struct process_facts *facts = recorder_edit_facts();
    settings_read_rank(facts);
    if (facts->rank_source != RANK_FROM_PROCESS_GROUP && facts->rank < 0 && rank >= 0 &&
        rank < size && size > 1) {
        facts->rank = rank;
        facts->world_size = size;
        facts->rank_source = RANK_FROM_PROCESS_GROUP;
    }
    bool has_peers = facts->rank >= 0 && facts->world_size > 1;
    recorder_release_facts();
    if (has_peers && !recorder_is_paused())
        recorder_attach();
    return init_process_group(function, arguments, count, keywords);
}

/* Its decorators call it with * and **, which goes through the C entry in every Python. */
static void on_loaded(const struct import_watch *watch, PyObject *module)
{
    (void)watch;
    PyObject *function = python_attribute(module, "init_process_group.__wrapped__");
    for (PyObject *inner; (inner = python_attribute(function, "__wrapped__")); function = inner)
        py.Py_DecRef(function);
    python_hook_function(function, on_init, &init_process_group);
    py.Py_DecRef(function);
}

void torch_rendezvous_start(void)
{
    static struct import_watch watch = {"torch.distributed.distributed_c10d", on_loaded};
    python_watch_import(&watch);
}
