#include "cli/compat/msprof/processing.h"

#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "analysis/caveats.h"
#include "analysis/ranks/aligned.h"
#include "base/escape.h"
#include "base/files.h"
#include "base/progress_bar.h"
#include "cli/compat/msprof/query.h"
#include "cli/compat/msprof/reports.h"
#include "cli/reading.h"
#include "collector/identity.h"
#include "export/msprof/communication.h"
#include "import/import.h"
#include "trace/run.h"

struct opened {
    const char *directory;
    bool is_ours;
    struct collection collection;
    struct source *source;
    struct msprof_survey survey;
};

void msprof_inform(const char *format, ...)
{
    char message[PATH_MAX + 128];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    struct buffer line = {0};
    buffer_add_string(&line, "[INFO] ");
    escape_for_terminal(&line, text_of(message));
    buffer_add_string(&line, "\n");
    progress_bar_wipe();
    files_write_all(STDOUT_FILENO, line.data, line.size);
    buffer_free(&line);
}

static struct source *open_raw_run(const char *directory, struct error *err)
{
    char *run = xasprintf("%s/" RAW_RUN_FOLDER, directory);
    reading_catch_up(run);
    struct source *source = run_open(run, (struct attempt_choice){0}, err);
    free(run);
    return source;
}

static bool is_still_running(const struct source *source)
{
    for (size_t i = 0; i < source->process_count; i++)
        if (source->processes[i].role == ROLE_LAUNCHER && !source->processes[i].ended &&
            source->processes[i].id.pid != getpid() && identity_is_alive(source->processes[i].id))
            return true;
    return false;
}

int processing_split(struct path_list *all, const char *directory, struct error *err)
{
    struct collection collection;
    if (!collection_read(directory, &collection) || collection.rank != EVERY_RANK) {
        path_list_add(all, xstrdup(directory));
        return 0;
    }
    struct source *source = open_raw_run(directory, err);
    if (!source)
        return -1;
    int result = is_still_running(source)
                     ? error_set(err,
                                 "the job of %s is still running: 'steptrace report' and "
                                 "'steptrace export' read it meanwhile",
                                 directory)
                     : 0;
    char *run = xasprintf("%s/" RAW_RUN_FOLDER, directory);
    char *copy = realpath(directory, NULL) ?: xstrdup(directory);
    const char *parent = dirname(copy);
    int64_t first = EVERY_RANK;
    if (result == 0)
        path_list_add(all, xstrdup(directory));
    for (size_t i = 0; i < source->process_count && result == 0; i++) {
        const struct process *rank = &source->processes[i];
        collection.rank = rank->rank;
        if (rank->role == ROLE_RANK && first == EVERY_RANK)
            first = rank->rank;
        else if (rank->role == ROLE_RANK)
            result = collection_add_directory(all, parent,
                                              prof_directory_name(1, rank->begin_ns, rank->id.pid),
                                              run, &collection, err);
    }
    collection.rank = first;
    if (result == 0)
        result = collection_write(directory, &collection, err);
    free(run);
    free(copy);
    source_close(source);
    return result;
}

static const struct process *find_rank(const struct source *source, int64_t rank)
{
    for (size_t i = 0; i < source->process_count; i++)
        if (source->processes[i].role == ROLE_RANK &&
            (rank == EVERY_RANK || source->processes[i].rank == rank))
            return &source->processes[i];
    return NULL;
}

static int make_survey(struct opened *opened, const struct msprof_flags *flags, struct error *err)
{
    const struct collection *collection = &opened->collection;
    const struct process *rank = find_rank(opened->source, collection->rank);
    struct selection selection = SELECT_EVERYTHING;
    if (collection->rank != EVERY_RANK)
        selection.ranks = (struct number_list){{{collection->rank, collection->rank}}, 1};
    int64_t step = flags_number(flags, "iteration-id", NO_STEP);
    if (step != NO_STEP)
        selection.steps = (struct number_list){{{step, step}}, 1};
    if (source_check_selection(opened->source, &selection, err) < 0)
        return -1;
    selection.from_ns = collection->from_ns;
    if (collection->to_ns >= 0 && !collection->follows_detail)
        selection.to_ns = collection->to_ns;
    msprof_survey_make(&opened->survey, opened->source, &selection, rank);
    if (collection->to_ns >= 0 && collection->follows_detail) {
        selection.to_ns = MAX(collection->to_ns, opened->survey.last_detail_ns);
        msprof_survey_free(&opened->survey);
        msprof_survey_make(&opened->survey, opened->source, &selection, rank);
    }
    return 0;
}

static int open_directory(struct opened *opened, const struct msprof_flags *flags,
                          struct error *err)
{
    opened->is_ours = collection_read(opened->directory, &opened->collection);
    if (!opened->is_ours && flags->mode == MODE_EXPORT)
        return error_set(err,
                         "%s holds no raw run of steptrace. CANN's raw data needs CANN's msprof; "
                         "'steptrace export' converts what that has exported",
                         opened->directory);
    opened->source = opened->is_ours ? open_raw_run(opened->directory, err)
                                     : import_open(opened->directory, err);
    if (!opened->source)
        return -1;
    if (flags->mode == MODE_ANALYZE)
        source_align(opened->source);
    return make_survey(opened, flags, err);
}

static int export(const struct opened *opened, const struct msprof_flags *flags, struct error *err)
{
    struct msprof_options options = opened->collection.options;
    options.database_only = flags_is(flags, "type", "db");
    options.tables_as_json = flags_is(flags, "summary-format", "json");
    const char *reports = flags_value(flags, "reports");
    if (reports && reports_read(reports, &options.hidden_layers, err) < 0)
        return -1;
    return prof_directory_write(opened->directory, &opened->survey, &options, err);
}

static int analyze(const struct opened *opened, const struct msprof_flags *flags, struct error *err)
{
    static const struct {
        const char *name;
        int (*write)(const char *path, const struct msprof_survey *survey, struct error *err);
    } rules[] = {{"communication", prof_write_communication},
                 {"communication_matrix", prof_write_communication_matrix}};
    const char *chosen = flags_value(flags, "rule");
    char *folder = xasprintf("%s/" PROF_ANALYSES, opened->directory);
    int result = files_make_directory(folder, err);
    for (size_t i = 0; i < COUNT_OF(rules) && result == 0; i++) {
        if (chosen && !text_is_listed(text_of(rules[i].name), chosen))
            continue;
        char *path = xasprintf("%s/%s.json", folder, rules[i].name);
        if (!opened->is_ours && access(path, F_OK) == 0)
            command_warn("%s is left as it is: it may be msprof's own, which says more", path);
        else
            result = rules[i].write(path, &opened->survey, err);
        free(path);
    }
    free(folder);
    return result;
}

static bool is_fresh(const struct msprof_flags *flags)
{
    return flags->mode & (MODE_APPLICATION | MODE_SYSTEM) && !flags_is(flags, "dynamic", "on");
}

/* Each is said once for all directories, and not at all if the verdict of `run` had it. */
static void tell_notes(const struct source *source, struct notes *told, bool were_told)
{
    for (size_t i = 0; i < notes_count(&source->notes); i++) {
        struct text note = notes_line(&source->notes, i);
        size_t known = notes_count(told);
        table_add(&told->lines, note);
        if (!were_told && notes_count(told) > known)
            command_warn("%.*s", (int)note.size, note.data);
    }
}

/* A window of --dynamic is meant to end before its job. */
static void note_caveats(const struct opened *opened, const struct msprof_flags *flags,
                         struct notes *told)
{
    const struct attempt *attempt = source_attempt(opened->source);
    caveats_note(opened->source, &opened->survey.selection);
    if (flags_is(flags, "dynamic", "on"))
        notes_add(told, CAVEAT_NO_END);
    tell_notes(opened->source, told, is_fresh(flags));
    if (attempt->ended && opened->collection.from_ns > attempt->end_ns)
        notes_add(&opened->source->notes,
                  "The job ended before --delay had passed, so the tables are empty.");
}

static int process(struct opened *opened, const struct msprof_flags *flags, struct notes *told,
                   struct error *err)
{
    const char *name = strrchr(opened->directory, '/') + 1;
    bool exports = !(flags->mode & (MODE_PARSE | MODE_QUERY | MODE_ANALYZE));
    const char *verb = exports ? "export" : flags->mode == MODE_ANALYZE ? "analyze" : "parse";
    if (flags->mode != MODE_QUERY)
        msprof_inform("Start %s data in %s.", verb, name);
    if (open_directory(opened, flags, err) < 0)
        return -1;
    if (flags->mode != MODE_QUERY)
        note_caveats(opened, flags, told);
    tell_notes(opened->source, told, false);
    if ((exports && export(opened, flags, err) < 0) ||
        (flags->mode == MODE_ANALYZE && analyze(opened, flags, err) < 0))
        return -1;
    tell_notes(opened->source, told, false);
    if (flags->mode != MODE_QUERY)
        msprof_inform("%c%s all data in %s done.", *verb - 'a' + 'A', verb + 1, name);
    if (flags->mode == MODE_ANALYZE)
        return 0;
    msprof_inform("Start query data in %s.", name);
    struct buffer table = {0};
    query_describe(&opened->survey, &opened->collection.options, &table);
    files_write_all(STDOUT_FILENO, table.data, table.size);
    buffer_free(&table);
    msprof_inform("Query all data in %s done.", name);
    return 0;
}

bool processing_run(const struct msprof_flags *flags, const struct path_list *directories)
{
    struct notes told = {0};
    bool is_done = true;
    for (size_t i = 0; i < directories->count; i++) {
        struct opened opened = {directories->paths[i]};
        struct error err;
        if (process(&opened, flags, &told, &err) < 0)
            is_done = !command_fail(&err);
        msprof_survey_free(&opened.survey);
        source_close(opened.source);
    }
    notes_free(&told);
    return is_done;
}

void processing_tell_saved(const struct path_list *directories)
{
    for (size_t i = 0; i < directories->count; i++)
        msprof_inform("Process profiling data complete. Data is saved in %s",
                      directories->paths[i]);
}
