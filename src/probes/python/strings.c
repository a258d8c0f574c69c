#include "probes/python/strings.h"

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

struct text python_read_string(const char *string, char *room, size_t capacity)
{
    size_t length, ascii_offset = py.minor_version >= 12 ? 40 : 48;
    memcpy(&length, string + LENGTH_OFFSET, sizeof length);
    unsigned state = (uint8_t)string[STATE_OFFSET], width = state >> 2 & 7;
    if (!(state & STATE_COMPACT) || width > sizeof(uint32_t))
        return text_of("?");
    if (state & STATE_ASCII)
        return (struct text){string + ascii_offset, MIN(length, capacity)};
    const char *characters = string + (py.minor_version >= 12 ? 56 : 72);
    size_t size = 0;
    for (size_t i = 0; i < length && size + 4 <= capacity; i++) {
        uint32_t code = 0;
        memcpy(&code, characters + i * width, width);
        size += put_utf8(room + size, code);
    }
    return (struct text){room, size};
}

bool python_check_strings(PyObject *globals)
{
    static const char *const samples[] = {"'plain text'", "'caf\\xe9 au lait'",
                                          "'\\u6b65 of two bytes'", "'\\U0001f680 of four'"};
    bool all_match = true;
    for (size_t i = 0; all_match && i < COUNT_OF(samples); i++) {
        char room[16];
        PyObject *string = python_evaluate(samples[i], PYTHON_EVAL_INPUT, globals);
        struct text read =
            string ? python_read_string((const char *)string, room, sizeof room) : text_of("");
        struct text expected = python_text(string);
        all_match = read.size >= 8 && read.size <= expected.size &&
                    memcmp(read.data, expected.data, read.size) == 0;
        py.Py_DecRef(string);
    }
    return all_match;
}
