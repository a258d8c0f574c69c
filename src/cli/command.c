#include "cli/command.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/files.h"
#include "base/progress_bar.h"
#include "cli/completion.h"
#include "cli/help.h"

void command_warn(const char *format, ...)
{
    char message[2048];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    struct buffer line = {0};
    escape_for_terminal(&line, text_of(message));
    progress_bar_wipe();
    fprintf(stderr, "steptrace: %s\n", buffer_string(&line));
    buffer_free(&line);
}

void command_warn_lines(const char *lines)
{
    while (*(lines += strspn(lines, "\n"))) {
        size_t size = strcspn(lines, "\n");
        command_warn("%.*s", (int)size, lines);
        lines += size;
    }
}

int command_fail(const struct error *err)
{
    command_warn("%s", err->message);
    return EXIT_FAILED;
}

void command_misused(const struct command *command, const char *format, ...)
{
    char message[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    command_warn("%s (see 'steptrace %s --help')", message, command->name);
    exit(EXIT_USAGE);
}

int command_print(struct buffer *text)
{
    struct error err;
    int status = EXIT_DONE;
    progress_bar_wipe();
    if (files_write_all(STDOUT_FILENO, text->data, text->size) < 0 && errno != EPIPE) {
        error_from_errno(&err, "cannot write to standard output");
        status = command_fail(&err);
    }
    buffer_free(text);
    return status;
}

static const struct option *match(const struct option *options, const char *word,
                                  const char **attached)
{
    for (; options && options->name; options++) {
        size_t size = strlen(options->name);
        if (word[1] == '-' && strncmp(word + 2, options->name, size) == 0 &&
            (word[2 + size] == '\0' || word[2 + size] == '=')) {
            *attached = word[2 + size] ? word + 3 + size : NULL;
            return options;
        }
        if (word[1] == options->letter) {
            *attached = word[2] ? word + 2 : NULL;
            return options;
        }
    }
    return NULL;
}

const struct option *command_find_option(const struct option *options, const struct option *more,
                                         const char *word, const char **attached)
{
    return match(options, word, attached) ?: match(more, word, attached);
}

bool command_value_is_left_out(const struct option *option, const char *next)
{
    return option->bare_value && !(next && strspn(next, "0123456789"));
}

bool command_has_action(const struct command *command, const char *word)
{
    for (const struct action *action = command->actions; word && action && action->name; action++)
        if (strcmp(word, action->name) == 0)
            return true;
    return false;
}

void command_parse(const struct command *command, char **words, const struct option *options,
                   const struct option *more)
{
    if (completion_is_asked())
        completion_answer(command, words, options, more);
    char **kept = words;
    for (bool options_ended = false; *words; words++) {
        const char *word = *words, *value = NULL;
        /* A query may start with a comment. */
        bool is_comment = strncmp(word, "-- ", strlen("-- ")) == 0;
        if (options_ended || word[0] != '-' || !word[1] || is_comment) {
            *kept++ = *words;
            options_ended |= command->takes_command;
            continue;
        }
        if (strcmp(word, "--") == 0) {
            options_ended = true;
            continue;
        }
        if (help_is_option(word))
            help_show(command, options, more);
        const struct option *option = command_find_option(options, more, word, &value);
        if (!option)
            command_misused(command, "unknown option '%s'", word);
        if (!option->value_name && value)
            command_misused(command, "--%s takes no value", option->name);
        if (!value && command_value_is_left_out(option, words[1]))
            value = option->bare_value;
        if (option->value_name && !value)
            value = *++words;
        if (option->value_name && (!value || !*value || strcmp(value, "--") == 0))
            command_misused(command, "--%s needs a value: %s", option->name, option->value_name);
        if (option->repeats && *option->value)
            value = xasprintf("%s,%s", *option->value, value);
        *option->value = option->value_name ? value : option->name;
    }
    *kept = NULL;
}
