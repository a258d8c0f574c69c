/*
 * What share/bash-completion/completions/steptrace asks with `steptrace complete WORD...`, where
 * the last word is the one being typed. The answer's first line is one of:
 *
 *   words         The lines that follow are the candidates.
 *   files, directories
 *   command N     The last N words are a command of their own: the job's.
 */
#pragma once

#include "cli/command.h"

/* From here on, command_parse() answers for `word` and exits, so the command itself never runs. */
void completion_ask(const char *word);
bool completion_is_asked(void);

/* `names` has commas between them. */
_Noreturn void completion_offer(const char *names);
/* `words` are those before the one that was asked for. */
_Noreturn void completion_answer(const struct command *command, char **words,
                                 const struct option *options, const struct option *more);
