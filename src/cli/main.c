#include <signal.h>
#include <stdio.h>

#include "base/grid.h"
#include "cli/command.h"
#include "cli/compat/programs.h"

static const struct command *const commands[] = {
    &run_command,       &report_command,        &watch_command,    &ops_command,
    &host_command,      &memory_command,        &compare_command,  &export_command,
    &sql_command,       &summarize_command,     &ctl_command,      &doctor_command,
    &msprof_command,    &msleaks_command,       &systrace_command, &links_command,
    &collector_command, &device_reader_command,
};

static int show_help(void)
{
    struct buffer help = {0};
    buffer_add_string(&help, "steptrace: a flight recorder for AI training and inference jobs\n\n"
                             "Usage: steptrace COMMAND [OPTION...]\n\n");
    struct grid grid = {"ll"};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (commands[i] == &collector_command || commands[i] == &device_reader_command)
            continue;
        grid_add(&grid, "  %s", commands[i]->name);
        grid_add(&grid, "%s", commands[i]->summary);
    }
    grid_finish(&grid, &help);
    buffer_printf(&help,
                  "\nExample:\n  %s\n  %s\n\n'steptrace COMMAND --help' lists its options.\n",
                  run_command.example, report_command.example);
    return command_print(&help);
}

static int run_by_name(const char *name, char **words)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(name, commands[i]->name) != 0)
            continue;
        /* A file size limit is then an error with a message. A job keeps its own setting. */
        if (!commands[i]->takes_command)
            signal(SIGXFSZ, SIG_IGN);
        return commands[i]->main(commands[i], words);
    }
    command_warn("unknown command '%s' (see 'steptrace --help')", name);
    return EXIT_USAGE;
}

int main(int count, char **words)
{
    const struct peer_program *peer = count ? peer_program_find(words[0]) : NULL;
    if (peer) {
        words[0] = (char *)peer->first_word;
        return run_by_name(peer->command, words + !peer->first_word);
    }
    if (count < 2) {
        command_warn("no command given (see 'steptrace --help')");
        return EXIT_USAGE;
    }
    const char *name = words[1];
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0)
        return show_help();
    if (strcmp(name, "--version") == 0)
        return puts("steptrace " STEPTRACE_VERSION) < 0;
    return run_by_name(name, words + 2);
}
