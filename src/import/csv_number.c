#include "import/csv_number.h"

#include "base/macros.h"

#define LONGEST_NUMBER 80
#define MOST_DIGITS 27
#define LARGEST_EXPONENT 999

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Leaves out what makes a spreadsheet keep it as text, and the spaces that group its digits. */
static bool copy_bare(struct text text, char bare[LONGEST_NUMBER])
{
    if (text.size > 3 && text_starts_with(text, "=\"") && text.data[text.size - 1] == '"')
        text = (struct text){text.data + 2, text.size - 3};
    size_t size = 0;
    for (size_t i = 0; i < text.size; i++) {
        struct text rest = {text.data + i, text.size - i};
        if (size + 1 == LONGEST_NUMBER || !*rest.data)
            return false;
        if (*rest.data == '\xc2' && text_starts_with(rest, "\u00a0"))
            i += 1;
        else if (*rest.data == '\xe2' && text_starts_with(rest, "\u202f"))
            i += 2;
        else if (*rest.data != ' ' && *rest.data != '\'')
            bare[size++] = *rest.data;
    }
    bare[size] = '\0';
    return true;
}

static size_t count_digits(const char *at)
{
    size_t count = 0;
    while (is_digit(at[count]))
        count++;
    return count;
}

/* 0 if the only mark groups digits, and -1 if nothing says whether it does. */
static int judge_only_mark(char mark, bool is_integer, const struct number_habits *habits)
{
    if (mark == '.')
        return habits->groups_by_dots || (is_integer && habits->delimiter == ';') ? 0 : '.';
    if (habits->groups_by_commas)
        return 0;
    if (habits->has_decimal_commas || habits->delimiter == ';')
        return ',';
    return is_integer ? 0 : -1;
}

static int find_decimal_mark(const char *at, bool is_integer, const struct number_habits *habits)
{
    size_t lead = count_digits(at);
    const char *first = at + lead, *last = first;
    if (*first != '.' && *first != ',')
        return 0;
    for (const char *next = first; *next == '.' || *next == ','; next += 1 + count_digits(next + 1))
        last = next;
    if (last != first)
        return *last == *first ? 0 : *last;
    bool may_group =
        lead >= 1 && lead <= 3 && *at != '0' && count_digits(last + 1) == 3 && !last[4];
    return may_group ? judge_only_mark(*last, is_integer, habits) : *last;
}

static const char *read_exponent(const char *at, struct decimal *number)
{
    bool is_negative = *at == '-';
    at += *at == '-' || *at == '+';
    if (!is_digit(*at))
        return NULL;
    int exponent = 0;
    for (; is_digit(*at); at++)
        exponent = MIN(exponent * 10 + (*at - '0'), LARGEST_EXPONENT);
    number->exponent += is_negative ? -exponent : exponent;
    number->is_scientific = true;
    return at;
}

enum decimal_verdict decimal_read(struct text text, bool is_integer, struct number_habits *habits,
                                  struct decimal *number)
{
    char bare[LONGEST_NUMBER] = "";
    *number = (struct decimal){0};
    if (!copy_bare(text, bare))
        return DECIMAL_MALFORMED;
    const char *at = bare + (*bare == '-' || *bare == '+');
    int mark = find_decimal_mark(at, is_integer, habits);
    if (mark < 0)
        return DECIMAL_AMBIGUOUS;
    bool has_digit = false, in_fraction = false;
    char grouping = 0;
    int kept = 0, groups = 0;
    for (;; at++) {
        if (is_digit(*at)) {
            has_digit = true;
            if (kept < MOST_DIGITS) {
                number->digits = number->digits * 10 + (*at - '0');
                kept += number->digits != 0;
                number->exponent -= in_fraction;
            } else {
                number->exponent += !in_fraction;
            }
        } else if (in_fraction || (*at != '.' && *at != ',')) {
            break;
        } else if (*at == mark) {
            in_fraction = true;
        } else if (has_digit && count_digits(at + 1) == 3) {
            grouping = *at;
            groups++;
        } else {
            return DECIMAL_MALFORMED;
        }
    }
    if (*at == 'e' || *at == 'E')
        at = read_exponent(at + 1, number);
    if (!has_digit || !at || *at)
        return DECIMAL_MALFORMED;
    if (*bare == '-')
        number->digits = -number->digits;
    habits->has_decimal_commas |= mark == ',';
    if (groups + in_fraction > 1) {
        habits->groups_by_commas |= grouping == ',';
        habits->groups_by_dots |= grouping == '.';
    }
    return DECIMAL_READ;
}

bool decimal_scale(struct decimal number, int64_t scale, int64_t *value, bool *is_exact)
{
    __int128 size = number.digits < 0 ? -number.digits : number.digits, most = (__int128)1 << 126;
    if (scale <= 0 || size > most / scale)
        return false;
    size *= scale;
    for (int i = 0; i < number.exponent && size; i++) {
        if (size > INT64_MAX)
            return false;
        size *= 10;
    }
    __int128 divisor = 1;
    for (int i = 0; i < -number.exponent; i++) {
        if (divisor < most / 10)
            divisor *= 10;
        else
            size /= 10;
    }
    *is_exact = size % divisor == 0;
    size = (size + divisor / 2) / divisor;
    if (size > INT64_MAX)
        return false;
    *value = (int64_t)(number.digits < 0 ? -size : size);
    return true;
}
