#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "cli/compat/msprof/dynamic.h"
#include "cli/compat/msprof/launch.h"
#include "cli/compat/msprof/processing.h"
#include "cli/run.h"
#include "ring/settings.h"
#include "trace/run.h"

static int process_earlier_data(const struct msprof_flags *flags)
{
    struct path_list found = {0}, all = {0};
    char path[PATH_MAX];
    struct error err;
    if (settings_absolute_path(flags_value(flags, "output"), path, &err) < 0 ||
        collection_find_directories(&found, path, &err) < 0)
        return command_fail(&err);
    if (flags_number(flags, "model-id", NO_MODEL) != NO_MODEL)
        flags_warn(flags, "model-id", "graphs are not told apart, so --iteration-id is a step");
    if (flags->mode == MODE_ANALYZE && flags_is(flags, "type", "db"))
        flags_warn(flags, "type", "the analyses are written as JSON");
    signal(SIGXFSZ, SIG_IGN);
    bool is_done = true;
    for (size_t i = 0; i < found.count; i++) {
        /* A launch whose msprof was killed has yet to be split. */
        if (flags->mode == MODE_QUERY)
            path_list_add(&all, xstrdup(found.paths[i]));
        else if (processing_split(&all, found.paths[i], &err) < 0)
            is_done = !command_fail(&err);
    }
    is_done &= processing_run(flags, &all);
    if (is_done)
        msprof_inform("Profiling finished.");
    path_list_free(&found);
    path_list_free(&all);
    return is_done ? EXIT_DONE : EXIT_FAILED;
}

static bool export_launch(const struct msprof_flags *flags, const char *directory)
{
    struct path_list all = {0};
    struct error err;
    bool is_done = processing_split(&all, directory, &err) == 0 ? processing_run(flags, &all)
                                                                : !command_fail(&err);
    if (is_done) {
        msprof_inform("Profiling finished.");
        processing_tell_saved(&all);
    } else {
        command_warn("the raw data is kept: 'steptrace msprof --export=on --output=%s' tries again",
                     flags_value(flags, "output") ?: directory);
    }
    path_list_free(&all);
    return is_done;
}

/* Under --dynamic the run outlives its windows, so it has a directory of its own. */
static _Noreturn void collect(const struct msprof_flags *flags, const char *output,
                              char **application)
{
    bool is_dynamic = flags_is(flags, "dynamic", "on");
    int64_t now_ns = clock_ns(CLOCK_REALTIME);
    struct label name = prof_directory_name(1, now_ns, getpid());
    char *directory = is_dynamic ? xasprintf("%s/steptrace-%s-%d", output,
                                             utc_label(now_ns / NS_PER_SECOND).text, getpid())
                                 : xasprintf("%s/%s", output, name.text);
    char *run = xasprintf("%s%s", directory, is_dynamic ? "" : "/" RAW_RUN_FOLDER);
    struct path_list words = {0};
    launch_make_words(flags, run, application, &words);
    struct collection collection = is_dynamic ? (struct collection){0} : launch_describe(flags);
    STRING_COPY(collection.origin, name.text);
    struct prompt prompt;
    struct error err;
    msprof_inform("Start profiling....");
    if ((is_dynamic ? dynamic_start(&prompt, flags, output, run, &err)
                    : collection_write(directory, &collection, &err)) < 0)
        exit(command_fail(&err));

    struct job job;
    bool has_run = run_to_the_end(flags->command, words.paths, &job);
    bool is_done = !is_dynamic || dynamic_finish(&prompt);
    if (!has_run && !is_dynamic && !run_is_at(run))
        files_remove_tree(directory);
    if (!has_run)
        exit(EXIT_FAILED);
    sigprocmask(SIG_SETMASK, &job.outer_mask, NULL);
    launch_warn_of_absent_devices(flags, run);
    if (is_dynamic)
        msprof_inform("Profiling finished.");
    else
        is_done = export_launch(flags, directory);
    if (!is_done && !job.status)
        exit(EXIT_FAILED);
    job_exit_alike(&job);
}

static int msprof(const struct command *command, char **words)
{
    struct msprof_flags flags;
    flags_parse(&flags, command, words);
    if (!(flags.mode & (MODE_APPLICATION | MODE_SYSTEM | MODE_ATTACH)))
        return process_earlier_data(&flags);
    struct path_list application = {0};
    launch_read_application(&flags, &application);
    char output[PATH_MAX];
    struct error err;
    int status;
    if (launch_find_output(&flags, application.paths, output, &err) < 0)
        status = command_fail(&err);
    else if (flags.mode == MODE_ATTACH)
        status = dynamic_attach(&flags, output);
    else
        collect(&flags, output, application.paths);
    path_list_free(&application);
    return status;
}

const struct command msprof_command = {
    "msprof",
    "[--FLAG=VALUE...] [APPLICATION...]",
    "Collect, export and query as msprof does",
    "steptrace msprof --output=out python train.py\n"
    "steptrace msprof --export=on --output=out --summary-format=json",
    msprof,
    .takes_command = true,
    .details = "Each flag is marked as honoured (yes, partly or no), or as needing a device or "
               "CANN. One that has no effect gets a warning.",
};
