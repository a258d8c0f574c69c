/* One command of the program, and the parsing of its options. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "base/error.h"

enum exit_status { EXIT_DONE, EXIT_FAILED, EXIT_USAGE, EXIT_FINDINGS };

struct option { /* NOLINT(clang-analyzer-optin.performance.Padding): tables list them in order */
    const char *name; /* NULL ends a list */
    char letter;
    const char *value_name; /* NULL for a switch */
    const char *help;
    const char **value;     /* a switch gets its own name */
    const char *bare_value; /* if set, the value is a number and may be left out */
    bool repeats;           /* its values are joined by commas */
    const char *choices;    /* values to complete, between commas */
};

/* A word that chooses what a command does. The usage line calls it ACTION. */
struct action {
    const char *name; /* NULL ends a list */
    const char *arguments, *help;
    const char *choices; /* for the words after it */
};

struct command {
    const char *name, *arguments, *summary;
    const char *examples; /* lines of shell, which a test runs */
    int (*main)(const struct command *command, char **words);
    bool takes_command;  /* options end at the first other word */
    const char *details; /* sentences for the help, after the summary */
    const struct action *actions;
    const char *choices; /* for what the usage line calls NAME... */
};

extern const struct command run_command, report_command, ops_command, host_command, memory_command,
    compare_command, export_command, sql_command, ctl_command, doctor_command, collector_command,
    device_reader_command;
extern const struct command summarize_command;
extern const struct command watch_command;
extern const struct command msprof_command, msleaks_command, systrace_command, links_command;

/*
 * Leaves the words that are no options at the start of `words`, ended by NULL. `more` may be
 * NULL. Exits after --help or a mistake.
 */
void command_parse(const struct command *command, char **words, const struct option *options,
                   const struct option *more);

/* Sets `attached` to a value within the word, as in --level=op or -oDIR. */
const struct option *command_find_option(const struct option *options, const struct option *more,
                                         const char *word, const char **attached);
/* `next` is the word after the option, or NULL. */
bool command_value_is_left_out(const struct option *option, const char *next);
bool command_has_action(const struct command *command, const char *word);

/* Each prints one line on standard error. */
void command_warn(const char *format, ...) PRINTF_LIKE(1, 2);
int command_fail(const struct error *err);
_Noreturn void command_misused(const struct command *command, const char *format, ...)
    PRINTF_LIKE(2, 3);

/* The same for each line that is not empty. */
void command_warn_lines(const char *lines);

/* Writes and frees `text`, and gives the exit status. A reader that has left is no failure. */
int command_print(struct buffer *text);
