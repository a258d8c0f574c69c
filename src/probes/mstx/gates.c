#include "probes/mstx/gates.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "probes/mstx/interface.h"
#include "probes/python/modules.h"
#include "recorder/environment.h"
#include "recorder/recorder.h"
#include "recorder/symbols.h"

#define PRELOAD "LD_PRELOAD"
#define GATE_NAME "libascend_kernel_hook.so"
#define OUR_GATE_NAME "libsteptrace-as-" GATE_NAME

static _Atomic bool is_open, has_mindspore;

/* Ours is the last entry when we add it, but the job may have added others since. */
static void remove_our_gate(void)
{
    const char *list = getenv(PRELOAD), *name = list ? strstr(list, OUR_GATE_NAME) : NULL;
    if (!name)
        return;
    const char *colon = memrchr(list, ':', (size_t)(name - list));
    const char *rest = name + strlen(OUR_GATE_NAME);
    char *shorter;
    if (asprintf(&shorter, "%.*s%s", colon ? (int)(colon - list) : 0, list,
                 rest + (!colon && *rest == ':')) < 0)
        return;
    environment_set(PRELOAD, shorter);
    free(shorter);
}

/* A parent that imported torch_npu and never allocated has passed the name on. */
__attribute__((constructor)) static void forget_parents_gate(void)
{
    int saved_errno = errno;
    remove_our_gate();
    errno = saved_errno;
}

/* Replacing a value frees nothing, so threads that read the variable meanwhile are safe. */
void mstx_gate_was_passed(void)
{
    if (LIKELY(!is_open) || !atomic_exchange(&is_open, false))
        return;
    int saved_errno = errno;
    remove_our_gate();
    errno = saved_errno;
}

static void open_gate(void)
{
    const char *list = getenv(PRELOAD);
    char path[PATH_MAX], *longer;
    if (list && strstr(list, GATE_NAME))
        return;
    if (!environment_find_beside(OUR_GATE_NAME, path) || strpbrk(path, ": "))
        return recorder_note("Tensors on the NPU are not recorded: " OUR_GATE_NAME
                             " must be beside "
                             "libsteptrace.so, in a path without spaces.");
    if (asprintf(&longer, "%s%s%s", list ? list : "", list && *list ? ":" : "", path) < 0)
        return;
    environment_set(PRELOAD, longer);
    free(longer);
    is_open = true;
}

static bool we_are_injected(void)
{
    const char *other = getenv("MSTX_INJECTION_PATH");
    Dl_info winner, ours;
    if (!other && dladdr(dlsym(RTLD_DEFAULT, MSTX_ENTRY), &winner) && dladdr(&is_open, &ours) &&
        winner.dli_fbase != ours.dli_fbase)
        other = winner.dli_fname;
    if (!other || strcmp(basename(other), "libsteptrace.so") == 0)
        return true;
    recorder_note("mstx marks and tensors on the NPU are not recorded: mstx serves one tool, and "
                  "that is '%.200s'.",
                  other);
    return false;
}

static void note_lost_marks(const char *framework)
{
    const char *list = getenv(PRELOAD);
    if (!list || !strstr(list, "libmspti.so"))
        recorder_note("%s discards its mstx marks and ranges, 'step start' too, as LD_PRELOAD "
                      "lacks libmspti.so. 'steptrace doctor' says why, or prints the line.",
                      framework);
}

static void on_torch_npu(PyObject *globals)
{
    if (!we_are_injected())
        return;
    note_lost_marks("torch_npu");
    const char *list = getenv(PRELOAD);
    if (list && strstr(list, GATE_NAME) && !is_open)
        recorder_note("torch_npu 26.1 and later discard mstx marks and ranges, as the job's own "
                      "LD_PRELOAD has " GATE_NAME ". steptrace does not need it.");
    if (has_mindspore && !recorder_settings()->mindspore_pool)
        return recorder_note("torch_npu's tensors are not recorded: the switch for that would also "
                             "change MindSpore's allocator. --mindspore-pool allows it.");
    /* Ending no range does nothing but make the marks look at the variable. */
    PyObject *marks = python_attribute(py.PyDict_GetItemString(globals, "npu"), "mstx");
    if (marks)
        py.Py_DecRef(py.PyObject_CallMethod(marks, "range_end", "i", 0));
    py.PyErr_Clear();
    py.Py_DecRef(marks);
    open_gate();
}

static void on_module_begins(PyObject *globals, struct text name)
{
    (void)globals;
    if (!text_equal(name, text_of("mindspore")) || atomic_exchange(&has_mindspore, true))
        return;
    if (!recorder_settings()->mindspore_pool)
        mstx_gate_was_passed();
    if (!getenv("ASCEND_HOME_PATH") || !we_are_injected())
        return;
    note_lost_marks("MindSpore");
    if (recorder_settings()->mindspore_pool)
        open_gate();
}

static void on_module_ended(PyObject *globals, struct text name)
{
    static bool seen;
    if (seen || !text_equal(name, text_of("torch_npu")))
        return;
    seen = true;
    int saved_errno = errno;
    on_torch_npu(globals);
    errno = saved_errno;
}

void mstx_gates_await_frameworks(void)
{
    static struct module_listener listener = {on_module_begins, on_module_ended};
    python_listen_to_modules(&listener);
}
