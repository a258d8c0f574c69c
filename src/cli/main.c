#include <signal.h>
#include <stdio.h>

#include "cli/command.h"
#include "cli/compat/programs.h"
#include "cli/completion.h"
#include "cli/help.h"

#define WIDEST_NAME 9

/* Each list ends with NULL. One without a title is for steptrace's own use. */
static const struct group {
    const char *title;
    const struct command *commands[10];
} groups[] = {
    {"Record a job", {&run_command, &watch_command, &ctl_command, &doctor_command}},
    {"Read a run",
     {&report_command, &ops_command, &host_command, &memory_command, &compare_command,
      &export_command, &sql_command, &summarize_command}},
    {"In place of another profiler",
     {&msprof_command, &msleaks_command, &systrace_command, &links_command}},
    {NULL, {&collector_command, &device_reader_command}},
};

static int show_overview(void)
{
    struct buffer help = {0};
    buffer_add_string(&help, "Usage: steptrace COMMAND [OPTION...]\n");
    help_add_paragraph(
        &help, "A flight recorder for AI training and inference jobs. It records a job, unchanged, "
               "into a directory called a run, and says why the job is slow, hangs or runs out of "
               "memory.");
    for (const struct group *group = groups; group->title; group++) {
        buffer_printf(&help, "\n%s:\n", group->title);
        for (const struct command *const *command = group->commands; *command; command++)
            help_add_row(&help, (*command)->name, WIDEST_NAME, (*command)->summary);
    }
    help_add_examples(&help, "# Record a job, then read what went wrong\n"
                             "steptrace run -o out -- torchrun --nproc-per-node 2 train.py\n"
                             "steptrace report out\n"
                             "# A command's options and examples\n"
                             "steptrace help report\n"
                             "steptrace --version");
    return command_print(&help);
}

static const struct command *find(const char *name)
{
    for (const struct group *group = groups; group < groups + COUNT_OF(groups); group++)
        for (const struct command *const *command = group->commands; *command; command++)
            if (strcmp(name, (*command)->name) == 0)
                return *command;
    return NULL;
}

static int run_by_name(const char *name, char **words)
{
    const struct command *command = find(name);
    if (!command) {
        command_warn("unknown command '%s' (see 'steptrace --help')", name);
        return EXIT_USAGE;
    }
    /* A file size limit is then an error with a message. A job keeps its own setting. */
    if (!command->takes_command)
        signal(SIGXFSZ, SIG_IGN);
    return command->main(command, words);
}

static bool asks_for_help(const char *word)
{
    return help_is_option(word) || strcmp(word, "help") == 0;
}

static int show_help(char **words)
{
    if (!*words || asks_for_help(*words))
        return show_overview();
    /* Only an action is passed on: to `run`, a word would be a job to start. */
    const struct command *command = find(*words);
    char *asked[] = {words[1], "--help", NULL};
    return run_by_name(*words, asked + !(command && command_has_action(command, words[1])));
}

static _Noreturn void offer_commands(const char *others)
{
    struct buffer names = {0};
    for (const struct group *group = groups; group->title; group++)
        for (const struct command *const *command = group->commands; *command; command++)
            buffer_printf(&names, "%s,", (*command)->name);
    buffer_add_string(&names, others);
    completion_offer(buffer_string(&names));
}

static int complete(char **words, int count)
{
    const char *typed = count ? words[--count] : "";
    words[count] = NULL;
    completion_ask(typed);
    if (!count)
        offer_commands(*typed == '-' ? "--help,--version" : "help");
    if (count == 1 && asks_for_help(*words))
        offer_commands("");
    if (!find(*words))
        completion_offer("");
    return run_by_name(*words, words + 1);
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
    if (asks_for_help(name))
        return show_help(words + 2);
    if (strcmp(name, "--version") == 0)
        return puts("steptrace " STEPTRACE_VERSION) < 0;
    if (strcmp(name, "complete") == 0)
        return complete(words + 2, count - 2);
    return run_by_name(name, words + 2);
}
