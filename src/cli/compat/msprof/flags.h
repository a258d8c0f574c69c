/* msprof's flags: their values, the modes that take them, and how far they are honoured. */
#pragma once

#include "cli/command.h"

#define MAX_MSPROF_FLAGS 80

enum msprof_mode {
    MODE_APPLICATION = 1,
    MODE_SYSTEM = 2,
    MODE_ATTACH = 4,
    MODE_EXPORT = 8,
    MODE_PARSE = 16,
    MODE_QUERY = 32,
    MODE_ANALYZE = 64,
};

struct msprof_flags {
    const struct command *command;
    const char *values[MAX_MSPROF_FLAGS];
    enum msprof_mode mode;
    char **application; /* the words after the flags */
};

/*
 * Exits after a mistake. Warns of each flag that the mode does not take, which is then as if not
 * given, and of each that is never honoured.
 */
void flags_parse(struct msprof_flags *flags, const struct command *command, char **words);
/* NULL if it was not given. */
const char *flags_value(const struct msprof_flags *flags, const char *name);
/* Whether it was given this value. */
bool flags_is(const struct msprof_flags *flags, const char *name, const char *value);
int64_t flags_number(const struct msprof_flags *flags, const char *name, int64_t otherwise);
/* Says nothing of a flag that is off or was not given. */
void flags_warn(const struct msprof_flags *flags, const char *name, const char *why);
