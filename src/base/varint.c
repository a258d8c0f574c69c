#include "base/varint.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "scan_varint() loads whole words");

struct scanned_varint varint_scan_slowly(const uint8_t *at, const uint8_t *end)
{
    uint64_t value = 0;
    /* A time since the epoch takes nine bytes. */
    if (end - at > (ptrdiff_t)sizeof value && at[sizeof value] < 0x80) {
        uint64_t word;
        memcpy(&word, at, sizeof word);
        if (!(~word & 0x8080808080808080ULL))
            return (struct scanned_varint){varint_from_word(word) | (uint64_t)at[sizeof word] << 56,
                                           at + sizeof word + 1};
    }
    for (unsigned shift = 0; shift < 64 && at < end; shift += 7) {
        value |= (uint64_t)(*at & 0x7f) << shift;
        if (*at++ < 0x80)
            return (struct scanned_varint){value, at};
    }
    return (struct scanned_varint){0};
}
