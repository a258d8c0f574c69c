/* One row for each of msprof's flags. A test checks them against docs/peers/msprof.md. */
#pragma once

#include <stdint.h>

enum flag_kind {
    TAKES_CHOICE,
    TAKES_METRIC,
    TAKES_NUMBER,
    TAKES_MEGABYTES,
    TAKES_DEVICES,
    TAKES_LIST,
    TAKES_PATH,
    TAKES_NAMES,
    TAKES_TEXT,
};

enum flag_state {
    FLAG_HONOURED,
    FLAG_PARTLY_HONOURED,
    FLAG_NEEDS_DEVICE,
    FLAG_NEEDS_CANN,
    FLAG_NOT_HONOURED
};

struct msprof_flag { /* NOLINT(clang-analyzer-optin.performance.Padding): as the table lists them */
    const char *name; /* NULL ends the table */
    unsigned modes;
    enum flag_state state;
    const char *help; /* for one that is not honoured, why */
    enum flag_kind kind;
    const char *value_name, *choices; /* the second between commas */
    int64_t lowest, highest;
};

extern const struct msprof_flag msprof_flag_table[];

const char *flag_state_name(enum flag_state state);
