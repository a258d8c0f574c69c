#include "export/msprof/profile.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/escape.h"
#include "base/files.h"
#include "base/listing.h"
#include "base/output.h"
#include "export/local_stamp.h"
#include "export/msprof/database.h"
#include "export/msprof/timeline.h"

#define PID_DIGITS 100000000
#define LETTERS 18

static const char readme[] =
    "Written by steptrace " STEPTRACE_VERSION " in the layout of msprof. Times are microseconds.\n"
    "N/A stands for what was not recorded. <T> is the time of the export.\n"
    "Where there is no accelerator, the CPU is device 0, its threads are the streams, and the\n"
    "outermost operators are the tasks.\n\n"
    "msprof_<T>.json           the timeline, for ui.perfetto.dev or chrome://tracing\n"
    "msprof_<T>.db             the same events, for SQLite\n"
    "op_summary                each operator and collective, by its start\n"
    "task_time                 each task, with copies and control tasks\n"
    "op_statistic              operators, summed by type\n"
    "api_statistic             the host's calls, summed by name; a call includes those inside it\n"
    "communication_statistic   collectives, summed by type\n"
    "step_trace                each step, with its all-reduces\n"
    "msprof_tx                 marks and ranges\n"
    "os_runtime_statistic      libc calls that blocked\n"
    "host_*_usage              the peak and recommended use of CPUs, memory, disk and network\n"
    "counters                  every counter of the process, the machine and the devices\n";

struct label prof_directory_name(int count, int64_t begin_ns, int64_t pid)
{
    static int64_t made;
    int64_t seed[] = {clock_ns(CLOCK_REALTIME), getpid(), made++};
    uint64_t random = text_hash((struct text){(char *)seed, sizeof seed});
    char letters[9] = "";
    for (size_t i = 0; i + 1 < sizeof letters; i++, random /= LETTERS)
        letters[i] = (char)('A' + random % LETTERS);
    struct label name;
    snprintf(name.text, sizeof name.text, PROF_PREFIX "%06u_%.14s%03u_%08u%s",
             (unsigned)count % 1000000, local_stamp(begin_ns / NS_PER_SECOND).text,
             (unsigned)((uint64_t)begin_ns / NS_PER_MS % 1000),
             (unsigned)((uint64_t)MAX(pid, 0) % PID_DIGITS), letters);
    return name;
}

static int make_folder(const char *parent, const char *name, struct error *err)
{
    char *path = xasprintf("%s/%s", parent, name);
    int result = files_make_directory(path, err);
    free(path);
    return result;
}

/* Frees `path` and `content`. */
static int write_file(char *path, struct buffer *content, struct error *err)
{
    struct output output;
    int result = output_open(&output, path, err);
    output.pending = *content;
    if (result == 0)
        result = output_commit(&output, err);
    output_close(&output);
    free(path);
    return result;
}

static int write_info(char *path, const struct msprof_survey *survey, struct error *err)
{
    struct buffer content = {0};
    struct json json = {&content};
    json_begin_object(&json, NULL);
    json_integer(&json, "rank_id", survey->rank ? survey->rank->rank : -1);
    json_string(&json, "hostUid", survey_host_uid(survey).text);
    json_string(&json, "hostname", survey_host(survey));
    json_optional(&json, "pid", survey->process ? survey->process->id.pid : -1);
    json_string(&json, "writer", "steptrace " STEPTRACE_VERSION);
    json_end_object(&json);
    buffer_add_string(&content, "\n");
    return write_file(path, &content, err);
}

static int make_frame(const char *path, const struct msprof_survey *survey,
                      const struct msprof_options *options, struct error *err)
{
    /* msprof-analyze refuses a directory without the last. */
    if (make_folder(path, "host/data", err) < 0 ||
        make_folder(path, "mindstudio_profiler_log", err) < 0 ||
        make_folder(path, PROF_ANALYSES, err) < 0 ||
        write_info(xasprintf("%s/host/info.json", path), survey, err) < 0)
        return -1;
    for (size_t i = 0; i < survey->device_count; i++) {
        uint32_t index = survey->devices[i].index;
        char name[32];
        snprintf(name, sizeof name, "device_%u/data", index);
        if (msprof_device_is_chosen(options, survey->devices[i]) &&
            (make_folder(path, name, err) < 0 ||
             write_info(xasprintf("%s/device_%u/info.json.%u", path, index, index), survey, err) <
                 0))
            return -1;
    }
    return 0;
}

static bool exists(char *path)
{
    bool found = access(path, F_OK) == 0;
    free(path);
    return found;
}

static void choose_stamp(const char *path, char stamp[16])
{
    int64_t seconds = clock_ns(CLOCK_REALTIME) / NS_PER_SECOND;
    do
        text_copy(stamp, 16, text_of(local_stamp(seconds++).text));
    while (exists(xasprintf("%s/" PROF_OUTPUT "/msprof_%s.json", path, stamp)) ||
           exists(xasprintf("%s/msprof_%s.db", path, stamp)));
}

static void note_empty_tables(const struct msprof_writing *writing)
{
    const struct msprof_survey *survey = writing->survey;
    if (!survey->rank || survey->has_tasks || writing->options->omissions & WITHOUT_TASKS)
        return;
    if (survey_is_of_cpu(survey) && survey->has_detail)
        return;
    size_t ranks = 0;
    for (size_t i = 0; i < survey->source->process_count; i++)
        ranks += survey->source->processes[i].role == ROLE_RANK;
    bool is_of_cpu = survey_is_of_cpu(survey);
    notes_add(&survey->source->notes,
              "%s no %s, so its op_summary, task_time and op_statistic list none.%s",
              ranks > 1 ? "At least one rank recorded" : "The job recorded",
              is_of_cpu ? "operators" : "kernels", is_of_cpu ? "" : " That needs level kernel.");
}

static int gather_files(struct msprof_writing *writing, struct error *err)
{
    if ((writing->database = prof_database_open(writing))) {
        writing->timeline = prof_timeline_open(writing);
        msprof_write_tasks(writing);
        msprof_write_calls(writing);
        msprof_write_steps(writing);
        msprof_write_counters(writing);
        prof_timeline_close(writing->timeline);
        prof_database_close(writing->database);
    }
    if (writing_has_failed(writing))
        return error_set(err, "%s", writing->failure.message);
    note_empty_tables(writing);
    if (writing->options->database_only)
        return 0;
    struct buffer content = {0};
    buffer_add_string(&content, readme);
    return write_file(xasprintf("%s/README.txt", writing->directory), &content, err);
}

static int move_files(const char *from, const char *to, struct error *err)
{
    struct path_list files = {0};
    int result = listing_read(&files, from, err);
    for (size_t i = 0; i < files.count && result == 0; i++) {
        char *new_path = xasprintf("%s%s", to, strrchr(files.paths[i], '/'));
        if (rename(files.paths[i], new_path) < 0)
            result = error_from_errno(err, "cannot write %s", new_path);
        free(new_path);
    }
    path_list_free(&files);
    return result;
}

/* A database at the top would make msprof-analyze pass over the text, so it is there only alone. */
static int publish(const struct msprof_writing *writing, const char *path, struct error *err)
{
    if (writing->options->database_only)
        return move_files(writing->directory, path, err);
    char *output = xasprintf("%s/" PROF_OUTPUT, path);
    int result =
        rename(writing->directory, output) == 0 ? 0 : move_files(writing->directory, output, err);
    free(output);
    return result;
}

static int write_log(const struct msprof_writing *writing, const char *path, struct error *err)
{
    const struct notes *notes = &writing->survey->source->notes;
    struct buffer content = {0};
    buffer_add_string(&content, "[INFO] Exported by steptrace " STEPTRACE_VERSION ".\n");
    for (size_t i = 0; i < notes_count(notes); i++) {
        buffer_add_string(&content, "[WARNING] ");
        escape_for_terminal(&content, notes_line(notes, i));
        buffer_add_string(&content, "\n");
    }
    return write_file(xasprintf("%s/mindstudio_profiler_log/export_%s.log", path, writing->stamp),
                      &content, err);
}

static int is_abandoned(const struct dirent *entry)
{
    char *end;
    long pid = *entry->d_name == '.' ? strtol(entry->d_name + 1, &end, 10) : 0;
    return pid > 0 && pid <= INT32_MAX && strcmp(end, ".part") == 0 &&
           (pid == getpid() || (kill((pid_t)pid, 0) < 0 && errno == ESRCH));
}

/* They may be large. */
static void remove_interrupted_exports(const char *path)
{
    struct dirent **entries = NULL;
    for (int i = scandir(path, &entries, is_abandoned, NULL); i-- > 0;) {
        char *stale = xasprintf("%s/%s", path, entries[i]->d_name);
        files_remove_tree(stale);
        free(stale);
        free(entries[i]);
    }
    free(entries);
}

int prof_directory_write(const char *path, const struct msprof_survey *survey,
                         const struct msprof_options *options, struct error *err)
{
    struct msprof_writing writing = {survey, options, xasprintf("%s/.%d.part", path, getpid())};
    choose_stamp(path, writing.stamp);
    remove_interrupted_exports(path);
    bool failed = make_frame(path, survey, options, err) < 0 ||
                  files_make_directory(writing.directory, err) < 0 ||
                  gather_files(&writing, err) < 0 || write_log(&writing, path, err) < 0 ||
                  publish(&writing, path, err) < 0;
    files_remove_tree(writing.directory);
    free(writing.directory);
    return failed ? -1 : 0;
}
