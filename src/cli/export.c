#include "analysis/caveats.h"
#include "cli/reading.h"
#include "export/exporter.h"

static const char *format_names(void)
{
    static struct buffer names;
    for (size_t i = 0; i < exporter_count; i++)
        buffer_printf(&names, "%s%s", i ? ", " : "", exporters[i].name);
    return buffer_string(&names);
}

static int write_export(const struct exporter *exporter, struct reading *reading, const char *path,
                        struct error *err)
{
    struct output output;
    int result = output_open(&output, path, err);
    if (result == 0)
        result = exporter->write(reading->source, &reading->selection, &output, err);
    if (result == 0)
        result = output_commit(&output, err);
    output_close(&output);
    return result;
}

static int export(const struct command *command, char **words)
{
    const char *format = NULL, *path = NULL, *formats = format_names();
    const struct option options[] = {
        {"format", 'f', "NAME", formats, &format},
        {"output", 'o', "PATH", "the file to write, or - for standard output", &path},
        {0},
    };
    struct reading reading;
    reading_parse(&reading, command, words, options);
    if (!format)
        command_misused(command, "--format is needed: %s", formats);
    const struct exporter *exporter = exporter_find(format);
    if (!exporter)
        command_misused(command, "unknown format '%s': use %s", format, formats);
    if (!path)
        command_misused(command, "-o is needed, with the file to write");

    struct error err;
    if (reading_open(&reading, &err) < 0)
        return command_fail(&err);
    int result = write_export(exporter, &reading, path, &err);
    caveats_note(reading.source, &reading.selection);
    for (size_t i = 0; result == 0 && i < notes_count(&reading.source->notes); i++) {
        struct text note = notes_line(&reading.source->notes, i);
        command_warn("%.*s", (int)note.size, note.data);
    }
    source_close(reading.source);
    return result < 0 ? command_fail(&err) : EXIT_DONE;
}

const struct command export_command = {
    "export",
    "RUN --format NAME -o PATH [OPTION...]",
    "Write a timeline for another tool",
    "steptrace export out --format perfetto -o out.pftrace --steps 3",
    export,
};
