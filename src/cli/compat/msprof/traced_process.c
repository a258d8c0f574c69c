#include "cli/compat/msprof/traced_process.h"

#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/procfs.h"
#include "cli/reading.h"
#include "ring/settings.h"
#include "trace/block.h"
#include "trace/run.h"

static bool is_same(struct process_id a, struct process_id b)
{
    return a.pid == b.pid && a.started == b.started;
}

bool traced_process_leads(struct process_id id, const struct process *process)
{
    for (size_t i = 0; i < MAX_ANCESTORS; i++)
        if (is_same(id, process->ancestors[i]))
            return true;
    return is_same(id, process->id);
}

/* Gives the run's real path if it holds the process. */
static char *try_run(const char *path, struct process_id id)
{
    char *run = realpath(path, NULL);
    if (!run)
        return NULL;
    struct error ignored;
    reading_catch_up(run);
    struct source *source = run_open(run, (struct attempt_choice){0}, &ignored);
    bool holds = false;
    for (size_t i = 0; source && i < source->process_count; i++)
        holds |= traced_process_leads(id, &source->processes[i]);
    source_close(source);
    if (holds)
        return run;
    free(run);
    return NULL;
}

static char *try_variable(FILE *environment, struct process_id id)
{
    static const char prefix[] = VARIABLE_OUTPUT "=";
    char *entry = NULL, *run = NULL;
    for (size_t capacity = 0; !run && getdelim(&entry, &capacity, '\0', environment) > 0;) {
        if (!text_starts_with(text_of(entry), prefix))
            continue;
        const char *value = entry + strlen(prefix);
        char *path =
            *value == '/' ? xstrdup(value) : xasprintf("/proc/%" PRId64 "/cwd/%s", id.pid, value);
        run = try_run(path, id);
        free(path);
    }
    free(entry);
    return run;
}

/* Frees the pattern. */
static char *try_matches(char *pattern, struct process_id id,
                         char *(*try)(const char *path, struct process_id id))
{
    glob_t matches;
    char *run = NULL;
    if (glob(pattern, 0, NULL, &matches) == 0) {
        for (size_t i = matches.gl_pathc; i-- > 0 && !run;)
            run = try(matches.gl_pathv[i], id);
        globfree(&matches);
    }
    free(pattern);
    return run;
}

/* `steptrace run` has the variable only in its children, but it writes a file of the run. */
static char *try_open_file(const char *link, struct process_id id)
{
    char *file = realpath(link, NULL), *run = NULL;
    if (file && trace_is_file_name(file)) {
        char *path = xasprintf("%.*s..", (int)(basename(file) - file), file);
        run = try_run(path, id);
        free(path);
    }
    free(file);
    return run;
}

char *traced_process_find_run(int64_t pid, struct process_id *id, struct error *err)
{
    struct procfs_status status;
    if (!procfs_status(pid, &status) || status.ended) {
        error_set(err, "--pid: there is no process %" PRId64, pid);
        return NULL;
    }
    *id = (struct process_id){pid, status.started};
    char path[64];
    snprintf(path, sizeof path, "/proc/%" PRId64 "/environ", pid);
    FILE *environment = fopen(path, "re");
    if (!environment) {
        error_from_errno(err, "--pid: cannot look at process %" PRId64, pid);
        return NULL;
    }
    char *run = try_variable(environment, *id);
    fclose(environment);
    if (!run)
        run = try_matches(xasprintf("/proc/%" PRId64 "/fd/*", pid), *id, try_open_file);
    if (!run)
        run = try_matches(xasprintf("/proc/%" PRId64 "/cwd/steptrace-*", pid), *id, try_run);
    if (!run)
        error_set(err,
                  "--pid: steptrace has recorded nothing of process %" PRId64
                  ": start the job with 'steptrace run --level step', or with the LD_PRELOAD that "
                  "'steptrace doctor' prints",
                  pid);
    return run;
}
