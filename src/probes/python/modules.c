#include "probes/python/modules.h"

#include <dlfcn.h>

#include "base/macros.h"
#include "probes/python/hooks.h"

enum { METHOD_ONE_ARGUMENT = 8, METHOD_FAST = 0x80 };

static struct module_listener *listeners;
static PyObject *code_type, *dict_type;
static struct builtin_hook exec_hook, dynamic_hook, built_in_hook;

static void announce(PyObject *globals, bool has_ended)
{
    PyObject *string = py.PyDict_GetItemString(globals, "__name__");
    py.Py_IncRef(string);
    struct text name = python_text(string);
    for (struct module_listener *each = listeners; name.size && each; each = each->next) {
        void (*tell)(PyObject *, struct text) = has_ended ? each->ended : each->begins;
        if (tell)
            tell(globals, name);
    }
    py.Py_DecRef(string);
}

/* Every loader, and runpy, ends in the built-in exec(code, globals). */
static PyObject *on_exec(void *self, void *array, void *count, void *keywords, void *unused)
{
    PyObject *const *arguments = array;
    bool runs_module = (ssize_t)count >= 2 && *python_type_field(arguments[0]) == code_type &&
                       py.PyType_IsSubtype(*python_type_field(arguments[1]), dict_type);
    /* Code with a dict of locals of its own binds nothing in the module. */
    if (runs_module && (ssize_t)count > 2 && arguments[2] != arguments[1])
        runs_module = !py.PyType_IsSubtype(*python_type_field(arguments[2]), dict_type);
    if (runs_module)
        announce(arguments[1], false);
    PyObject *result = exec_hook.original(self, array, count, keywords, unused);
    if (runs_module && result)
        announce(arguments[1], true);
    return result;
}

static PyObject *run_extension(struct builtin_hook *hook, void *self, PyObject *module)
{
    PyObject *result = hook->original(self, module, NULL, NULL, NULL);
    if (result && python_is_instance(module, "PyModule_Type"))
        announce(py.PyModule_GetDict(module), true);
    return result;
}

static PyObject *on_dynamic(void *self, void *module)
{
    return run_extension(&dynamic_hook, self, module);
}

static PyObject *on_built_in(void *self, void *module)
{
    return run_extension(&built_in_hook, self, module);
}

static bool hook(const char *module, const char *name, int convention, void *function,
                 struct builtin_hook *state)
{
    int (*flags_of)(PyObject *) = dlsym(RTLD_DEFAULT, "PyCFunction_GetFlags");
    PyObject *builtin = python_attribute(python_loaded_module(module), name);
    state->hook = function;
    bool is_hooked = flags_of && python_has_type(builtin, "PyCFunction_Type") &&
                     flags_of(builtin) & convention && python_hook_builtin(builtin, state);
    py.Py_DecRef(builtin);
    return is_hooked;
}

bool python_listen_to_modules(struct module_listener *listener)
{
    if (!listeners) {
        code_type = dlsym(RTLD_DEFAULT, "PyCode_Type");
        dict_type = dlsym(RTLD_DEFAULT, "PyDict_Type");
        if (!code_type || !dict_type || !hook("builtins", "exec", METHOD_FAST, on_exec, &exec_hook))
            return false;
    }
    listener->next = listeners;
    listeners = listener;
    return true;
}

void python_listen_to_extensions(void)
{
    hook("_imp", "exec_dynamic", METHOD_ONE_ARGUMENT, on_dynamic, &dynamic_hook);
    hook("_imp", "exec_builtin", METHOD_ONE_ARGUMENT, on_built_in, &built_in_hook);
}
