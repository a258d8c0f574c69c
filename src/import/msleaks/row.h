/* One row of a dump, in the same terms for every generation. */
#pragma once

#include "import/msleaks/records.h"
#include "model/event.h"

#define HOST_DEVICE (-2)
#define MAX_DEVICE_NUMBER 4095

enum row_kind {
    ROW_UNKNOWN,
    ROW_IGNORED, /* it says nothing that other rows don't */
    ROW_ALLOCATE,
    ROW_FREE,
    ROW_ACCESS,
    ROW_OUT_OF_MEMORY,
    ROW_OPERATOR_BEGIN,
    ROW_OPERATOR_END,
    ROW_CALL_BEGIN, /* ATB's call of a kernel, on the host */
    ROW_CALL_END,
    ROW_LAUNCH,
    ROW_KERNEL_BEGIN,
    ROW_KERNEL_END,
    ROW_MARK,
    ROW_RANGE_BEGIN,
    ROW_RANGE_END,
    ROW_STEP_END,
    ROW_SYSTEM,
};

/* Numbers that the row lacks are -1. */
struct row {
    enum row_kind kind;
    enum pool pool;
    struct text event, name, attributes, python_stack, native_stack;
    int64_t time_ns, pid, device;
    uint32_t thread;
    uint64_t address;
    int64_t bytes, used_bytes, reserved_bytes, module;
};

extern const struct csv_column dump_columns[], python_trace_columns[];

/* Of the current record. */
int row_read(struct row *row, struct records *records, struct error *err);
/* A call in a Python trace. An end that it lacks is -1. */
int row_read_python_call(struct row *row, int64_t *end_ns, struct records *records,
                         struct error *err);
