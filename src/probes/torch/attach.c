/* Notices PyTorch as it loads, and starts the parts of its probe. */
#include <stdlib.h>

#include "probes/cuda/allocator.h"
#include "probes/gloo/gloo.h"
#include "probes/hccl/hccl.h"
#include "probes/python/entry.h"
#include "probes/python/failures.h"
#include "probes/python/imports.h"
#include "probes/python/lifetime.h"
#include "probes/torch/memory.h"
#include "probes/torch/operators.h"
#include "probes/torch/phases.h"
#include "probes/torch/ranges.h"
#include "probes/torch/rendezvous.h"
#include "recorder/environment.h"
#include "recorder/recorder.h"
#include "recorder/symbols.h"

#define INIT_LOGGING "_ZN3c1011initLoggingEv"
#define BACKEND_CONSTRUCTOR "_ZN4c10d7BackendC2Eii"
#define OLDEST_TESTED_MINOR 1
#define NEWEST_TESTED_MINOR 16

static bool is_tested(const char *version)
{
    if (!text_starts_with(text_of(version), "2."))
        return false;
    long minor = strtol(version + 2, NULL, 10);
    return minor >= OLDEST_TESTED_MINOR && minor <= NEWEST_TESTED_MINOR;
}

static void on_torch_usable(const struct import_watch *watch, PyObject *module)
{
    (void)watch;
    (void)module;
    char version[32];
    PyObject *string = python_attribute(python_loaded_module("torch.version"), "__version__");
    text_copy(version, sizeof version, python_text(string));
    py.Py_DecRef(string);

    PyObject *cuda = python_attribute(python_loaded_module("torch.version"), "cuda");
    struct text cuda_version = python_text(cuda);
    struct process_facts *facts = recorder_edit_facts();
    environment_add(facts, "CUDA", cuda_version);
    STRING_COPY(facts->framework, "PyTorch ");
    text_copy(facts->framework + strlen("PyTorch "), sizeof version, text_of(version));
    recorder_release_facts();
    py.Py_DecRef(cuda);

    if (!is_tested(version))
        recorder_note("PyTorch %s is not a version that steptrace was tested with (2.%d to 2.%d); "
                      "only what passed its self-checks is recorded.",
                      *version ? version : "of unknown version", OLDEST_TESTED_MINOR,
                      NEWEST_TESTED_MINOR);
    gloo_probe_start(); /* first, or its self-check would count as the job's work */
    torch_operators_start(is_tested(version));
    python_lifetime_watch();
    cuda_allocator_check_settings();
    torch_memory_start();
}

static void attach(void)
{
    static struct import_watch usable = {"torch", on_torch_usable};
    torch_ranges_start();
    if (python_start() && python_watch_import(&usable)) {
        torch_phases_start();
        torch_rendezvous_start();
        hccl_watch_torch_npu();
        python_failures_watch_shutdown();
    } else {
        recorder_note(
            "PyTorch's phases and operators are not recorded: they need CPython 3.8 or later.");
        torch_memory_start();
    }
}

/* Runs during `import torch`, with the GIL held and the libraries loaded. */
EXPORTED void on_init_logging(void) __asm__(INIT_LOGGING);
void on_init_logging(void)
{
    static void *_Atomic real;
    static _Atomic bool attached;
    void (*init_logging)(void) = symbol_cached(&real, INIT_LOGGING);
    if (init_logging)
        init_logging();
    if (!atomic_exchange(&attached, true))
        attach();
}

/* The first backend that a process makes is that of its default group. */
EXPORTED void on_new_backend(void *backend, int rank, int size) __asm__(BACKEND_CONSTRUCTOR);
void on_new_backend(void *backend, int rank, int size)
{
    static void *_Atomic real;
    void (*construct)(void *, int, int) = symbol_cached(&real, BACKEND_CONSTRUCTOR);
    if (construct)
        construct(backend, rank, size);
    /* A group of one says nothing about a process's place among others. */
    if (size <= 1)
        return;
    struct process_facts *facts = recorder_edit_facts();
    settings_read_rank(facts);
    bool is_subgroup = facts->rank_source == RANK_FROM_PROCESS_GROUP || size < facts->world_size;
    if (!is_subgroup) {
        facts->rank = rank;
        facts->world_size = size;
        facts->rank_source = RANK_FROM_PROCESS_GROUP;
    }
    recorder_release_facts();
    recorder_attach();
}
