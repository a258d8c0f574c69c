/* Decimal numbers as programs and spreadsheets write them, read exactly. */
#pragma once

#include "base/text.h"

/* What a file's numbers have shown so far. Only "1,234" and "1.234" need it. */
struct number_habits {
    char delimiter;
    bool has_decimal_commas, groups_by_commas, groups_by_dots;
};

/* digits * 10^exponent, with as many digits as were written. */
struct decimal {
    __int128 digits;
    int exponent;
    bool is_scientific;
};

enum decimal_verdict { DECIMAL_READ, DECIMAL_AMBIGUOUS, DECIMAL_MALFORMED };

enum decimal_verdict decimal_read(struct text text, bool is_integer, struct number_habits *habits,
                                  struct decimal *number);
/* The number times `scale`, rounded. False on overflow. */
bool decimal_scale(struct decimal number, int64_t scale, int64_t *value, bool *is_exact);
