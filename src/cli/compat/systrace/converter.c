#include "cli/compat/systrace/converter.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/listing.h"
#include "cli/compat/systrace/launch.h"
#include "cli/reading.h"
#include "trace/run.h"

#define MSPTI_OUTPUT "mspti_comm_ops_timeline.json"

enum systrace_stage converter_stage_of(enum phase phase)
{
    static const enum systrace_stage stages[PHASE_COUNT] = {[PHASE_LOADER] = STAGE_DATALOADER,
                                                            [PHASE_FORWARD] = STAGE_FORWARD,
                                                            [PHASE_BACKWARD] = STAGE_BACKWARD};
    return stages[phase];
}

static void walk_ranks(struct conversion *conversion, const struct converter *converter)
{
    struct source *source = conversion->source;
    struct selection everything = SELECT_EVERYTHING;
    conversion->chart.in_whole_us = true;
    for (size_t i = 0; i < source->process_count; i++) {
        const struct process *process = &source->processes[i];
        if (process->role != ROLE_RANK || !selection_has_rank(conversion->selection, process->rank))
            continue;
        struct cursor *cursor = source->read(source, process, &everything);
        converter->from_rank(conversion, process, cursor);
        cursor->close(cursor);
    }
}

const struct converter *converter_find(const char *name)
{
    static const struct converter *const converters[] = {
        &pytorch_converter, &memory_converter, &mspti_converter, &io_converter, &osprobe_converter};
    for (size_t i = 0; i < COUNT_OF(converters); i++) {
        if (!text_starts_with(text_of(name), converters[i]->name))
            continue;
        const char *rest = name + strlen(converters[i]->name);
        if (converters[i] == &memory_converter && text_starts_with(text_of(rest), "_for_cur"))
            rest += strlen("_for_cur");
        if (!*rest || strcmp(rest, ".py") == 0)
            return converters[i];
    }
    return NULL;
}

struct request {
    struct reading reading;
    char *input, *output, *run_nearby;
};

static void parse(struct request *request, const struct converter *converter, char **words)
{
    char name[64], example[128];
    snprintf(name, sizeof name, "systrace %s", converter->name);
    snprintf(example, sizeof example, "steptrace %s out trace.json", name);
    const struct command command = {name, "[IN [OUT]] [OPTION...]", converter->summary, example};
    const char *input = NULL, *output = NULL, *ranks = NULL, *steps = NULL;
    const struct option options[] = {
        {"input", 0, "PATH", "IN: a run, or sysTrace's files (default: the current directory)",
         &input},
        {"output", 0, "FILE", "OUT: the JSON file to write", &output},
        {"rank", 0, "LIST", "only these ranks, such as 0,4-7", &ranks},
        {"steps", 0, "LIST", "only these steps, such as 5,10-12 or 100-", &steps},
        {0},
    };
    command_parse(&command, words, options, NULL);
    input = input ?: *words ? *words++ : ".";
    output = output ?: *words ? *words++ : NULL;
    if (*words)
        command_misused(&command, "'%s' is one path too many", *words);
    request->input = files_expand_home(input);
    struct stat status;
    bool is_file = stat(request->input, &status) == 0 && !S_ISDIR(status.st_mode);
    if (!output && (converter != &mspti_converter || is_file))
        command_misused(&command, "--output is needed, with the file to write");
    request->output =
        output ? files_expand_home(output) : xasprintf("%s/" MSPTI_OUTPUT, request->input);
    request->reading = (struct reading){request->input, .selection = SELECT_EVERYTHING,
                                        .from_ns = -1, .to_ns = -1};
    reading_parse_list(&command, "rank", ranks, &request->reading.selection.ranks);
    reading_parse_list(&command, "steps", steps, &request->reading.selection.steps);
}

/* Scripts go into a folder of the dump root, where a run of ours has nothing. NULL for no such. */
static char *run_above(const char *path)
{
    char *parent = realpath(path, NULL), *slash = parent ? strrchr(parent, '/') : NULL;
    if (slash && systrace_is_dump_folder(slash + 1)) {
        *slash = '\0';
        if (run_is_at(parent))
            return parent;
    }
    free(parent);
    return NULL;
}

/* Without SYSTRACE_DUMP_PATH, runs lie in the directory where the job was started. */
static char *newest_run_below(const char *path, size_t *count)
{
    struct path_list inside = {0};
    struct error ignored;
    const char *newest = NULL;
    int64_t newest_ns = INT64_MIN;
    listing_read(&inside, path, &ignored);
    for (size_t i = 0; i < inside.count; i++) {
        struct stat status;
        if (stat(inside.paths[i], &status) < 0 || !S_ISDIR(status.st_mode) ||
            !run_is_at(inside.paths[i]))
            continue;
        int64_t ns = saturating_add(saturating_multiply(status.st_mtim.tv_sec, NS_PER_SECOND),
                                    status.st_mtim.tv_nsec);
        newest = ns >= newest_ns ? inside.paths[i] : newest;
        newest_ns = MAX(newest_ns, ns);
        ++*count;
    }
    char *run = newest ? xstrdup(newest) : NULL;
    path_list_free(&inside);
    return run;
}

static void keep_chosen_files(struct systrace_files *files, const struct selection *selection)
{
    size_t kept = 0;
    for (size_t i = 0; i < files->count; i++) {
        if (selection_has_rank(selection, files->items[i].rank))
            files->items[kept++] = files->items[i];
        else
            free(files->items[i].path);
    }
    files->count = kept;
}

static int open_input(struct conversion *conversion, struct request *request,
                      const struct converter *converter, struct error *err)
{
    bool is_run = run_is_at(request->input);
    if (!is_run)
        systrace_files_add(&conversion->files, request->input, converter->kind);
    if (conversion->files.count) {
        keep_chosen_files(&conversion->files, conversion->selection);
        if (conversion->selection->steps.count && converter != &memory_converter &&
            converter != &io_converter)
            return error_set(err, "--steps cannot be honoured, as these files give no steps");
        return conversion->files.count ? 0 : error_set(err, "no file is of those ranks");
    }
    size_t runs_below = 0;
    if (!is_run)
        request->run_nearby =
            run_above(request->input) ?: newest_run_below(request->input, &runs_below);
    request->reading.path = request->run_nearby ?: request->input;
    if (reading_open(&request->reading, err) < 0)
        return -1;
    conversion->source = request->reading.source;
    conversion->notes = &conversion->source->notes;
    if (runs_below > 1)
        notes_add(conversion->notes, "Of %zu runs, only the newest is read: %s.", runs_below,
                  request->run_nearby);
    return 0;
}

static int write_charts(struct conversion *conversion, const struct converter *converter,
                        const char *path, struct error *err)
{
    char *cpu_path = xasprintf("%s_cpu", path);
    bool has_second = converter->has_cpu_chart && strcmp(path, "-") != 0;
    int result = chart_open(&conversion->chart, path, err);
    if (converter->has_cpu_chart)
        result |= chart_open(&conversion->cpu_chart, has_second ? cpu_path : "/dev/null", err);
    if (result == 0 && conversion->source)
        walk_ranks(conversion, converter);
    else if (result == 0)
        result = converter->from_files(conversion, err);
    if (result == 0 && converter->finish)
        converter->finish(conversion);
    if (result == 0)
        result = chart_commit(&conversion->chart, converter->members, err);
    if (result == 0 && has_second)
        result = chart_commit(&conversion->cpu_chart, converter->members, err);
    chart_close(&conversion->chart);
    if (converter->has_cpu_chart)
        chart_close(&conversion->cpu_chart);
    free(cpu_path);
    return result;
}

static int show_outcome(const struct conversion *conversion, const struct converter *converter,
                        const char *path)
{
    for (size_t i = 0; i < notes_count(conversion->notes); i++) {
        struct text note = notes_line(conversion->notes, i);
        command_warn("%.*s", (int)note.size, note.data);
    }
    if (!conversion->chart.event_count && conversion->source)
        command_warn("%s", conversion->source->imported_from ? "The files hold no such events."
                                                             : converter->why_empty);
    struct buffer line = {0};
    if (strcmp(path, "-") != 0)
        buffer_printf(&line, "Aggregated %" PRId64 " events to %s\n", conversion->chart.event_count,
                      path);
    return command_print(&line);
}

int converter_run(const struct converter *converter, char **words)
{
    struct request request = {0};
    struct notes notes = {0};
    struct error err;
    parse(&request, converter, words);
    struct conversion conversion = {.selection = &request.reading.selection, .notes = &notes};
    int status = open_input(&conversion, &request, converter, &err) < 0 ||
                         write_charts(&conversion, converter, request.output, &err) < 0
                     ? command_fail(&err)
                     : show_outcome(&conversion, converter, request.output);
    source_close(conversion.source);
    systrace_files_free(&conversion.files);
    buffer_free(&conversion.kept);
    notes_free(&notes);
    free(request.input);
    free(request.output);
    free(request.run_nearby);
    return status;
}
