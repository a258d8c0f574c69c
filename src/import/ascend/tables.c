#include "import/ascend/tables.h"

#include <inttypes.h>
#include <stdlib.h>

#include "import/csv.h"

#define KB 1024LL
#define MB (1024 * KB)
#define NO_MODEL UINT32_MAX

/* Every table's first column. */
enum { DEVICE };
#define DEVICE_COLUMN [DEVICE] = {"Device_id|Device Type|Device", CSV_OPTIONAL}

static struct text text_or_empty(const struct csv *csv, int column)
{
    return csv_has_value(csv, column) ? csv_text(csv, column) : text_of("");
}

/* "3" or "NPU:3". */
static uint32_t device_of(const struct capture *capture, const struct csv *csv)
{
    const char *text = csv_text(csv, DEVICE).data, *digits = text + strcspn(text, "0123456789");
    return *digits ? (uint32_t)strtoul(digits, NULL, 10) : capture->device;
}

static int read_interval(struct csv *csv, int start, int duration, int64_t *begin_ns,
                         int64_t *end_ns, struct error *err)
{
    int64_t ns = 0;
    if (csv_time(csv, start, NS_PER_US, begin_ns, err) < 0 ||
        csv_scaled(csv, duration, NS_PER_US, &ns, err) < 0)
        return -1;
    *end_ns = saturating_add(*begin_ns, ns);
    return 0;
}

enum { OP_NAME = 1, OP_TYPE, OP_CORE, OP_START, OP_DURATION, OP_STREAM, OP_STEP };
static const struct csv_column operator_columns[] = {
    DEVICE_COLUMN,
    [OP_NAME] = {"Op Name|Name"},
    [OP_TYPE] = {"OP Type|Type"},
    [OP_CORE] = {"Task Type|Accelerator Core"},
    [OP_START] = {"Task Start Time(us)|Start Time(us)"},
    [OP_DURATION] = {"Task Duration(us)|Duration(us)"},
    [OP_STREAM] = {"Stream ID", CSV_OPTIONAL},
    [OP_STEP] = {"Step Id", CSV_OPTIONAL},
    {0},
};

static int take_operator(struct capture *capture, struct csv *csv, struct error *err)
{
    struct ascend_task task = {csv_text(csv, OP_NAME),      text_or_empty(csv, OP_CORE),
                               text_or_empty(csv, OP_TYPE), true,
                               device_of(capture, csv),     .connection = NO_CONNECTION};
    int64_t stream = 0, step = NO_STEP;
    if (read_interval(csv, OP_START, OP_DURATION, &task.begin_ns, &task.end_ns, err) < 0 ||
        csv_integer(csv, OP_STREAM, &stream, err) < 0 || csv_integer(csv, OP_STEP, &step, err) < 0)
        return -1;
    task.stream = (uint32_t)stream;
    if (step >= 0)
        steps_add(&capture->steps, STEPS_OF_TABLE,
                  (struct found_step){0, step, task.begin_ns, task.end_ns});
    if (is_collective_row(task.name, task.core))
        capture_collective(capture, &(struct ascend_collective){task.name, .device = task.device,
                                                                NO_CONNECTION, -1, -1,
                                                                task.begin_ns, task.end_ns});
    else
        capture_task(capture, &task);
    return 0;
}

enum { TASK_NAME = 1, TASK_CORE, TASK_STREAM, TASK_START, TASK_DURATION };
static const struct csv_column task_columns[] = {
    DEVICE_COLUMN,
    [TASK_NAME] = {"kernel_name"},
    [TASK_CORE] = {"kernel_type"},
    [TASK_STREAM] = {"stream_id", CSV_OPTIONAL},
    [TASK_START] = {"task_start(us)"},
    [TASK_DURATION] = {"task_time(us)"},
    {0},
};

static int take_task(struct capture *capture, struct csv *csv, struct error *err)
{
    /* A task without a name may claim a core, but it only holds others. */
    bool is_named = csv_has_value(csv, TASK_NAME);
    struct ascend_task task = {csv_text(csv, is_named ? TASK_NAME : TASK_CORE),
                               is_named ? csv_text(csv, TASK_CORE) : text_of(""),
                               .device = device_of(capture, csv), .connection = NO_CONNECTION};
    int64_t stream = 0;
    if (read_interval(csv, TASK_START, TASK_DURATION, &task.begin_ns, &task.end_ns, err) < 0 ||
        csv_integer(csv, TASK_STREAM, &stream, err) < 0)
        return -1;
    task.stream = (uint32_t)stream;
    capture_task(capture, &task);
    return 0;
}

enum { STEP_NUMBER = 1, STEP_END, STEP_DURATION, STEP_MODEL };
static const struct csv_column step_columns[] = {
    DEVICE_COLUMN,
    [STEP_NUMBER] = {"Iteration ID"},
    [STEP_END] = {"Iteration End(us)"},
    [STEP_DURATION] = {"Iteration Time(us)"},
    [STEP_MODEL] = {"Model ID", CSV_OPTIONAL},
    {0},
};

static int take_step(struct capture *capture, struct csv *csv, struct error *err)
{
    struct found_step step = {NO_MODEL};
    int64_t ns = 0;
    if (csv_integer(csv, STEP_NUMBER, &step.number, err) < 0 ||
        csv_integer(csv, STEP_MODEL, &step.model, err) < 0 ||
        csv_time(csv, STEP_END, NS_PER_US, &step.end_ns, err) < 0 ||
        csv_scaled(csv, STEP_DURATION, NS_PER_US, &ns, err) < 0)
        return -1;
    step.begin_ns = saturating_add(step.end_ns, -ns);
    steps_add(&capture->steps, STEPS_OF_ITERATIONS, step);
    return 0;
}

enum { RANGE_THREAD = 1, RANGE_START, RANGE_END, RANGE_MESSAGE };
static const struct csv_column range_columns[] = {
    DEVICE_COLUMN,
    [RANGE_THREAD] = {"tid"},
    [RANGE_START] = {"Start_time(us)"},
    [RANGE_END] = {"End_time(us)"},
    [RANGE_MESSAGE] = {"message", CSV_HOLDS_COMMAS},
    {0},
};

static int take_range(struct capture *capture, struct csv *csv, struct error *err)
{
    int64_t thread = 0, begin_ns = 0, end_ns = 0;
    if (csv_integer(csv, RANGE_THREAD, &thread, err) < 0 ||
        csv_time(csv, RANGE_START, NS_PER_US, &begin_ns, err) < 0 ||
        (csv_has_value(csv, RANGE_END) && csv_time(csv, RANGE_END, NS_PER_US, &end_ns, err) < 0))
        return -1;
    capture_range(capture, (uint32_t)thread, csv_text(csv, RANGE_MESSAGE), begin_ns,
                  MAX(begin_ns, end_ns));
    return 0;
}

/* torch_npu gives totals in MB, and msprof in KB. */
enum { ALLOCATED_MB = 1, ALLOCATED_KB, RESERVED_MB, RESERVED_KB, AFTER_TOTALS };
#define TOTAL_COLUMNS(prefix)                                      \
    [ALLOCATED_MB] = {prefix "Total Allocated(MB)", CSV_OPTIONAL}, \
    [ALLOCATED_KB] = {prefix "Total Allocated(KB)", CSV_OPTIONAL}, \
    [RESERVED_MB] = {prefix "Total Reserved(MB)", CSV_OPTIONAL},   \
    [RESERVED_KB] = {prefix "Total Reserved(KB)", CSV_OPTIONAL}

static int read_totals(const struct capture *capture, struct csv *csv, int time,
                       struct pool_reading *reading, struct error *err)
{
    *reading = (struct pool_reading){.device = device_of(capture, csv), -1, -1, -1};
    bool has_failed =
        (csv_has_value(csv, time) && csv_time(csv, time, NS_PER_US, &reading->time_ns, err) < 0) ||
        csv_scaled(csv, ALLOCATED_MB, MB, &reading->allocated, err) < 0 ||
        csv_scaled(csv, ALLOCATED_KB, KB, &reading->allocated, err) < 0 ||
        csv_scaled(csv, RESERVED_MB, MB, &reading->reserved, err) < 0 ||
        csv_scaled(csv, RESERVED_KB, KB, &reading->reserved, err) < 0;
    return has_failed ? -1 : 0;
}

enum { BLOCK_NAME = AFTER_TOTALS, BLOCK_SIZE, BLOCK_TIME, BLOCK_RELEASE, BLOCK_DURATION };
static const struct csv_column block_columns[] = {
    DEVICE_COLUMN,
    TOTAL_COLUMNS("Allocation "),
    [BLOCK_NAME] = {"Name"},
    [BLOCK_SIZE] = {"Size(KB)"},
    [BLOCK_TIME] = {"Allocation Time(us)"},
    [BLOCK_RELEASE] = {"Release Time(us)", CSV_OPTIONAL},
    [BLOCK_DURATION] = {"Duration(us)", CSV_OPTIONAL},
    {0},
};

static int take_block(struct capture *capture, struct csv *csv, struct error *err)
{
    struct pool_reading after;
    int64_t bytes = 0, release_ns = -1, lifetime_ns = -1;
    if (read_totals(capture, csv, BLOCK_TIME, &after, err) < 0 ||
        csv_scaled(csv, BLOCK_SIZE, KB, &bytes, err) < 0 ||
        csv_time(csv, BLOCK_RELEASE, NS_PER_US, &release_ns, err) < 0 ||
        csv_scaled(csv, BLOCK_DURATION, NS_PER_US, &lifetime_ns, err) < 0)
        return -1;
    struct text name = text_or_empty(csv, BLOCK_NAME);
    bool is_msprofs = csv_has_column(csv, ALLOCATED_KB);
    if (release_ns < 0 && lifetime_ns > 0)
        release_ns = saturating_add(after.time_ns, lifetime_ns);
    after.component =
        is_msprofs || text_starts_with(name, "cann::") ? COMPONENT_GRAPH_ENGINE : COMPONENT_TENSORS;
    pools_add_block(&capture->pools, capture->feed, name, after, bytes, release_ns);
    return 0;
}

enum { POOL_COMPONENT = AFTER_TOTALS, POOL_TIME, POOL_MARK };
static const struct csv_column pool_columns[] = {
    DEVICE_COLUMN,
    TOTAL_COLUMNS(""),
    [POOL_COMPONENT] = {"Component"},
    [POOL_TIME] = {"Timestamp(us)"},
    [POOL_MARK] = {"Total Allocated(MB)|Total Allocated(KB)"},
    {0},
};

static int take_pool(struct capture *capture, struct csv *csv, struct error *err)
{
    struct pool_reading reading;
    if (read_totals(capture, csv, POOL_TIME, &reading, err) < 0)
        return -1;
    reading.component = component_parse(csv_text(csv, POOL_COMPONENT));
    pools_add_reading(&capture->pools, reading);
    return 0;
}

static const struct {
    const struct csv_column *columns;
    int (*take)(struct capture *capture, struct csv *csv, struct error *err);
    int vital[2]; /* a row without these is no event, as a sum below the table is not */
} tables[PART_COUNT] = {
    [PART_OPERATORS] = {operator_columns, take_operator, {OP_START, OP_DURATION}},
    [PART_TASKS] = {task_columns, take_task, {TASK_START, TASK_DURATION}},
    [PART_STEPS] = {step_columns, take_step, {STEP_END, STEP_DURATION}},
    [PART_RANGES] = {range_columns, take_range, {RANGE_START, RANGE_THREAD}},
    [PART_BLOCKS] = {block_columns, take_block, {BLOCK_SIZE, BLOCK_SIZE}},
    [PART_POOLS] = {pool_columns, take_pool, {POOL_TIME, POOL_TIME}},
};

enum part tables_recognise(struct text head, enum maker *maker)
{
    static const struct csv_column of_torch[] = {
        {"Accelerator Core|Allocation Total Allocated(MB)|Total Allocated(MB)"}, {0}};
    for (int part = 0; part < PART_COUNT; part++) {
        if (tables[part].columns && csv_head_has(head, tables[part].columns)) {
            *maker = csv_head_has(head, of_torch) ? MAKER_TORCH_NPU : MAKER_MSPROF;
            return part;
        }
    }
    return PART_COUNT;
}

const char *tables_lack_column(struct text head)
{
    const char *names = NULL;
    for (int part = 0; part < PART_COUNT && !names; part++)
        names = tables[part].columns ? csv_head_lacks(head, tables[part].columns) : NULL;
    return names;
}

int tables_read_types(struct capture *capture, const char *path, int64_t *rows, struct error *err)
{
    struct csv *csv = csv_open(path, operator_columns, capture->notes, err);
    int status = -1;
    while (csv && (status = csv_next(csv, err)) > 0) {
        struct text name = csv_text(csv, OP_NAME), core = text_or_empty(csv, OP_CORE);
        if (!is_collective_row(name, core))
            capture_learn_operator(capture, name, text_or_empty(csv, OP_TYPE), core);
        ++*rows;
    }
    csv_close(csv);
    return status;
}

int tables_read(struct capture *capture, enum part part, const char *path, struct error *err)
{
    struct csv *csv = csv_open(path, tables[part].columns, capture->notes, err);
    int64_t empty_rows = 0, first_line = 0;
    int status = -1;
    while (csv && (status = csv_next(csv, err)) > 0) {
        if (!csv_has_value(csv, tables[part].vital[0]) ||
            !csv_has_value(csv, tables[part].vital[1]))
            first_line = empty_rows++ ? first_line : csv_line(csv);
        else if ((status = tables[part].take(capture, csv, err)) < 0)
            break;
    }
    if (empty_rows)
        notes_add(capture->notes,
                  "%s, line %" PRId64
                  ": a row that lacks its time or size is left out (%s in all).",
                  path, first_line, count_label(empty_rows).text);
    csv_close(csv);
    return status;
}
