#include "probes/python/definitions.h"
#include "probes/python/functions.h"
#include "probes/python/modules.h"
#include "probes/python/timed.h"
#include "recorder/recorder.h"
#include "ring/function_list.h"

#define MAX_NAME 256

static struct function_list list;
static struct choice {
    char *state; /* in `list`, just before the name */
    size_t module_size;
    /* A script may be imported too, and then has each function twice. */
    struct timed_name in_module, in_script;
} choices[MAX_CHOSEN_FUNCTIONS];

/* A module's globals, and the names that an entry may call it by. */
struct scope {
    PyObject *globals;
    bool is_script;
    char name[MAX_NAME]; /* of a script, the one that it would be imported by */
};

static void name_script(struct scope *scope)
{
    PyObject *name = python_attribute(py.PyDict_GetItemString(scope->globals, "__spec__"), "name");
    STRING_COPY(scope->name, python_text(name).data);
    py.Py_DecRef(name);
    if (*scope->name)
        return;
    const char *path = python_text(py.PyDict_GetItemString(scope->globals, "__file__")).data;
    const char *file = basename(path);
    text_copy(scope->name, sizeof scope->name, (struct text){file, strcspn(file, ".")});
}

static void describe(struct scope *scope, PyObject *globals)
{
    struct text name = python_text(py.PyDict_GetItemString(globals, "__name__"));
    scope->globals = globals;
    /* The second is the script as multiprocessing runs it again in a child. */
    scope->is_script =
        text_equal(name, text_of("__main__")) || text_equal(name, text_of("__mp_main__"));
    if (scope->is_script)
        name_script(scope);
    else
        text_copy(scope->name, sizeof scope->name, name);
}

/* The dotted path that is left after this module's name. False if the entry starts otherwise. */
static bool path_after(const struct choice *choice, const char *module, char path[MAX_NAME])
{
    struct text name = choice->in_module.name;
    size_t size = strlen(module);
    if (size >= name.size || *name.data != *module)
        return false;
    text_copy(path, MAX_NAME, name);
    path[choice->module_size] = '.';
    if (path[size] != '.' || memcmp(path, module, size) != 0)
        return false;
    memmove(path, path + size + 1, name.size - size);
    return true;
}

static bool path_in(const struct choice *choice, const struct scope *scope, char path[MAX_NAME])
{
    return (scope->is_script && path_after(choice, "__main__", path)) ||
           path_after(choice, scope->name, path);
}

/* At once, as the job may be killed, and by every process, as only some may have the module. */
static void publish(void)
{
    memcpy(recorder_edit_facts()->functions, list.lines, sizeof list.lines);
    recorder_release_facts();
    recorder_attach();
}

static void match(struct choice *choice, const struct scope *scope, const char *path)
{
    enum function_state state =
        python_time_function(scope->is_script ? &choice->in_script : &choice->in_module,
                             python_look_up(scope->globals, path));
    if (state != FUNCTION_NOT_FOUND && *choice->state != FUNCTION_TIMED) {
        *choice->state = (char)state;
        publish();
    }
}

static bool on_definition(PyObject *globals, struct text bound)
{
    struct scope scope;
    describe(&scope, globals);
    bool awaits_more = false;
    for (size_t i = 0; i < list.count; i++) {
        char path[MAX_NAME], first[MAX_NAME];
        if (!path_in(&choices[i], &scope, path))
            continue;
        text_copy(first, sizeof first, (struct text){path, strcspn(path, ".")});
        if (text_equal(bound, text_of(first)))
            match(&choices[i], &scope, path);
        else if (!awaits_more && !py.PyDict_GetItemString(globals, first))
            awaits_more = python_module_may_bind(first);
    }
    return awaits_more;
}

/* A module may call its own functions, or hand them to others, before it ends. */
static void on_module_begins(PyObject *globals, struct text name)
{
    struct scope scope;
    describe(&scope, globals);
    char path[MAX_NAME];
    for (size_t i = 0; i < list.count; i++)
        if (path_in(&choices[i], &scope, path) &&
            (scope.is_script || name.size >= choices[i].module_size))
            python_watch_definitions(globals, on_definition);
}

/* A package such as transformers fetches a name from a submodule only when it is asked for. */
static bool is_behind_lazy_package(const struct choice *choice, const struct scope *scope,
                                   char path[MAX_NAME])
{
    char package[MAX_NAME];
    size_t size = choice->module_size;
    text_copy(package, sizeof package, (struct text){choice->in_module.name.data, size});
    if (*choice->state != FUNCTION_NOT_FOUND || strncmp(scope->name, package, size) != 0 ||
        scope->name[size] != '.')
        return false;
    PyObject *module = py.PyDict_GetItemString(py.PyImport_GetModuleDict(), package);
    return module && !python_has_type(module, "PyModule_Type") && path_after(choice, package, path);
}

static void on_module_ended(PyObject *globals, struct text name)
{
    (void)name;
    struct scope scope;
    describe(&scope, globals);
    if (!scope.is_script)
        python_unwatch_definitions(globals);
    char path[MAX_NAME];
    for (size_t i = 0; i < list.count; i++)
        if (path_in(&choices[i], &scope, path) || is_behind_lazy_package(&choices[i], &scope, path))
            match(&choices[i], &scope, path);
}

static void match_loaded_modules(void)
{
    PyObject *modules = py.PyDict_Values(py.PyImport_GetModuleDict());
    for (ssize_t i = 0; modules && i < py.PyList_Size(modules); i++)
        if (python_is_instance(py.PyList_GetItem(modules, i), "PyModule_Type"))
            on_module_ended(py.PyModule_GetDict(py.PyList_GetItem(modules, i)), text_of(""));
    py.PyErr_Clear();
    py.Py_DecRef(modules);
}

static void read_choices(void)
{
    struct error err;
    if (function_list_read(&list, &err) < 0)
        recorder_note("Not all chosen Python functions are timed: %s.", err.message);
    char *line = list.lines;
    for (size_t i = 0; i < list.count; i++) {
        struct timed_name timed = {{line + 1, strcspn(line + 1, "\n")}};
        choices[i] = (struct choice){line, strcspn(line + 1, ":"), timed, timed};
        line += timed.name.size + 2;
    }
}

void python_chosen_functions_start(void)
{
    static struct module_listener listener = {on_module_begins, on_module_ended};
    if (!function_list_is_given())
        return;
    if (py.header_size != 2 * sizeof(void *) || !python_listen_to_modules(&listener)) {
        recorder_note("The chosen Python functions are not timed: this build of Python 3.%d is "
                      "not of a known kind.",
                      py.minor_version);
        recorder_attach();
        return;
    }
    read_choices();
    publish();
    python_listen_to_extensions();
    match_loaded_modules();
    /* Which script will run is not known yet. Its first binding tells. */
    PyObject *script = py.PyImport_AddModule("__main__");
    if (script)
        python_watch_definitions(py.PyModule_GetDict(script), on_definition);
    py.PyErr_Clear();
}
