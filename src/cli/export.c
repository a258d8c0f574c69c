#include <stdlib.h>

#include "analysis/caveats.h"
#include "base/files.h"
#include "cli/metrics/stored.h"
#include "cli/reading.h"
#include "export/exporter.h"

#define POOL_NAMES "tensor, workspace, driver, heap, atb"

static const char *format_names(void)
{
    static struct buffer names;
    for (size_t i = 0; i < exporter_count; i++)
        buffer_printf(&names, "%s, ", exporters[i].name);
    buffer_add_string(&names, metrics_exporter.name);
    return buffer_string(&names);
}

static enum flame_view parse_view(const struct command *command, const char *name)
{
    static const char *const names[] = {"peak", "live", "leaked"};
    for (size_t view = 0; view < COUNT_OF(names); view++)
        if (strcmp(name, names[view]) == 0)
            return view;
    command_misused(command, "--memory: '%s' is not peak, live or leaked", name);
}

static int parse_pool(const struct command *command, const char *name)
{
    for (int pool = 0; pool < POOL_COUNT; pool++)
        if (strcmp(name, pool_name(pool)) == 0)
            return pool;
    command_misused(command, "--pool: '%s' is not one of " POOL_NAMES, name);
}

/* `word` is RUN, RUN@STEPS or @STEPS, and is cut at the @. What it leaves out is as for the run. */
static struct reading parse_baseline(const struct command *command, char *word,
                                     const struct reading *run)
{
    struct reading baseline = *run;
    const char *steps = reading_cut_steps(word);
    if (steps) {
        struct error err;
        if (number_list_parse(&baseline.selection.steps, steps, &err) < 0)
            command_misused(command, "--baseline: %s", err.message);
        baseline.from_ns = baseline.to_ns = -1;
    }
    if (*word && strcmp(word, run->path) != 0) {
        baseline.path = word;
        baseline.attempt = 0;
    }
    return baseline;
}

static int open_part(struct reading *reading, struct run_part *part, struct error *err)
{
    if (reading_open(reading, err) < 0)
        return -1;
    *part = (struct run_part){reading_name(reading), reading->source, &reading->selection,
                              reading->redacts};
    return 0;
}

static int open_baseline(struct reading *reading, struct run_part *part, struct error *err)
{
    struct error cause;
    return open_part(reading, part, &cause) < 0 ? error_set(err, "--baseline: %s", cause.message)
                                                : 0;
}

static int write_export(const struct exporter *exporter, const struct export_request *request,
                        const char *path, struct error *err)
{
    if (exporter->write_file)
        return exporter->write_file(request, path, err);
    if (exporter->write_directory) {
        char *directory = files_expand_home(path);
        int result = exporter->write_directory(request, directory, err);
        free(directory);
        return result;
    }
    struct output output;
    int result = output_open(&output, path, err);
    if (result == 0)
        result = exporter->write(request, &output, err);
    if (result == 0)
        result = output_commit(&output, err);
    output_close(&output);
    return result;
}

static void print_notes(const struct run_part *run)
{
    caveats_note(run->source, run->selection);
    reading_warn_of_notes(run->source);
}

static int export(const struct command *command, char **words)
{
    const char *format = NULL, *path = NULL, *view = NULL, *pool = NULL, *against = NULL;
    const char *cpu = NULL;
    const char *formats = format_names();
    const struct option options[] = {
        {"format", 'f', "NAME", formats, &format, .choices = formats},
        {"output", 'o', "PATH", "the file or directory to write, or - for standard output", &path},
        {"cpu", 0, NULL, "flame graphs: sampled CPU time in place of memory", &cpu},
        {"memory", 0, "WHICH", "flame graphs: peak (default), live or leaked", &view,
         .choices = "peak,live,leaked"},
        {"pool", 0, "NAME", "flame graphs: only one of " POOL_NAMES, &pool, .choices = POOL_NAMES},
        {"baseline", 0, "RUN[@STEP]", "flame graphs: show the difference from this", &against},
        {0},
    };
    struct reading reading, baseline;
    reading_parse(&reading, command, words, options);
    if (!format)
        command_misused(command, "--format is needed: %s", formats);
    const struct exporter *exporter =
        strcmp(format, metrics_exporter.name) == 0 ? &metrics_exporter : exporter_find(format);
    if (!exporter)
        command_misused(command, "unknown format '%s': use %s", format, formats);
    if (!path)
        command_misused(command, "-o is needed, with the file to write");
    if (exporter->write_directory && strcmp(path, "-") == 0)
        command_misused(command, "%s is written as a directory, so -o cannot be -", format);
    if (!exporter->is_flame_graph && (cpu || view || pool || against))
        command_misused(command,
                        "--cpu, --memory, --pool and --baseline are for flamegraph and folded");
    if (cpu && (view || pool))
        command_misused(command, "--cpu cannot go with --memory or --pool");
    struct export_request request = {
        .view = cpu    ? VIEW_CPU
                : view ? parse_view(command, view)
                       : VIEW_PEAK,
        .pool = pool ? parse_pool(command, pool) : EVERY_POOL,
    };
    char *baseline_word = against ? xstrdup(against) : NULL;
    if (against)
        baseline = parse_baseline(command, baseline_word, &reading);

    struct error err;
    int result = open_part(&reading, &request.run, &err);
    if (result == 0 && against)
        result = open_baseline(&baseline, &request.baseline, &err);
    if (result == 0)
        result = write_export(exporter, &request, path, &err);
    if (result == 0)
        print_notes(&request.run);
    source_close(request.run.source);
    source_close(request.baseline.source);
    free(baseline_word);
    return result < 0 ? command_fail(&err) : EXIT_DONE;
}

const struct command export_command = {
    "export",
    "RUN --format NAME -o PATH [OPTION...]",
    "Write a timeline, a flame graph or a database",
    "# A timeline for ui.perfetto.dev\n"
    "steptrace export out --format perfetto -o out.pftrace --steps 3\n"
    "# The stacks that leak, as a page\n"
    "steptrace export out --format flamegraph --memory leaked -o leaked.html\n"
    "steptrace export out --format sqlite -o out.db",
    export,
    .details = "RUN is a directory that 'steptrace run' wrote or is still writing, or another "
               "profiler's files.",
};
