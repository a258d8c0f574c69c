/* msLeaks's command line, over `run` and the readers. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "analysis/caveats.h"
#include "base/files.h"
#include "cli/compat/msleaks/report.h"
#include "cli/reading.h"
#include "cli/run.h"
#include "export/local_stamp.h"
#include "export/msleaks/compare.h"

#define WARN(options, ...) ((options)->log_level < LOG_ERRORS ? command_warn(__VA_ARGS__) : (void)0)

/* With the present time in it, or the next that is free. For the caller to free. */
static char *new_path(const char *folder, const char *prefix, const char *ending)
{
    for (time_t seconds = time(NULL);; seconds++) {
        char *path = xasprintf("%s/%s%s%s", folder, prefix, local_stamp(seconds).text, ending);
        if (access(path, F_OK) < 0)
            return path;
        free(path);
    }
}

static int open_recording(const struct msleaks_options *options, const char *path,
                          struct reading *reading, struct error *err)
{
    *reading = (struct reading){path, .selection = SELECT_EVERYTHING, .from_ns = -1, .to_ns = -1,
                                .redacts = options->redacts};
    return reading_open(reading, err);
}

/* `whose` may be NULL. */
static void warn_of_notes(const struct msleaks_options *options, const struct notes *notes,
                          const char *whose)
{
    for (size_t i = 0; i < notes_count(notes); i++) {
        struct text note = notes_line(notes, i);
        WARN(options, "%s%s%.*s", whose ?: "", whose ? ": " : "", (int)note.size, note.data);
    }
}

static int write_comparison(const struct msleaks_options *options, const struct run_part sides[2],
                            struct buffer *out, struct error *err)
{
    struct msleaks_comparison comparison = {0};
    char *folder = xasprintf("%s/compare", options->output);
    char *path = new_path(folder, "memory_compare_", ".csv");
    int result = files_make_directory(folder, err);
    if (result == 0) {
        struct output output;
        if (output_open(&output, path, err) < 0 ||
            msleaks_compare_write(&comparison, sides, options->dump.kernels, &output, err) < 0 ||
            output_commit(&output, err) < 0)
            result = -1;
        output_close(&output);
    }
    warn_of_notes(options, &comparison.notes, NULL);
    if (result == 0)
        buffer_printf(out, "%s of %s rows differ. Diff sums to %s bytes.\nComparison: %s\n",
                      count_label(comparison.differing_rows).text,
                      count_label(comparison.rows).text, count_label(comparison.diff_bytes).text,
                      path);
    notes_free(&comparison.notes);
    free(folder);
    free(path);
    return result;
}

static int compare(const struct msleaks_options *options, struct buffer *out, struct error *err)
{
    struct reading readings[2];
    struct run_part sides[2] = {0};
    int result = 0;
    for (size_t i = 0; result == 0 && i < COUNT_OF(sides); i++) {
        if ((result = open_recording(options, options->inputs[i], &readings[i], err)) < 0)
            break;
        sides[i] =
            (struct run_part){reading_name(&readings[i]), readings[i].source, &options->selection};
        result = source_check_selection(sides[i].source, &options->selection, err);
        caveats_note(sides[i].source, &readings[i].selection);
        warn_of_notes(options, &sides[i].source->notes, sides[i].name);
    }
    if (result == 0)
        result = write_comparison(options, sides, out, err);
    source_close(sides[0].source);
    source_close(sides[1].source);
    return result;
}

struct dumping {
    const struct msleaks_options *options;
    struct msleaks_file file;
    char *path; /* NULL unless the file is open */
    struct buffer paths;
};

/* msLeaks has one file for all processes, and msMemScope one for each. */
static int open_dump(struct dumping *dumping, const struct process *process, struct error *err)
{
    const struct msleaks_options *options = dumping->options;
    char *folder = options->is_memscope
                       ? xasprintf("%s/msmemscope_%" PRId64 "_%s_ascend/device_%" PRId64 "/dump",
                                   options->output, process->id.pid,
                                   local_stamp(process->begin_ns / NS_PER_SECOND).text,
                                   home_device_of(process).number)
                       : xasprintf("%s/dump", options->output);
    const char *table = options->is_memscope ? "memscope_dump" : "leaks_dump";
    char *prefix = xasprintf("%s_", table);
    char *path = new_path(folder, prefix, options->is_database ? ".db" : ".csv");
    if (files_make_directory(folder, err) == 0 &&
        msleaks_file_open(&dumping->file, path, options->is_database ? table : NULL, err) == 0)
        dumping->path = path;
    else
        free(path);
    free(prefix);
    free(folder);
    return dumping->path ? 0 : -1;
}

static int close_dump(struct dumping *dumping, struct error *err)
{
    int result = dumping->path ? msleaks_file_commit(&dumping->file, err) : 0;
    if (dumping->path && result == 0)
        buffer_printf(&dumping->paths, "Dump: %s\n", dumping->path);
    free(dumping->path);
    dumping->path = NULL;
    return result;
}

static int dump_process(struct dumping *dumping, struct source *source, const struct memory *memory,
                        bool has_accesses, struct error *err)
{
    const struct msleaks_options *options = dumping->options;
    struct msleaks_dump_options rows = options->dump;
    rows.wastes &= has_accesses;
    if (!dumping->path && open_dump(dumping, memory->process, err) < 0)
        return -1;
    msleaks_dump_write(&dumping->file, &rows, source, memory, &options->selection);
    return options->is_memscope ? close_dump(dumping, err) : 0;
}

static bool is_chosen(const struct msleaks_options *options, const struct process *process)
{
    struct home_device home = home_device_of(process);
    return process->role == ROLE_RANK &&
           (options->dump.host || msleaks_wants_device(&options->dump, home, home.number));
}

/* The report is made even if the dump cannot be written. */
static int analyze(const struct msleaks_options *options, struct source *source, bool dumps,
                   struct buffer *out, struct error *err)
{
    struct dumping dumping = {options};
    struct error unreached;
    int64_t chosen = 0, without_accesses = 0;
    int result = 0;
    if (source_check_selection(source, &options->selection, &unreached) < 0)
        WARN(options, "--steps: %s", unreached.message);
    for (size_t i = 0; i < source->process_count; i++) {
        if (!is_chosen(options, &source->processes[i]))
            continue;
        struct memory memory;
        struct block_survey survey;
        memory_read(&memory, source, &source->processes[i], &SELECT_EVERYTHING);
        block_survey_make(&survey, source, &memory, &options->selection);
        msleaks_report(options, &memory, &survey, out);
        chosen++;
        without_accesses += !survey.has_accesses;
        if (dumps && result == 0)
            result = dump_process(&dumping, source, &memory, survey.has_accesses, err);
        block_survey_free(&survey);
        memory_free(&memory);
    }
    if (!chosen && options->recording)
        result =
            error_set(err, "%s has nothing on the devices that --device names", options->recording);
    else if (!chosen)
        WARN(options, "There is no dump: nothing was recorded%s.",
             options->dump.all_devices ? "" : " on the devices that --device names");
    if (without_accesses && (options->dump.wastes || options->dump.accesses))
        WARN(options, "%s is not honoured: no accesses of operators to tensors were recorded.",
             options->dump.wastes ? "--analysis=inefficient" : "--events=access");
    result |= close_dump(&dumping, err);
    buffer_add(out, dumping.paths.data, dumping.paths.size);
    buffer_free(&dumping.paths);
    return result;
}

static int analyze_recording(const struct msleaks_options *options, struct buffer *out,
                             struct error *err)
{
    struct reading reading;
    if (open_recording(options, options->recording, &reading, err) < 0)
        return -1;
    int result = analyze(options, reading.source, options->output_is_given, out, err);
    caveats_note(reading.source, &reading.selection);
    warn_of_notes(options, &reading.source->notes, NULL);
    source_close(reading.source);
    return result;
}

/* Two launches may start in one second. NULL on failure. */
static char *make_run_directory(const char *output, struct error *err)
{
    if (files_make_directory(output, err) < 0)
        return NULL;
    for (;;) {
        char *path = new_path(output, "steptrace_", "");
        if (mkdir(path, PRIVATE_DIRECTORY_MODE) == 0)
            return path;
        struct stat status;
        bool is_taken = errno == EEXIST && stat(path, &status) == 0;
        error_from_errno(err, "cannot create %s", path);
        free(path);
        if (!is_taken)
            return NULL;
    }
}

static bool run_application(const struct msleaks_options *options, const char *run, char **words,
                            struct job *job)
{
    const struct msleaks_dump_options *dump = &options->dump;
    const char *own[] = {
        "--output",
        run,
        dump->kernels ? "--level=kernel" : "--level=op",
        options->steps ? "--steps" : NULL,
        options->steps,
        dump->native_depth ? "--native-stacks" : NULL,
        dump->accesses || dump->wastes ? "--accesses" : NULL,
        "--",
    };
    size_t count = 0;
    while (words[count])
        count++;
    char **all = xcalloc(COUNT_OF(own) + count + 1, sizeof *all), **at = all;
    struct buffer line = {0};
    for (size_t i = 0; i < COUNT_OF(own) + count; i++)
        if ((*at = i < COUNT_OF(own) ? (char *)own[i] : words[i - COUNT_OF(own)]))
            buffer_printf(&line, " %s", *at++);
    if (options->log_level == LOG_INFO)
        command_warn("This is: steptrace run%s", buffer_string(&line));
    buffer_free(&line);
    bool ran = run_to_the_end(&run_command, all, job);
    sigprocmask(SIG_SETMASK, &job->outer_mask, NULL);
    free(all);
    return ran;
}

/* Ends as the application did, unless that went well and the results could not be written. */
static int trace(const struct msleaks_options *options, char **words)
{
    char program[PATH_MAX], *run;
    struct error err;
    struct job job;
    if (job_find_program(words[0], program, sizeof program, &err) < 0 ||
        !(run = make_run_directory(options->output, &err)))
        return command_fail(&err);
    if (!run_application(options, run, words, &job)) {
        free(run);
        return EXIT_FAILED;
    }
    struct reading reading;
    struct buffer out = {0};
    int result = open_recording(options, run, &reading, &err);
    if (result == 0) {
        result = analyze(options, reading.source, true, &out, &err);
        source_close(reading.source);
    }
    free(run);
    int status = command_print(&out);
    if (result < 0)
        status = command_fail(&err);
    if (job.status)
        job_exit_alike(&job);
    return status;
}

static int msleaks(const struct command *command, char **words)
{
    static struct msleaks_options options;
    msleaks_options_parse(&options, command, words);
    if (words[0])
        return trace(&options, words);
    signal(SIGXFSZ, SIG_IGN);
    struct buffer out = {0};
    struct error err;
    int result = (options.recording ? analyze_recording : compare)(&options, &out, &err);
    int status = command_print(&out);
    free(options.input_list);
    free(options.output);
    return result < 0 ? command_fail(&err) : status;
}

const struct command msleaks_command = {
    "msleaks",
    "[OPTION...] [--] [APPLICATION...]",
    "Take msLeaks's command line, and write its dump and report",
    "steptrace msleaks python train.py --steps=2,3 --level=kernel\n"
    "steptrace msleaks --compare --input=before.csv,after.csv --level=op\n"
    "steptrace msleaks --analyze=dump.csv --analysis=leaks,inefficient",
    msleaks,
    .takes_command = true,
    .details = "It takes msMemScope's too. Long options with a value may also follow the "
               "application; put -- before the application to leave them to it.",
};
