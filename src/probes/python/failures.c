#include "probes/python/failures.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "probes/python/hooks.h"
#include "probes/python/imports.h"
#include "recorder/record.h"
#include "recorder/recorder.h"
#include "recorder/stacks.h"

#define TAKES_AN_ARRAY 0x80 /* METH_FASTCALL */
#define MAX_TRACEBACK 2000

static struct builtin_hook excepthook, sys_exit, os_exit;
static python_vectorcall join_threads;

static uint32_t stack_of_traceback(PyObject *exception)
{
    uint32_t stack = NO_STACK;
    PyObject *entry = python_attribute(exception, "__traceback__");
    for (int i = 0; i < MAX_TRACEBACK && python_has_type(entry, "PyTraceBack_Type"); i++) {
        PyObject *function = python_attribute(entry, "tb_frame.f_code.co_name");
        PyObject *file = python_attribute(entry, "tb_frame.f_code.co_filename");
        long long line = python_take_integer(python_attribute(entry, "tb_lineno"));
        stack = stack_push(stack, python_text(function), python_text(file), (uint32_t)MAX(line, 0));
        PyObject *next = python_attribute(entry, "tb_next");
        py.Py_DecRef(file);
        py.Py_DecRef(function);
        py.Py_DecRef(entry);
        entry = next;
    }
    py.Py_DecRef(entry);
    return stack;
}

/* By its first string, since str() would run the job's own code. */
static void describe(PyObject *exception, char *to, size_t capacity)
{
    PyObject *arguments = python_attribute(exception, "args");
    struct text type = python_type_name(exception), message = text_of("");
    ssize_t count = python_has_type(arguments, "PyTuple_Type") ? py.PyTuple_Size(arguments) : 0;
    for (ssize_t i = 0; i < count && !message.size; i++)
        message = python_text(py.PyTuple_GetItem(arguments, i));
    const char *first_line = message.data + strspn(message.data, " \n");
    size_t size = MIN(strcspn(first_line, "\n"), capacity);
    while (size && first_line[size - 1] == ' ')
        size--;
    size_t used = MIN(type.size + strlen(": "), capacity - 1);
    /* A cut must not fall inside a character. */
    for (size = MIN(size, capacity - 1 - used); size && (first_line[size] & 0xc0) == 0x80;)
        size--;
    snprintf(to, capacity, "%.*s%s%.*s", (int)type.size, type.data, size ? ": " : "", (int)size,
             first_line);
    py.Py_DecRef(arguments);
}

/* A rank that fails before it has recorded anything is still the one to name. */
static bool is_one_of_several_ranks(void)
{
    struct process_facts *facts = recorder_edit_facts();
    settings_read_rank(facts);
    bool is_rank = facts->rank >= 0 && facts->world_size > 1;
    recorder_release_facts();
    return is_rank;
}

/* `exception` may be anything. */
static void record_failure(PyObject *exception, int64_t exit_code)
{
    int saved_errno = errno;
    bool raised = exception && python_take_truth(python_attribute(exception, "__traceback__")) &&
                  !text_equal(python_type_name(exception), text_of("SystemExit"));
    if (!recorder_is_paused() && (raised || exit_code >= 0) &&
        (recorder_attachment->ring || (raised && is_one_of_several_ranks() && recorder_attach()))) {
        struct record_failure record = {{sizeof record, RECORD_FAILURE}, exit_code};
        record.head.value = raised ? stack_of_traceback(exception) : stack_current();
        if (raised)
            describe(exception, record.exception, sizeof record.exception);
        record_whole(&record.head, PRIORITY_VITAL);
    }
    errno = saved_errno;
}

static PyObject *argument(const struct builtin_hook *hook, void *array, void *count, size_t index)
{
    return hook->copy.flags & TAKES_AN_ARRAY && index < (size_t)count ? ((PyObject **)array)[index]
                                                                      : NULL;
}

static PyObject *on_excepthook(void *self, void *array, void *count, void *third, void *fourth)
{
    record_failure(argument(&excepthook, array, count, 1), -1);
    return excepthook.original(self, array, count, third, fourth);
}

/* Launchers such as torch.multiprocessing.spawn catch the exception, and exit while handling it. */
static void record_exit(PyObject *status)
{
    PyObject *none = python_none();
    py.Py_DecRef(none);
    int64_t code = status && status != none;
    if (status && python_is_instance(status, "PyLong_Type")) {
        py.Py_IncRef(status);
        code = python_take_integer(status) & UINT8_MAX;
    }
    void (*get_handled)(PyObject **, PyObject **, PyObject **) =
        code ? dlsym(RTLD_DEFAULT, "PyErr_GetExcInfo") : NULL;
    PyObject *type = NULL, *exception = NULL, *traceback = NULL;
    if (get_handled)
        get_handled(&type, &exception, &traceback);
    record_failure(exception, code);
    py.Py_DecRef(traceback);
    py.Py_DecRef(exception);
    py.Py_DecRef(type);
}

static PyObject *on_sys_exit(void *self, void *array, void *count, void *third, void *fourth)
{
    /* On another thread it ends that thread alone. */
    if (syscall(SYS_gettid) == getpid() && sys_exit.copy.flags & TAKES_AN_ARRAY)
        record_exit(argument(&sys_exit, array, count, 0));
    return sys_exit.original(self, array, count, third, fourth);
}

static PyObject *on_os_exit(void *self, void *array, void *count, void *third, void *fourth)
{
    PyObject *status = argument(&os_exit, array, count, 0);
    if (status)
        record_exit(status);
    return os_exit.original(self, array, count, third, fourth);
}

/* For a job with an excepthook of its own. Python calls this next, and may then wait for ever. */
static PyObject *on_join_threads(PyObject *function, PyObject *const *arguments, size_t count,
                                 PyObject *keywords)
{
    PyObject *exception = python_attribute(python_loaded_module("sys"), "last_value");
    record_failure(exception, -1);
    py.Py_DecRef(exception);
    return join_threads(function, arguments, count, keywords);
}

static void on_threading(const struct import_watch *watch, PyObject *module)
{
    (void)watch;
    PyObject *function = python_attribute(module, "_shutdown");
    python_hook_function(function, on_join_threads, &join_threads);
    py.Py_DecRef(function);
}

static void hook(const char *module, const char *name, struct builtin_hook *site,
                 python_builtin replacement)
{
    PyObject *builtin = python_attribute(python_loaded_module(module), name);
    site->hook = replacement;
    if (builtin)
        python_hook_builtin(builtin, site);
    py.Py_DecRef(builtin);
}

void python_failures_start(void)
{
    hook("sys", "__excepthook__", &excepthook, on_excepthook);
    hook("sys", "exit", &sys_exit, on_sys_exit);
    hook("posix", "_exit", &os_exit, on_os_exit);
}

void python_failures_watch_shutdown(void)
{
    static struct import_watch threading = {"threading", on_threading};
    python_watch_import(&threading);
}
