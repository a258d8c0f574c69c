#include "cli/compat/msprof/flags.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/number_list.h"
#include "cli/compat/msprof/flag_table.h"

#define MAX_PATH_SIZE 1024
#define MAX_CUSTOM_REGISTERS 8
#define OFFLINE (MODE_EXPORT | MODE_PARSE | MODE_QUERY | MODE_ANALYZE)

static size_t index_of(const char *name)
{
    for (size_t i = 0; msprof_flag_table[i].name; i++)
        if (strcmp(msprof_flag_table[i].name, name) == 0)
            return i;
    abort();
}

const char *flags_value(const struct msprof_flags *flags, const char *name)
{
    return flags->values[index_of(name)];
}

bool flags_is(const struct msprof_flags *flags, const char *name, const char *value)
{
    const char *given = flags_value(flags, name);
    return given && strcmp(given, value) == 0;
}

int64_t flags_number(const struct msprof_flags *flags, const char *name, int64_t otherwise)
{
    return flags_value(flags, name) ? number_parse(flags_value(flags, name)) : otherwise;
}

static bool asks_for_something(const struct msprof_flags *flags, const char *name)
{
    return flags_value(flags, name) && !flags_is(flags, name, "off");
}

void flags_warn(const struct msprof_flags *flags, const char *name, const char *why)
{
    if (asks_for_something(flags, name))
        command_warn("--%s=%s is not honoured: %s", name, flags_value(flags, name), why);
}

static bool is_in_range(const struct msprof_flag *flag, struct text digits)
{
    char string[24];
    text_copy(string, sizeof string, digits);
    int64_t number = digits.size < sizeof string ? number_parse(string) : -1;
    return number >= flag->lowest && number <= flag->highest;
}

/* For a list without `choices`, the items are numbers. Gives their count, or 0 if one is bad. */
static size_t count_items(const struct msprof_flag *flag, const char *list)
{
    for (size_t count = 1;; count++) {
        struct text item = {list, strcspn(list, ",")};
        if (!(flag->choices ? text_is_listed(item, flag->choices) : is_in_range(flag, item)))
            return 0;
        if (!list[item.size])
            return count;
        list += item.size + 1;
    }
}

static bool is_custom_metric(const char *value)
{
    if (!text_starts_with(text_of(value), "Custom:"))
        return false;
    const char *at = strchr(value, ':');
    for (int count = 0; count < MAX_CUSTOM_REGISTERS; count++) {
        char *end;
        if (strtol(++at, &end, 0) < 0 || end == at || (*end && *end != ','))
            return false;
        if (!*(at = end))
            return true;
    }
    return false;
}

static bool is_plain_path(const char *path)
{
    for (const char *at = path; *at; at++)
        if ((unsigned char)*at < ' ' || strchr("\x7f\"'`\\%<>|&$;", *at))
            return false;
    return strlen(path) <= MAX_PATH_SIZE;
}

static bool is_valid(const struct msprof_flag *flag, const char *value)
{
    struct text text = text_of(value);
    switch (flag->kind) {
    case TAKES_CHOICE:
        return text_is_listed(text, flag->choices);
    case TAKES_METRIC:
        return text_is_listed(text, flag->choices) || is_custom_metric(value);
    case TAKES_NUMBER:
        return is_in_range(flag, text);
    case TAKES_MEGABYTES:
        return text.size > 2 && strcmp(value + text.size - 2, "MB") == 0 &&
               is_in_range(flag, (struct text){value, text.size - 2});
    case TAKES_DEVICES:
        return strcmp(value, "all") == 0 || (count_items(flag, value) && text.size < 256);
    case TAKES_LIST:
        return count_items(flag, value);
    case TAKES_PATH:
        return is_plain_path(value);
    case TAKES_NAMES:
        return text.size < MAX_PATH_SIZE && !strchr(value, '\n');
    default:
        return true;
    }
}

static char *describe_values(const struct msprof_flag *flag)
{
    switch (flag->kind) {
    case TAKES_CHOICE:
        return xasprintf("one of %s", flag->choices);
    case TAKES_METRIC:
        return xasprintf("one of %s, or Custom: and up to 8 registers", flag->choices);
    case TAKES_NUMBER:
        return xasprintf("a whole number from %" PRId64 " to %" PRId64, flag->lowest,
                         flag->highest);
    case TAKES_MEGABYTES:
        return xasprintf("%" PRId64 "MB to %" PRId64 "MB", flag->lowest, flag->highest);
    case TAKES_DEVICES:
        return xasprintf("all, or numbers up to %" PRId64 " between commas", flag->highest);
    case TAKES_LIST:
        return flag->choices ? xasprintf("any of %s", flag->choices)
                             : xstrdup("process ids between commas");
    case TAKES_PATH:
        return xstrdup("a path of up to 1,024 bytes, without control characters, quotes or any "
                       "of \\ % < > | & $ ;");
    default:
        return xstrdup("one line of under 1,024 bytes");
    }
}

static bool has_application(const struct msprof_flags *flags)
{
    return *flags->application || flags_value(flags, "application");
}

static const struct {
    const char *name;
    enum msprof_mode mode;
} offline_modes[] = {{"export", MODE_EXPORT},
                     {"parse", MODE_PARSE},
                     {"query", MODE_QUERY},
                     {"analyze", MODE_ANALYZE}};

static void refuse_together(const struct msprof_flags *flags, const char *name, const char *other)
{
    if (asks_for_something(flags, name) && asks_for_something(flags, other))
        command_misused(flags->command, "--%s cannot go with --%s", name, other);
}

static void require(const struct msprof_flags *flags, const char *name, bool is_met,
                    const char *what)
{
    if (asks_for_something(flags, name) && !is_met)
        command_misused(flags->command, "--%s needs %s", name, what);
}

static enum msprof_mode choose_mode(const struct msprof_flags *flags)
{
    if (has_application(flags))
        return MODE_APPLICATION;
    if (flags_value(flags, "pid"))
        return MODE_ATTACH;
    for (size_t i = 0; i < COUNT_OF(offline_modes); i++) {
        if (!flags_is(flags, offline_modes[i].name, "on"))
            continue;
        for (size_t other = i + 1; other < COUNT_OF(offline_modes); other++)
            refuse_together(flags, offline_modes[i].name, offline_modes[other].name);
        require(flags, offline_modes[i].name, flags_value(flags, "output"),
                "--output, with a PROF directory or its parent");
        return offline_modes[i].mode;
    }
    return MODE_SYSTEM;
}

static void check_collection(const struct msprof_flags *flags)
{
    bool has_app = has_application(flags), marks = flags_is(flags, "msproftx", "on");
    if (*flags->application && flags_value(flags, "application"))
        command_misused(flags->command, "--application is given, and '%s' is a second application",
                        *flags->application);
    require(flags, "pid", flags_is(flags, "dynamic", "on"), "--dynamic=on");
    require(flags, "dynamic", has_app != (flags_value(flags, "pid") != NULL),
            "an application or --pid, and not both");
    refuse_together(flags, "dynamic", "delay");
    refuse_together(flags, "dynamic", "duration");
    require(flags, "delay", has_app, "an application");
    require(flags, "duration", has_app, "an application");
    refuse_together(flags, "mstx-domain-include", "mstx-domain-exclude");
    require(flags, "mstx-domain-include", marks, "--msproftx=on");
    require(flags, "mstx-domain-exclude", marks, "--msproftx=on");
    if (flags->mode != MODE_SYSTEM)
        return;
    require(flags, "host-sys", flags_value(flags, "host-sys-pid"),
            "an application or --host-sys-pid");
    if (!flags_value(flags, "sys-period"))
        command_misused(flags->command, "give an application, or --sys-period to do without one");
    require(flags, "sys-period",
            flags_value(flags, "sys-devices") || flags_value(flags, "host-sys") ||
                flags_value(flags, "host-sys-usage"),
            "--sys-devices, --host-sys or --host-sys-usage");
}

static void check_offline(const struct msprof_flags *flags)
{
    static const char *const for_text[] = {"iteration-id", "model-id", "summary-format", "clear",
                                           "reports"};
    require(flags, "rule", flags->mode == MODE_ANALYZE, "--analyze=on");
    require(flags, "clear", flags->mode & (MODE_EXPORT | MODE_ANALYZE),
            "--export=on or --analyze=on");
    if (flags->mode != MODE_EXPORT)
        return;
    for (size_t i = 0; i < COUNT_OF(for_text); i++)
        require(flags, for_text[i], !flags_is(flags, "type", "db"), "--type=text");
    require(flags, "iteration-id", flags_value(flags, "model-id"),
            "--model-id, which is 4294967295 for steps");
    require(flags, "model-id", flags_value(flags, "iteration-id"), "--iteration-id");
}

static const char *why_not_in(enum msprof_mode mode)
{
    return mode == MODE_APPLICATION ? "it has no effect with an application"
           : mode == MODE_SYSTEM    ? "it has no effect with --sys-period"
           : mode == MODE_ATTACH    ? "it has no effect on a job that is already running"
                                 : "it has no effect in this mode, on data that has been collected";
}

static void read_words(struct msprof_flags *flags, char **words)
{
    struct option options[MAX_MSPROF_FLAGS + 1] = {0};
    for (size_t i = 0; msprof_flag_table[i].name; i++) {
        const struct msprof_flag *flag = &msprof_flag_table[i];
        options[i] = (struct option){
            flag->name,        0,
            flag->value_name,  xasprintf("[%s] %s", flag_state_name(flag->state), flag->help),
            &flags->values[i], .choices = flag->choices};
    }
    command_parse(flags->command, words, options, NULL);
    for (size_t i = 0; msprof_flag_table[i].name; i++) {
        const struct msprof_flag *flag = &msprof_flag_table[i];
        free((char *)options[i].help);
        if (flags->values[i] && !is_valid(flag, flags->values[i]))
            command_misused(flags->command, "--%s: '%.200s' is not valid: use %s", flag->name,
                            flags->values[i], describe_values(flag));
    }
}

void flags_parse(struct msprof_flags *flags, const struct command *command, char **words)
{
    *flags = (struct msprof_flags){command, .application = words};
    read_words(flags, words);
    flags->mode = choose_mode(flags);
    if (flags->mode & OFFLINE)
        check_offline(flags);
    else
        check_collection(flags);
    const char *python = flags_value(flags, "python-path");
    if (python && access(python, X_OK) < 0)
        command_misused(command, "--python-path: %s cannot be run", python);
    for (size_t i = 0; msprof_flag_table[i].name; i++) {
        const struct msprof_flag *flag = &msprof_flag_table[i];
        if (!(flag->modes & flags->mode)) {
            flags_warn(flags, flag->name, why_not_in(flags->mode));
            flags->values[i] = NULL;
        } else if (flag->state == FLAG_NOT_HONOURED) {
            flags_warn(flags, flag->name, flag->help);
        }
    }
}
