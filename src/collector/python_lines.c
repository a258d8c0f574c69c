#include "collector/python_lines.h"

enum { NO_LINE_IN_3_10 = -128 };
/* The kinds of entry from 3.11. Those below ONE_LINE stay on the line. */
enum { ONE_LINE = 10, NO_COLUMNS = 13, LONG_FORM, NO_LOCATION, ENTRY_START = 0x80 };

/* Pairs of how far the next line's code is, and how far that line is. */
static int64_t line_before_3_10(const uint8_t *at, const uint8_t *end, int64_t line,
                                uint32_t offset)
{
    for (uint64_t reached = 0; end - at >= 2 && (reached += at[0]) <= offset; at += 2)
        line += (int8_t)at[1];
    return line;
}

/* Pairs of a size of code, and how far its line is from the last. */
static int64_t line_in_3_10(const uint8_t *at, const uint8_t *end, int64_t line, uint32_t offset)
{
    for (uint64_t reached = 0; end - at >= 2; at += 2) {
        bool has_line = (int8_t)at[1] != NO_LINE_IN_3_10;
        line += has_line ? (int8_t)at[1] : 0;
        if ((reached += at[0]) > offset)
            return has_line ? line : 0;
    }
    return 0;
}

/* Six bits a byte, lowest first, and the sign lowest of all. */
static int64_t signed_varint(const uint8_t *at, const uint8_t *end)
{
    int64_t value = 0;
    for (int shift = 0; at < end && shift < 36; at++, shift += 6) {
        value |= (int64_t)(*at & 0x3f) << shift;
        if (!(*at & 0x40))
            break;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

static int64_t line_from_3_11(const uint8_t *at, const uint8_t *end, int64_t line, uint32_t offset)
{
    for (uint64_t reached = 0; at < end; at++) {
        if (!(*at & ENTRY_START))
            continue;
        int kind = *at >> 3 & 0xf;
        if (kind == NO_COLUMNS || kind == LONG_FORM)
            line += signed_varint(at + 1, end);
        else if (kind >= ONE_LINE && kind < NO_COLUMNS)
            line += kind - ONE_LINE;
        if ((reached += 2 * ((*at & 7ULL) + 1)) > offset)
            return kind == NO_LOCATION ? 0 : line;
    }
    return 0;
}

uint32_t python_line_at(struct text table, int minor_version, int32_t first_line, uint32_t offset)
{
    const uint8_t *at = (const uint8_t *)table.data, *end = at + table.size;
    int64_t line = minor_version >= 11   ? line_from_3_11(at, end, first_line, offset)
                   : minor_version == 10 ? line_in_3_10(at, end, first_line, offset)
                                         : line_before_3_10(at, end, first_line, offset);
    return line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
}
