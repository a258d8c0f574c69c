/* The command line of msLeaks, and of msMemScope after it. */
#pragma once

#include "cli/command.h"
#include "export/msleaks/dump.h"

struct msleaks_options {
    struct msleaks_dump_options dump;
    struct selection selection;
    const char *steps, *recording;
    char *output;
    char *inputs[2], *input_list; /* with --compare; the list owns both */
    bool finds_leaks, is_database, is_memscope, output_is_given, redacts;
    enum { LOG_INFO, LOG_WARNINGS, LOG_ERRORS } log_level;
};

/* Leaves the application in `words`, and warns of what cannot be honoured. Exits after a mistake.
 */
void msleaks_options_parse(struct msleaks_options *options, const struct command *command,
                           char **words);
