#include "cli/compat/systrace/launch.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/files.h"
#include "cli/completion.h"
#include "cli/help.h"
#include "import/systrace/entries.h"
#include "ring/function_list.h"
#include "ring/settings.h"

#define PYFUNCLIST_PATH "/etc/systrace/config/PyFuncList"

static const char *const dump_folders[] = {"timeline", "mspti", "hbm_trace", "io_trace", "osprobe"};

bool systrace_is_dump_folder(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(dump_folders); i++)
        if (strcmp(name, dump_folders[i]) == 0)
            return true;
    return false;
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static void warn_of_variables(void)
{
    static const char no_log[] = "steptrace keeps no log, and puts its notes in the report";
    static const char unused[] = "sysTrace does not use it either";
    static const char *const ignored[][2] = {
        {"METRIC_PATH", "collectives are recorded in the run directory"},
        {"SYSTRACE_LOG_PATH", no_log},
        {"SYSTRACE_LOG_LEVEL", no_log},
        {"SYSTRACE_LOGGING_DIR", no_log},
        {"SYSTRACE_LOGGING_APPEND", no_log},
        {"SYSTRACE_SYMS_FILE", unused},
        {"SYSTRACE_HOST_TRACING_FUNC", unused},
    };
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        if (variable(ignored[i][0]))
            command_warn("%s is not honoured: %s", ignored[i][0], ignored[i][1]);
    if (strstr(variable("LD_PRELOAD") ?: "", "libsysTrace.so"))
        command_warn(
            "LD_PRELOAD still has libsysTrace.so: remove it, as only one tool can use mspti");
}

/* As phases or by default. To choose them too would show each twice. */
static bool is_timed_anyway(const char *line)
{
    static const char *const lines[] = {
        "GC",
        LOADER_LINE,
        "torch@autograd@backward",
        "torch@autograd@grad",
        "torch_npu@npu@synchronize",
        "torch_npu.npu@Event@synchronize",
        "torch_npu.npu@Event@wait",
        "torch_npu.npu@Stream@synchronize",
        "torch_npu.npu@Stream@wait_event",
        "torch_npu.npu@Stream@wait_stream",
        "megatron.core.pipeline_parallel@schedules@forward_step",
        "megatron.core.pipeline_parallel@schedules@backward_step",
        "mindspore.nn@Cell@__call__",
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        if (strcmp(line, lines[i]) == 0)
            return true;
    return false;
}

/* sysTrace starts the job whatever the list holds, so a bad line only warns. */
static int read_functions(struct buffer *entries, struct error *err)
{
    const char *path = variable(VARIABLE_PYFUNCLIST) ?: PYFUNCLIST_PATH;
    FILE *file = fopen(path, "re");
    if (!file)
        return errno == ENOENT && !variable(VARIABLE_PYFUNCLIST)
                   ? 0
                   : error_from_errno(err, "cannot read the function list %s", path);
    char *line = NULL;
    size_t capacity = 0;
    for (unsigned number = 1; getline(&line, &capacity, file) >= 0; number++) {
        char *entry = line + strspn(line, "\xef\xbb\xbf \t");
        size_t size = strcspn(entry, "#\r\n");
        while (size && (entry[size - 1] == ' ' || entry[size - 1] == '\t'))
            size--;
        entry[size] = '\0';
        if (!size || is_timed_anyway(entry))
            continue;
        if (function_list_takes(text_of(entry)))
            buffer_printf(entries, "%s%s", entries->size ? "," : "", entry);
        else
            command_warn("%s, line %u: '%.80s' is not timed, as it is not of the form "
                         "module@function or module@Class@method",
                         path, number, entry);
    }
    int result = ferror(file) ? error_from_errno(err, "cannot read the function list %s", path) : 0;
    free(line);
    fclose(file);
    return result;
}

/* Scripts change into them before they call a converter. */
static void make_dump_folders(void)
{
    if (!variable(VARIABLE_SYSTRACE_DUMP_PATH))
        return;
    char *root = files_expand_home(variable(VARIABLE_SYSTRACE_DUMP_PATH));
    for (size_t i = 0; i < COUNT_OF(dump_folders); i++) {
        struct error ignored;
        char *path = xasprintf("%s/%s", root, dump_folders[i]);
        files_make_directory(path, &ignored);
        free(path);
    }
    free(root);
}

static const struct command launch_command = {
    "systrace run",
    "[OPTION...] [--] COMMAND...",
    "Trace a job, with sysTrace's variables and PyFuncList",
    "SYSTRACE_DUMP_PATH=dump steptrace systrace run python train.py",
    .takes_command = true,
    .details = "The options are those of 'steptrace run', with --host-sys osrt added unless "
               "STEPTRACE_HOST_SYS is set.",
};

int systrace_launch(char **words)
{
    /* Before any folder is made. */
    if (completion_is_asked() || help_is_option(*words))
        return run_command.main(&launch_command, words);
    struct buffer functions = {0};
    struct error err;
    buffer_add_string(&functions, variable(VARIABLE_PYTHON_FUNCTION) ?: "");
    if (read_functions(&functions, &err) < 0) {
        buffer_free(&functions);
        return command_fail(&err);
    }
    warn_of_variables();
    make_dump_folders();
    size_t count = 0, used = 0;
    while (words[count])
        count++;
    char **all = xcalloc(count + 5, sizeof *all);
    if (functions.size) {
        all[used++] = "--python-function";
        all[used++] = (char *)buffer_string(&functions);
    }
    /* Its library cannot be loaded later, when IO is enabled. */
    if (!variable(VARIABLE_HOST_SYS)) {
        all[used++] = "--host-sys";
        all[used++] = "osrt";
    }
    memcpy(all + used, words, count * sizeof *all);
    int status = run_command.main(&launch_command, all);
    free(all);
    buffer_free(&functions);
    return status;
}
