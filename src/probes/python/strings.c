#include "probes/python/strings.h"

#include "base/macros.h"
#include "ring/python_string.h"

struct text python_read_string(const char *string, char *room, size_t capacity)
{
    return python_string_text(string, py.minor_version, room, capacity);
}

bool python_check_strings(void)
{
    static const char *const samples[] = {"plain text", u8"caf\u00e9 au lait",
                                          u8"\u6b65 of two bytes", u8"\U0001f680 of four"};
    bool all_match = true;
    for (size_t i = 0; all_match && i < COUNT_OF(samples); i++) {
        char room[16];
        PyObject *string = py.Py_BuildValue("s", samples[i]);
        struct text read =
            string ? python_read_string((const char *)string, room, sizeof room) : text_of("");
        struct text expected = python_text(string);
        all_match = read.size >= 8 && read.size <= expected.size &&
                    memcmp(read.data, expected.data, read.size) == 0;
        py.Py_DecRef(string);
    }
    return all_match;
}
