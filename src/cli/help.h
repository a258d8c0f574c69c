/* A command's help. scripts/man_page.py makes the man page of it. */
#pragma once

#include "cli/command.h"

bool help_is_option(const char *word);
/* A name and its text, which on a terminal wraps in its own column. */
void help_add_row(struct buffer *help, const char *name, size_t widest_name, const char *text);
void help_add_paragraph(struct buffer *help, const char *text);
void help_add_examples(struct buffer *help, const char *lines);

_Noreturn void help_show(const struct command *command, const struct option *options,
                         const struct option *more);
