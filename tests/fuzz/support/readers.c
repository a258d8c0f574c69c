#include "fuzz.h"

#include "cli/command.h"

#define RUN "RUN"
#define EXPORT(format) RUN, "-o", "-", "--format", format

static const struct reader {
    const struct command *command;
    const char *words[10];
} readers[] = {
    {&report_command, {RUN}},
    {&report_command, {RUN, "--json"}},
    {&report_command, {RUN, "--steps", "2-3", "--to", "9"}},
    {&ops_command, {RUN}},
    {&ops_command, {RUN, "--json"}},
    {&memory_command, {RUN}},
    {&memory_command, {RUN, "--json"}},
    {&host_command, {RUN}},
    {&host_command, {RUN, "--json"}},
    {&compare_command, {RUN, RUN}},
    {&compare_command, {RUN, RUN, "--json", "--by", "stack"}},
    {&msleaks_command, {"--analyze", RUN, "--analysis=leaks,decompose,inefficient,oom"}},
    {&export_command, {EXPORT("perfetto")}},
    {&export_command, {EXPORT("chrome"), "--steps", "2-"}},
    {&export_command, {EXPORT("flamegraph"), "--memory", "leaked"}},
    {&export_command, {EXPORT("folded")}},
    {&export_command, {EXPORT("folded"), "--cpu"}},
};

const unsigned fuzz_reader_count = COUNT_OF(readers);

void fuzz_run_reader(const char *run, unsigned choice)
{
    const struct reader *reader = &readers[choice % COUNT_OF(readers)];
    char *words[COUNT_OF(reader->words)] = {0};
    for (size_t i = 0; reader->words[i]; i++)
        words[i] = (char *)(strcmp(reader->words[i], RUN) == 0 ? run : reader->words[i]);
    reader->command->main(reader->command, words);
}
