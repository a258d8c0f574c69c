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

/* How many of eight bytes come before any that is no printable ASCII, a quote or a backslash. */
static ALWAYS_INLINE size_t plain_in_word(const void *at)
{
    const uint64_t ones = 0x0101010101010101ULL;
    uint64_t word;
    memcpy(&word, at, sizeof word);
    /* Only a byte that sets its own high bit can carry into the next. */
    uint64_t others = word | (word + ones) | (word - ones * ' ') | ((word ^ ones * '"') - ones) |
                      ((word ^ ones * '\\') - ones);
    others &= ones * 0x80;
    return others ? (unsigned)__builtin_ctzll(others) / 8 : sizeof word;
}

static void escape(struct buffer *out, struct text text, enum target target)
{
    const uint8_t *bytes = (const uint8_t *)text.data;
    size_t copied = 0;
    for (size_t at = 0; at < text.size;) {
        size_t plain = text.size - at >= sizeof(uint64_t) ? plain_in_word(bytes + at) : 0;
        if (plain) {
            at += plain;
            continue;
        }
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
        else if (bytes[at] == '\n') /* between the frames of every stack */
            buffer_add_string(out, "\\u000a");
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

/* False unless it is all plain words, of which the last may overlap. */
static ALWAYS_INLINE bool copy_if_plain(uint8_t *to, struct text text)
{
    if (text.size < sizeof(uint64_t))
        return false;
    size_t last = text.size - sizeof(uint64_t);
    for (size_t at = 0;; at += sizeof(uint64_t)) {
        at = MIN(at, last);
        if (plain_in_word(text.data + at) < sizeof(uint64_t))
            return false;
        memcpy(to + at, text.data + at, sizeof(uint64_t));
        if (at == last)
            return true;
    }
}

void escape_json(struct buffer *out, struct text text)
{
    uint8_t *room = buffer_room(out, text.size + 2);
    if (copy_if_plain(room + 1, text)) {
        room[0] = room[text.size + 1] = '"';
        out->size += text.size + 2;
        return;
    }
    buffer_add_string(out, "\"");
    escape(out, text, JSON);
    buffer_add_string(out, "\"");
}
