#include "import/json_scan.h"

#include <strings.h>

const char *json_scan_word(struct json_scan *scan, const char *at)
{
    static const char *const words[] = {"null", "true", "false", "nan", "inf", "infinity"};
    size_t size = 0;
    while ((unsigned char)((json_peek(scan, at + size) | ' ') - 'a') < 26)
        size++;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strlen(words[i]) == size && strncasecmp(words[i], at, size) == 0)
            return at + size;
    return json_scan_fail(scan, json_peek(scan, at + size) ? at : at + size, "expected a value");
}

const char *json_scan_items(struct json_scan *scan, const char *at)
{
    if (scan->depth++ == JSON_MAX_DEPTH)
        return json_scan_fail(scan, at, "the brackets are nested too deeply");
    char close = *at++ == '[' ? ']' : '}';
    struct json_member member;
    for (bool is_first = true; at && (at = json_scan_to_item(scan, at, close, is_first));
         is_first = false) {
        if (*at == close) {
            scan->depth--;
            return at + 1;
        }
        if (close == ']')
            at = json_scan_value(scan, at, &member.value);
        else if ((at = json_scan_key(scan, at, &member.key)))
            at = json_scan_member_value(scan, at, &member.value);
    }
    return NULL;
}

/* The value of \uXXXX, or -1. */
static int32_t code_unit(const char *at, const char *end)
{
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return -1;
    int32_t unit = 0;
    for (int i = 2; i < 6; i++) {
        int letter = (at[i] | ' ') - 'a';
        if (!json_is_digit(at[i]) && (letter < 0 || letter > 5))
            return -1;
        unit = unit * 16 + (json_is_digit(at[i]) ? at[i] - '0' : letter + 10);
    }
    return unit;
}

static char *put_utf8(char *to, int32_t point)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *to++ = (char)(leads[more] | point >> 6 * more);
    while (more--)
        *to++ = (char)(0x80 | (point >> 6 * more & 0x3f));
    return to;
}

size_t json_unescape(struct text text, char *to)
{
    static const char written[] = "\"\\/bfnrt", meant[] = "\"\\/\b\f\n\r\t";
    const char *at = text.data, *end = at + text.size, *first = to, *known;
    while (at < end) {
        int32_t point = code_unit(at, end);
        if (point >= 0) {
            at += 6;
            int32_t low = point >> 10 == 0xd800 >> 10 ? code_unit(at, end) : -1;
            if (low >= 0xdc00 && low < 0xe000) {
                point = 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff));
                at += 6;
            }
            to = put_utf8(to, point);
        } else if (*at == '\\' && end - at > 1 &&
                   (known = memchr(written, at[1], sizeof written - 1))) {
            *to++ = meant[known - written];
            at += 2;
        } else {
            *to++ = *at++;
        }
    }
    return (size_t)(to - first);
}
