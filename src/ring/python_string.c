#include "ring/python_string.h"

#include "base/macros.h"

enum { LENGTH_OFFSET = 16, STATE_OFFSET = 32 };
enum { STATE_COMPACT = 1 << 5, STATE_ASCII = 1 << 6 };

static size_t put_utf8(char *to, uint32_t code)
{
    /* A file name's bytes that are not UTF-8 are kept as these surrogates. */
    if (code < 0x80 || (code >= 0xdc80 && code <= 0xdcff)) {
        *to = (char)code;
        return 1;
    }
    size_t size = code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t i = size - 1; i > 0; i--, code >>= 6)
        to[i] = (char)(0x80 | (code & 0x3f));
    *to = (char)(0xff00 >> size | code);
    return size;
}

struct characters {
    size_t offset, count, width; /* no width if they are not in the object */
    bool ascii;
};

static struct characters find_characters(const char *head, int minor_version, size_t limit)
{
    size_t length;
    memcpy(&length, head + LENGTH_OFFSET, sizeof length);
    unsigned state = (uint8_t)head[STATE_OFFSET], width = state >> 2 & 7;
    if (!(state & STATE_COMPACT) || width > sizeof(uint32_t))
        return (struct characters){0};
    if (state & STATE_ASCII)
        return (struct characters){minor_version >= 12 ? 40 : 48, MIN(length, limit), 1, true};
    return (struct characters){minor_version >= 12 ? 56 : 72, MIN(length, limit), width};
}

size_t python_string_extent(const char *head, int minor_version, size_t capacity)
{
    struct characters found = find_characters(head, minor_version, capacity);
    return MAX(found.offset + found.count * found.width, PYTHON_STRING_HEAD);
}

struct text python_string_text(const char *string, int minor_version, char *room, size_t capacity)
{
    struct characters found = find_characters(string, minor_version, capacity);
    if (!found.width)
        return text_of("?");
    if (found.ascii)
        return (struct text){string + found.offset, found.count};
    size_t size = 0;
    for (size_t i = 0; i < found.count && size + 4 <= capacity; i++) {
        uint32_t code = 0;
        memcpy(&code, string + found.offset + i * found.width, found.width);
        size += put_utf8(room + size, code);
    }
    return (struct text){room, size};
}
