#include "base/formula.h"

#include "base/macros.h"

static bool is_one_of(char byte, const char *bytes)
{
    return byte && strchr(bytes, byte);
}

static bool is_negative_number(struct text text)
{
    size_t digits = 0, points = 0;
    for (size_t i = 1; i < text.size; i++) {
        digits += text.data[i] >= '0' && text.data[i] <= '9';
        points += text.data[i] == '.';
    }
    return text.data[0] == '-' && digits && points <= 1 && 1 + digits + points == text.size;
}

/* Apostrophes are passed over so that a reader can always tell ours from the text's own. */
bool starts_like_a_formula(struct text text)
{
    /* Spreadsheets set to Chinese or Japanese also take the full-width signs. */
    static const char *const signs[] = {"=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20"};
    if (!text.size || is_negative_number(text))
        return false;
    while (text.size && is_one_of(*text.data, " \t\r\n'"))
        text = (struct text){text.data + 1, text.size - 1};
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (text.size && *text.data == *signs[i] && text_starts_with(text, signs[i]))
            return true;
    return false;
}
