#include "probes/mindspore/attach.h"

#include <stdio.h>

#include "probes/mindspore/phases.h"
#include "probes/python/modules.h"
#include "recorder/recorder.h"

static void on_module_ended(PyObject *globals, struct text name)
{
    if (!text_equal(name, text_of("mindspore")))
        return;
    struct text version = python_text(py.PyDict_GetItemString(globals, "__version__"));
    struct process_facts *facts = recorder_edit_facts();
    /* A PyTorch job may import it only to convert a model. */
    if (!*facts->framework)
        snprintf(facts->framework, sizeof facts->framework, "MindSpore %.32s", version.data);
    recorder_release_facts();
    mindspore_phases_start(globals);
}

void mindspore_await(void)
{
    static struct module_listener listener = {.ended = on_module_ended};
    python_listen_to_modules(&listener);
}
