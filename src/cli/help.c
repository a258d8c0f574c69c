#include "cli/help.h"

#include <stdlib.h>
#include <unistd.h>

#include "cli/terminal.h"

#define MARGIN 2
#define WIDEST_PARAGRAPH 100
#define NARROWEST_COLUMN 24

bool help_is_option(const char *word)
{
    return word && (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0);
}

void help_add_row(struct buffer *help, const char *name, size_t widest_name, const char *text)
{
    struct terminal terminal = terminal_at(STDOUT_FILENO);
    size_t indent = MARGIN + widest_name + MARGIN;
    /* In a pipe a row stays one line, for grep. */
    bool wraps = terminal.is_one && terminal.columns >= indent + NARROWEST_COLUMN;
    struct buffer column = {0};
    terminal_wrap(text_of(text), wraps ? terminal.columns - indent : SIZE_MAX, &column);
    for (struct text lines = buffer_text(&column); lines.size; name = "") {
        struct text line = terminal_next_line(&lines);
        buffer_printf(help, "%*s%-*s%.*s\n", MARGIN, "", (int)(indent - MARGIN), name,
                      (int)line.size, line.data);
    }
    buffer_free(&column);
}

void help_add_paragraph(struct buffer *help, const char *text)
{
    size_t columns = terminal_at(STDOUT_FILENO).columns;
    buffer_add_string(help, "\n");
    terminal_wrap(text_of(text), MIN(columns, WIDEST_PARAGRAPH), help);
}

void help_add_examples(struct buffer *help, const char *lines)
{
    buffer_add_string(help, "\nExamples:\n");
    for (struct text rest = text_of(lines); rest.size;) {
        struct text line = terminal_next_line(&rest);
        buffer_printf(help, "%*s%.*s\n", MARGIN, "", (int)line.size, line.data);
    }
}

static char *name_of_action(const struct action *action)
{
    return xasprintf("%s%s%s", action->name, *action->arguments ? " " : "", action->arguments);
}

static void add_actions(struct buffer *help, const struct action *actions)
{
    size_t widest = 0;
    for (const struct action *action = actions; action->name; action++)
        widest = MAX(widest, strlen(action->name) + 1 + strlen(action->arguments));
    buffer_add_string(help, "\nActions:\n");
    for (const struct action *action = actions; action->name; action++) {
        char *name = name_of_action(action);
        help_add_row(help, name, widest, action->help);
        free(name);
    }
}

static char *name_of_option(const struct option *option)
{
    char letter[] = {'-', option->letter, ',', '\0'};
    return xasprintf("%3s --%s %s", option->letter ? letter : "", option->name,
                     option->value_name ?: "");
}

static size_t widest_option(const struct option *options, size_t widest)
{
    for (; options && options->name; options++) {
        char *name = name_of_option(options);
        widest = MAX(widest, strlen(name));
        free(name);
    }
    return widest;
}

static void add_options(struct buffer *help, const struct option *options, size_t widest)
{
    for (; options && options->name; options++) {
        char *name = name_of_option(options);
        help_add_row(help, name, widest, options->help);
        free(name);
    }
}

void help_show(const struct command *command, const struct option *options,
               const struct option *more)
{
    struct buffer help = {0};
    buffer_printf(&help, "Usage: steptrace %s %s\n", command->name, command->arguments);
    char *about =
        xasprintf("%s.%s%s", command->summary, command->details ? " " : "", command->details ?: "");
    help_add_paragraph(&help, about);
    free(about);
    if (command->actions)
        add_actions(&help, command->actions);
    size_t widest = widest_option(more, widest_option(options, 0));
    buffer_add_string(&help, widest ? "\nOptions:\n" : "");
    add_options(&help, options, widest);
    add_options(&help, more, widest);
    help_add_examples(&help, command->examples);
    exit(command_print(&help));
}
