#include "import/msleaks/row.h"

#include <strings.h>

#include "import/msleaks/attributes.h"

/* As microseconds, the years 2001 to 2286. As nanoseconds they would be in 1970. */
#define FIRST_EPOCH_US 1000000000000000LL
#define MODULE_SHIFT 56

enum dump_column {
    EVENT,
    TYPE,
    PID,
    THREAD,
    DEVICE,
    ADDRESS,
    TIME,
    TIME_US,
    NAME,
    ATTRIBUTES,
    PYTHON_STACK,
    NATIVE_STACK,
    /* Of the first generation. */
    FLAG,
    SIZE,
    USED,
    RESERVED,
};

const struct csv_column dump_columns[] = {
    [EVENT] = {"Event"},
    [TYPE] = {"Event Type"},
    [PID] = {"Process Id"},
    [THREAD] = {"Thread Id"},
    [DEVICE] = {"Device Id"},
    [ADDRESS] = {"Ptr|Addr"},
    [TIME] = {"Timestamp(ns)|Timestamp", CSV_OPTIONAL},
    [TIME_US] = {"Timestamp(us)", CSV_OPTIONAL},
    [NAME] = {"Name", CSV_OPTIONAL | CSV_HOLDS_COMMAS},
    [ATTRIBUTES] = {"Attr", CSV_OPTIONAL},
    [PYTHON_STACK] = {"Call Stack(Python)", CSV_OPTIONAL},
    [NATIVE_STACK] = {"Call Stack(C)", CSV_OPTIONAL},
    [FLAG] = {"Flag", CSV_OPTIONAL},
    [SIZE] = {"Size(byte)", CSV_OPTIONAL},
    [USED] = {"Total Allocated(byte)", CSV_OPTIONAL},
    [RESERVED] = {"Total Reserved(byte)", CSV_OPTIONAL},
    {0},
};

enum python_column { CALL_NAME, CALL_BEGIN, CALL_END, CALL_THREAD, CALL_PID };

const struct csv_column python_trace_columns[] = {
    [CALL_NAME] = {"FuncInfo", CSV_HOLDS_COMMAS},
    [CALL_BEGIN] = {"StartTime(ns)|StartTime(us)"},
    [CALL_END] = {"EndTime(ns)|EndTime(us)"},
    [CALL_THREAD] = {"Thread Id"},
    [CALL_PID] = {"Process Id"},
    {0},
};

/* The first that fits counts. A NULL type fits any. */
static const struct {
    const char *event, *type;
    enum row_kind kind;
} kinds[] = {
    {"MALLOC", NULL, ROW_ALLOCATE},
    {"FREE", NULL, ROW_FREE},
    {"ACCESS", NULL, ROW_ACCESS},
    {"OP_LAUNCH", "ATEN_START", ROW_OPERATOR_BEGIN},
    {"OP_LAUNCH", "ATEN_END", ROW_OPERATOR_END},
    {"OP_LAUNCH", "ATB_START", ROW_OPERATOR_BEGIN},
    {"OP_LAUNCH", "ATB_END", ROW_OPERATOR_END},
    {"KERNEL_LAUNCH", "KERNEL_LAUNCH", ROW_LAUNCH},
    {"KERNEL_LAUNCH", "KERNEL_START", ROW_CALL_BEGIN},
    {"KERNEL_LAUNCH", "KERNEL_END", ROW_CALL_END},
    {"KERNEL_LAUNCH", "KERNEL_EXECUTE_START", ROW_KERNEL_BEGIN},
    {"KERNEL_LAUNCH", "KERNEL_EXECUTE_END", ROW_KERNEL_END},
    {"KERNEL_LAUNCH", "KERNEL_EXCUTE_START", ROW_KERNEL_BEGIN},
    {"KERNEL_LAUNCH", "KERNEL_EXCUTE_END", ROW_KERNEL_END},
    {"MSTX", "Mark", ROW_MARK},
    {"MSTX", "Range_start", ROW_RANGE_BEGIN},
    {"MSTX", "Range_end", ROW_RANGE_END},
    {"SYSTEM", "STEP", ROW_STEP_END},
    {"SYSTEM", NULL, ROW_SYSTEM},
    {"OOM_DETAIL", "OOM_TRIGGER", ROW_OUT_OF_MEMORY},
    {"OOM_DETAIL", NULL, ROW_IGNORED},
    {"SNAPSHOT", NULL, ROW_IGNORED},
    {"CLEAN_UP", NULL, ROW_IGNORED},
    {"pytorch", "malloc", ROW_ALLOCATE},
    {"pytorch", "free", ROW_FREE},
    {"kernelLaunch", NULL, ROW_LAUNCH},
    {"aclItfRecord", NULL, ROW_SYSTEM},
};

static const struct {
    const char *name;
    enum pool pool;
} pools[] = {
    {"PTA", POOL_TENSOR}, {"pytorch", POOL_TENSOR},     {"MINDSPORE", POOL_TENSOR},
    {"HAL", POOL_DRIVER}, {"N/A", POOL_DRIVER},         {"PTA_WORKSPACE", POOL_WORKSPACE},
    {"ATB", POOL_ATB},    {"HOST_PINNED", POOL_DRIVER}, {"HOST", POOL_HEAP},
};

static bool is(struct text text, const char *word)
{
    return text.size == strlen(word) && strncasecmp(text.data, word, text.size) == 0;
}

static enum row_kind kind_of(struct text event, struct text type)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (is(event, kinds[i].event) && (!kinds[i].type || is(type, kinds[i].type)))
            return kinds[i].kind;
    return ROW_UNKNOWN;
}

/* POOL_COUNT for none. */
static enum pool pool_named(struct text name)
{
    for (size_t i = 0; i < COUNT_OF(pools); i++)
        if (is(name, pools[i].name))
            return pools[i].pool;
    return POOL_COUNT;
}

/* Some files say ns, or nothing, over microseconds. */
static int read_any_time(struct records *records, int column, int64_t *ns, struct error *err)
{
    if (records_time(records, column, 1, ns, err) < 0)
        return -1;
    if (*ns >= FIRST_EPOCH_US && time_is_plausible(saturating_multiply(*ns, NS_PER_US)))
        *ns *= NS_PER_US;
    return 0;
}

static int read_time(int64_t *ns, struct records *records, struct error *err)
{
    if (records_has_value(records, TIME))
        return read_any_time(records, TIME, ns, err);
    if (records_has_value(records, TIME_US))
        return records_time(records, TIME_US, NS_PER_US, ns, err);
    return records_fail(records, err, "the row has no Timestamp");
}

static int read_ids(struct row *row, struct records *records, int pid, int thread_column,
                    struct error *err)
{
    int64_t thread = 0;
    if (records_integer(records, pid, &row->pid, err) < 0 ||
        records_integer(records, thread_column, &thread, err) < 0)
        return -1;
    row->pid = MAX(row->pid, -1);
    row->thread = (uint32_t)thread;
    return 0;
}

static int read_device(struct row *row, struct records *records, struct error *err)
{
    struct text device = records_text(records, DEVICE);
    if (is(device, "host") || is(device, "cpu")) {
        row->device = HOST_DEVICE;
        return 0;
    }
    int result = records_integer(records, DEVICE, &row->device, err);
    /* 9999 stands for none. */
    if (row->device < 0 || row->device > MAX_DEVICE_NUMBER)
        row->device = -1;
    return result;
}

static int read_block(struct row *row, struct records *records, struct error *err)
{
    struct text attributes = row->attributes;
    uint64_t flag = 0;
    row->bytes = attribute_integer(attributes, "size", INT64_MIN);
    row->used_bytes = attribute_integer(attributes, "used", -1);
    row->reserved_bytes = attribute_integer(attributes, "total", -1);
    /* Within Attr, a spreadsheet has left the address as it was. */
    if (!attribute_number(attribute_find(attributes, "addr"), &row->address)) {
        if (!records_has_value(records, ADDRESS))
            return records_fail(records, err, "the block has no address");
        if (records_address(records, ADDRESS, &row->address, err) < 0)
            return -1;
    }
    if (records_integer(records, SIZE, &row->bytes, err) < 0 ||
        records_integer(records, USED, &row->used_bytes, err) < 0 ||
        records_integer(records, RESERVED, &row->reserved_bytes, err) < 0 ||
        records_address(records, FLAG, &flag, err) < 0)
        return -1;
    row->module = attribute_integer(attributes, "MID", flag ? (int64_t)(flag >> MODULE_SHIFT) : -1);
    if (row->kind == ROW_ALLOCATE && row->bytes < 0)
        return records_fail(records, err, "the allocation's size is missing, or no whole number");
    /* Older releases give a free a negative size. */
    row->bytes = row->bytes == INT64_MIN ? -1 : MAX(row->bytes, -row->bytes);
    return 0;
}

int row_read(struct row *row, struct records *records, struct error *err)
{
    struct text event = records_text(records, EVENT), type = records_text(records, TYPE);
    *row = (struct row){
        kind_of(event, type),
        pool_named(is(event, "pytorch") ? event
                   : type.size          ? type
                                        : text_of("N/A")),
        event,
        is(event, "kernelLaunch") ? type : records_text(records, NAME),
        records_text(records, ATTRIBUTES),
        records_text(records, PYTHON_STACK),
        records_text(records, NATIVE_STACK),
        .pid = -1,
        .device = -1,
    };
    bool is_block = row->kind == ROW_ALLOCATE || row->kind == ROW_FREE;
    if (is_block && row->pool == POOL_COUNT)
        row->kind = ROW_UNKNOWN;
    if (row->kind <= ROW_IGNORED)
        return 0;
    if (read_time(&row->time_ns, records, err) < 0 ||
        read_ids(row, records, PID, THREAD, err) < 0 || read_device(row, records, err) < 0)
        return -1;
    if (is_block && strncasecmp(type.data, "HOST", strlen("HOST")) == 0)
        row->device = HOST_DEVICE;
    if (row->kind == ROW_OUT_OF_MEMORY) {
        struct text pool = attribute_find(row->attributes, "pool");
        row->pool = pool_named(pool) == POOL_COUNT ? POOL_DRIVER : pool_named(pool);
        row->bytes = attribute_integer(row->attributes, "req_size", 0);
    }
    return is_block || row->kind == ROW_ACCESS ? read_block(row, records, err) : 0;
}

int row_read_python_call(struct row *row, int64_t *end_ns, struct records *records,
                         struct error *err)
{
    *row = (struct row){.name = records_text(records, CALL_NAME), .time_ns = -1, .pid = -1};
    *end_ns = -1;
    if ((records_has_value(records, CALL_BEGIN) &&
         read_any_time(records, CALL_BEGIN, &row->time_ns, err) < 0) ||
        (records_has_value(records, CALL_END) && read_any_time(records, CALL_END, end_ns, err) < 0))
        return -1;
    return read_ids(row, records, CALL_PID, CALL_THREAD, err);
}
