#include "fuzz.h"

#include <stdlib.h>

#include "base/files.h"
#include "cli/command.h"

/* In a word, this stands for the run's path. */
#define RUN "@"
#define OUT "@.out"
#define EXPORT(format) RUN, "-o", "-", "--format", format

static const struct reader {
    const struct command *command;
    const char *words[10];
} readers[] = {
    {&report_command, {RUN}},
    {&report_command, {RUN, "--json"}},
    {&report_command, {RUN, "--steps", "2-3", "--to", "9"}},
    {&report_command, {RUN, "--html", "-"}},
    {&ops_command, {RUN}},
    {&ops_command, {RUN, "--json"}},
    {&memory_command, {RUN}},
    {&memory_command, {RUN, "--json"}},
    {&host_command, {RUN}},
    {&host_command, {RUN, "--json"}},
    {&compare_command, {RUN, RUN}},
    {&compare_command, {RUN, RUN, "--json", "--by", "stack"}},
    {&compare_command, {RUN, RUN, "--html", "-"}},
    {&msleaks_command, {"--analyze", RUN, "--analysis=leaks,decompose,inefficient,oom"}},
    {&export_command, {EXPORT("perfetto")}},
    {&export_command, {EXPORT("chrome"), "--steps", "2-"}},
    {&export_command, {EXPORT("flamegraph"), "--memory", "leaked"}},
    {&export_command, {EXPORT("folded")}},
    {&export_command, {EXPORT("folded"), "--cpu"}},
    {&export_command, {RUN, "-o", OUT, "--format", "msprof"}},
    {&export_command, {RUN, "-o", OUT, "--format", "kineto"}},
    {&export_command, {EXPORT("sqlite")}},
    {&export_command, {EXPORT("sqlite"), "--redact", "--steps", "2-"}},
    {&sql_command, {RUN, "SELECT * FROM steps", "--json"}},
    {&msleaks_command, {"--compare", "--input=@,@", "--output", OUT}},
    {&systrace_command, {"convert_pytorch_to_timeline", RUN, "-"}},
    {&systrace_command, {"convert_mem_to_flamegraph", RUN, "-"}},
    {&systrace_command, {"convert_mspti_timeline", RUN, "-"}},
    {&systrace_command, {"convert_io_to_timeline", RUN, "-"}},
    {&systrace_command, {"convert_osprobe_to_timeline", RUN, "-"}},
};

const unsigned fuzz_reader_count = COUNT_OF(readers);

static char *with_run(const char *word, const char *run)
{
    struct buffer text = {0};
    for (; *word; word++)
        buffer_add(&text, *word == *RUN ? run : word, *word == *RUN ? strlen(run) : 1);
    return (char *)buffer_string(&text);
}

void fuzz_run_reader(const char *run, unsigned choice)
{
    const struct reader *reader = &readers[choice % COUNT_OF(readers)];
    /* A command rearranges its words. */
    char *words[COUNT_OF(reader->words)] = {0}, *owned[COUNT_OF(words)] = {0};
    for (size_t i = 0; reader->words[i]; i++)
        owned[i] = words[i] = with_run(reader->words[i], run);
    reader->command->main(reader->command, words);
    for (size_t i = 0; i < COUNT_OF(owned); i++)
        free(owned[i]);
    char *out = with_run(OUT, run);
    files_remove_tree(out);
    free(out);
}
