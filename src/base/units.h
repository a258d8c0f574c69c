/* Numbers as people read them. */
#pragma once

#include <stdint.h>

/* Returned by value, so that a call can stand inside a printf. */
struct label {
    char text[56];
};

/* "33.1 ms"; "-" for a negative value. */
struct label duration_label(int64_t ns);
/* "1.50 MiB"; with a minus sign if negative. */
struct label bytes_label(int64_t bytes);
/* "1.5 MB", in the powers of ten that limits are given in. */
struct label size_limit_label(int64_t bytes);
/* "12,345" */
struct label count_label(int64_t count);
/* "12%" */
struct label share_label(int64_t part, int64_t whole);

/* "20261225-060250" */
struct label utc_label(int64_t seconds_since_epoch);

static inline const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}
