#include "base/escape.h"

enum target { PLAIN, TERMINAL, JSON };

/* The size of the well-formed character of several bytes at `at`, or 0. */
static size_t wide_character_size(const uint8_t *at, size_t left)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t size = *at >= 0xf8 ? 0 : *at >= 0xf0 ? 4 : *at >= 0xe0 ? 3 : *at >= 0xc0 ? 2 : 0;
    if (!size || size > left)
        return 0;
    uint32_t code = *at & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3fU);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < smallest[size] || code > 0x10ffff || surrogate ? 0 : size;
}

/* A control character of several bytes, or one that breaks the line or turns text round; else 0. */
static uint32_t wide_control(const uint8_t *at, size_t size)
{
    uint32_t code = size == 2   ? (at[0] & 0x1fU) << 6 | (at[1] & 0x3fU)
                    : size == 3 ? (at[0] & 0xfU) << 12 | (at[1] & 0x3fU) << 6 | (at[2] & 0x3fU)
                                : 0;
    bool steers = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return code < 0xa0 || steers ? code : 0;
}

/* How many bytes at `at` may be copied as they are. */
static size_t safe_size(const uint8_t *at, size_t left, enum target target)
{
    if (*at >= 0x80) {
        size_t size = wide_character_size(at, left);
        return target != PLAIN && wide_control(at, size) ? 0 : size;
    }
    if (target == JSON)
        return *at >= ' ' && *at != 0x7f && *at != '"' && *at != '\\';
    return target == PLAIN || (*at >= ' ' && *at != 0x7f);
}

static void escape(struct buffer *out, struct text text, enum target target)
{
    const uint8_t *bytes = (const uint8_t *)text.data;
    size_t copied = 0;
    for (size_t at = 0; at < text.size;) {
        size_t size = safe_size(bytes + at, text.size - at, target);
        if (size) {
            at += size;
            continue;
        }
        buffer_add(out, bytes + copied, at - copied);
        size = target == JSON ? wide_character_size(bytes + at, text.size - at) : 0;
        if (target != JSON)
            buffer_printf(out, "\\x%02x", bytes[at]);
        else if (size)
            buffer_printf(out, "\\u%04x", wide_control(bytes + at, size));
        else if (bytes[at] >= 0x80)
            buffer_printf(out, "\\\\x%02x", bytes[at]);
        else if (bytes[at] < ' ' || bytes[at] == 0x7f)
            buffer_printf(out, "\\u%04x", bytes[at]);
        else
            buffer_printf(out, "\\%c", bytes[at]);
        copied = at += MAX(size, 1);
    }
    if (copied < text.size)
        buffer_add(out, bytes + copied, text.size - copied);
}

void escape_utf8(struct buffer *out, struct text text)
{
    escape(out, text, PLAIN);
}

void escape_for_terminal(struct buffer *out, struct text text)
{
    escape(out, text, TERMINAL);
}

void escape_json(struct buffer *out, struct text text)
{
    buffer_add_string(out, "\"");
    escape(out, text, JSON);
    buffer_add_string(out, "\"");
}
