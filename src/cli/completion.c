#include "cli/completion.h"

#include <stdlib.h>

static const char *typed;

void completion_ask(const char *word)
{
    typed = word;
}

bool completion_is_asked(void)
{
    return typed;
}

static _Noreturn void answer(const char *kind)
{
    struct buffer out = {0};
    buffer_printf(&out, "%s\n", kind);
    exit(command_print(&out));
}

/* Each name is for what follows the first `kept` bytes of the word. */
static _Noreturn void offer_after(size_t kept, const char *names)
{
    struct buffer out = {0};
    buffer_add_string(&out, "words\n");
    while (*(names += strspn(names, ", |"))) {
        struct text name = {names, strcspn(names, ", |")};
        if (text_starts_with(name, typed + kept))
            buffer_printf(&out, "%.*s%.*s\n", (int)kept, typed, (int)name.size, name.data);
        names += name.size;
    }
    exit(command_print(&out));
}

void completion_offer(const char *names)
{
    offer_after(0, names);
}

/* By what the help calls the value. */
static _Noreturn void offer_paths(const char *value_name)
{
    struct text name = {value_name, strspn(value_name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ")};
    if (text_is_listed(name, "FILE,PATH,PROGRAM,RUN,A,B,IN,OUT"))
        answer("files");
    answer(text_is_listed(name, "DIR") ? "directories" : "words");
}

static _Noreturn void offer_value(const struct option *option, const char *value)
{
    const char *comma = strcmp(option->value_name, "LIST") == 0 ? strrchr(value, ',') : NULL;
    if (option->choices)
        offer_after((size_t)((comma ? comma + 1 : value) - typed), option->choices);
    offer_paths(option->value_name);
}

static void list_options(struct buffer *names, const struct option *options)
{
    for (; options && options->name; options++)
        buffer_printf(names, "--%s,", options->name);
}

static _Noreturn void offer_options(const struct option *options, const struct option *more)
{
    const char *value = NULL;
    const struct option *option =
        typed[1] ? command_find_option(options, more, typed, &value) : NULL;
    if (value && option->value_name)
        offer_value(option, value);
    struct buffer names = {0};
    list_options(&names, options);
    list_options(&names, more);
    buffer_add_string(&names, "--help");
    completion_offer(buffer_string(&names));
}

static _Noreturn void offer_action(const struct action *actions, const char *chosen)
{
    struct buffer names = {0};
    for (; actions->name; actions++) {
        if (!chosen)
            buffer_printf(&names, "%s,", actions->name);
        else if (strcmp(chosen, actions->name) == 0)
            buffer_add_string(&names, actions->choices ?: "");
    }
    completion_offer(buffer_string(&names));
}

/* The usage line says what comes at each place. */
static _Noreturn void offer_operand(const struct command *command, char **operands, size_t count)
{
    const char *name = command->arguments;
    for (size_t place = 0;; place++) {
        name += strspn(name, " [");
        if (text_starts_with(text_of(name), "ACTION"))
            offer_action(command->actions, place < count ? operands[place] : NULL);
        if (text_starts_with(text_of(name), "NAME..."))
            completion_offer(command->choices);
        if (place == count)
            offer_paths(name);
        name += strcspn(name, " ");
    }
}

static _Noreturn void hand_over(char **words)
{
    size_t count = 0;
    while (words[count])
        count++;
    answer(xasprintf("command %zu", count + 1));
}

void completion_answer(const struct command *command, char **words, const struct option *options,
                       const struct option *more)
{
    char **operands = words;
    size_t count = 0;
    bool options_ended = false;
    for (; *words; words++) {
        if (options_ended || (*words)[0] != '-' || !(*words)[1]) {
            if (command->takes_command)
                hand_over(words);
            operands[count++] = *words;
            continue;
        }
        options_ended = strcmp(*words, "--") == 0;
        const char *value = NULL;
        const struct option *option = command_find_option(options, more, *words, &value);
        if (!option || !option->value_name || value ||
            command_value_is_left_out(option, words[1] ?: typed))
            continue;
        if (!*++words)
            offer_value(option, typed);
    }
    if (*typed == '-' && !options_ended)
        offer_options(options, more);
    if (command->takes_command)
        hand_over(words);
    offer_operand(command, operands, count);
}
