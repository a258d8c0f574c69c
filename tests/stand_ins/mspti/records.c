/* By the offsets of CANN's headers, and not by the probe's structs, so that they check those. */
#include "records.h"

#include <string.h>
#include <unistd.h>

#define PUT(offset, type, value) memcpy(record + (offset), &(type){value}, sizeof(type))

size_t record_size(uint32_t kind)
{
    static const size_t sizes[] = {0, 56, 56, 48, 56, 64, 56, 56, 24, 72, 48, 48, 48};
    return kind < sizeof sizes / sizeof *sizes ? sizes[kind] : 0;
}

void record_lay_out(uint8_t record[LARGEST_RECORD], const struct mspti_report *report)
{
    memset(record, 0xa5, LARGEST_RECORD);
    PUT(0, uint32_t, report->kind);
    if (report->kind == 9) {
        PUT(4, uint32_t, report->variant);
        PUT(8, uint64_t, report->amount);
        PUT(16, uint32_t, report->device);
        PUT(20, uint32_t, report->place);
        PUT(24, uint64_t, report->start);
        PUT(32, uint64_t, report->end);
        PUT(48, const char *, report->name);
        PUT(64, uint64_t, report->correlation);
    } else if (report->kind == 6 || report->kind == 7) {
        PUT(4, uint32_t, report->variant % 8);
        PUT(8, uint64_t, report->amount);
        PUT(16, uint64_t, report->start);
        PUT(24, uint64_t, report->end);
        PUT(32, uint32_t, report->device);
        PUT(36, uint32_t, report->place);
        PUT(40, uint64_t, report->correlation);
        PUT(48, uint8_t, report->variant >= 8);
    } else {
        int on_device = report->kind == 2 || report->kind == 4;
        PUT(4, uint64_t, report->start);
        PUT(12, uint64_t, report->end);
        PUT(20, uint32_t, on_device ? report->device : (uint32_t)getpid());
        PUT(24, uint32_t, report->place);
        if (report->kind != 4)
            PUT(28, uint64_t, report->correlation);
        /* A kernel's "type" is its kind of core, and not its operator's type. */
        PUT(36, const char *, report->kind == 2 ? "KERNEL_AIVEC" : report->name);
        if (report->kind == 2)
            PUT(44, const char *, report->name);
    }
}
