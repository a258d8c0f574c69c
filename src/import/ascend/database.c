#include "import/ascend/database.h"

#include "import/ascend/identity.h"
#include "import/sqlite_file.h"
#include "model/device_counter.h"

#define NO_MODEL UINT32_MAX
/* Of a row of PYTORCH_API. */
#define TYPE_OPERATOR 50001
#define TYPE_QUEUE 50002
#define TYPE_FUNCTION 50003

static struct text text_at(sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    return text_of(text && strcmp(text, "N/A") != 0 ? text : "");
}

/* -1 for none. Bounded, so that differences cannot overflow. */
static int64_t number_at(sqlite3_stmt *row, int column)
{
    int64_t number = sqlite3_column_int64(row, column);
    return sqlite3_column_type(row, column) == SQLITE_NULL || !time_is_plausible(number) ? -1
                                                                                         : number;
}

/* The high half is the pid. */
static uint32_t thread_at(sqlite3_stmt *row, int column)
{
    return (uint32_t)sqlite3_column_int64(row, column);
}

static void take_host(struct capture *capture, sqlite3_stmt *row)
{
    struct process *process = feed_process(capture->feed);
    text_copy(process->host, sizeof process->host, text_at(row, 0));
}

static void take_rank(struct capture *capture, sqlite3_stmt *row)
{
    struct process_facts *facts = &feed_process(capture->feed)->facts;
    if (facts->rank < 0 && number_at(row, 0) < INT32_MAX)
        facts->rank = number_at(row, 0);
}

static void take_session(struct capture *capture, sqlite3_stmt *row)
{
    feed_set_session(capture->feed, number_at(row, 0), number_at(row, 1));
}

static void take_pid(struct capture *capture, sqlite3_stmt *row)
{
    feed_process(capture->feed)->id.pid = number_at(row, 0);
    capture->main_thread = thread_at(row, 0);
}

static void take_metadata(struct capture *capture, sqlite3_stmt *row)
{
    identity_take_metadata(capture,
                           &(struct json_member){text_at(row, 0), json_within(text_at(row, 1))});
}

/* A task without an operator's row may claim a core, but it only holds others. */
static void take_task(struct capture *capture, sqlite3_stmt *row)
{
    struct text name = text_at(row, 0), kind = text_at(row, 3), core = text_at(row, 1);
    int64_t model = number_at(row, 9);
    capture_task(capture, &(struct ascend_task){name.size ? name : kind, core, text_at(row, 2),
                                                name.size > 0, (uint32_t)number_at(row, 4),
                                                (uint32_t)number_at(row, 5), number_at(row, 6),
                                                number_at(row, 7), number_at(row, 8), -1,
                                                model >= 0 && model != NO_MODEL});
    capture->device = (uint32_t)number_at(row, 4);
}

static void take_collective(struct capture *capture, sqlite3_stmt *row)
{
    int64_t device = number_at(row, 7);
    capture_collective(
        capture, &(struct ascend_collective){text_at(row, 0), text_at(row, 1), text_at(row, 5),
                                             device < 0 ? capture->device : (uint32_t)device,
                                             number_at(row, 2), number_at(row, 6), -1,
                                             number_at(row, 3), number_at(row, 4)});
}

static void take_call(struct capture *capture, sqlite3_stmt *row)
{
    capture_call(capture, thread_at(row, 0), text_at(row, 1), number_at(row, 2), number_at(row, 3),
                 number_at(row, 4));
}

static void take_range(struct capture *capture, sqlite3_stmt *row)
{
    capture_range(capture, thread_at(row, 0), text_at(row, 1), number_at(row, 2),
                  MAX(number_at(row, 2), number_at(row, 3)));
}

static void take_framework(struct capture *capture, sqlite3_stmt *row)
{
    int64_t type = number_at(row, 0);
    struct framework_event event = {type == TYPE_FUNCTION ? FRAMEWORK_FUNCTION : FRAMEWORK_OPERATOR,
                                    thread_at(row, 1),
                                    number_at(row, 2),
                                    number_at(row, 3),
                                    number_at(row, 4),
                                    number_at(row, 5),
                                    text_at(row, 6),
                                    text_at(row, 7),
                                    text_at(row, 8)};
    if (type == TYPE_OPERATOR || type == TYPE_FUNCTION)
        framework_add(&capture->framework, &event);
    else if (type == TYPE_QUEUE && text_starts_with(event.name, "Dequeue"))
        feed_span(
            capture->feed, event.thread,
            &(struct span){.kind = SPAN_RANGE, .name = event.name, .begin_ns = event.begin_ns},
            event.end_ns);
}

static void take_gc(struct capture *capture, sqlite3_stmt *row)
{
    feed_span(capture->feed, thread_at(row, 0),
              &(struct span){.kind = SPAN_GC,
                             .name = text_of("GC"),
                             .begin_ns = number_at(row, 1),
                             .activity = ACTIVITY_GC},
              number_at(row, 2));
}

static void take_step(struct capture *capture, sqlite3_stmt *row)
{
    steps_add(&capture->steps, STEPS_OF_ITERATIONS,
              (struct found_step){0, number_at(row, 0), number_at(row, 1), number_at(row, 2)});
}

static struct pool_reading reading_at(sqlite3_stmt *row, enum component component)
{
    return (struct pool_reading){component, (uint32_t)number_at(row, 1), number_at(row, 2),
                                 number_at(row, 3), number_at(row, 4)};
}

static void take_block(struct capture *capture, sqlite3_stmt *row)
{
    bool has_stream = sqlite3_column_type(row, 7) != SQLITE_NULL;
    pools_add_block(&capture->pools, capture->feed, text_at(row, 0),
                    reading_at(row, has_stream ? COMPONENT_TENSORS : COMPONENT_GRAPH_ENGINE),
                    number_at(row, 5), number_at(row, 6));
}

static void take_pool(struct capture *capture, sqlite3_stmt *row)
{
    pools_add_reading(&capture->pools, reading_at(row, component_parse(text_at(row, 0))));
}

static void take_clock(struct capture *capture, sqlite3_stmt *row)
{
    if (number_at(row, 0) == capture->device)
        capture_counter(capture, text_of(DEVICE_CLOCK_NAME), text_of("MHz"), number_at(row, 1),
                        number_at(row, 2));
}

static void take_device_memory(struct capture *capture, sqlite3_stmt *row)
{
    bool is_apps = text_equal(text_at(row, 3), text_of("app"));
    if (number_at(row, 0) == capture->device)
        capture_counter(capture, text_of(is_apps ? "APP/HBM" : "Device/HBM"), text_of("bytes"),
                        number_at(row, 1), number_at(row, 2));
}

#define NAMED(column) "(SELECT value FROM STRING_IDS WHERE id = " column ")"
#define TASK_COLUMNS \
    NAMED("t.taskType") ", deviceId, streamId, connectionId, startNs, endNs, modelId"
#define COLLECTIVE NAMED("opName") "," NAMED("groupName") ", connectionId, startNs, endNs,"
/* A session that holds none of the work may be on another clock, and is not believed. */
#define SESSION_WITH(table)                                                            \
    "SELECT startTimeNs, endTimeNs FROM SESSION_TIME_INFO WHERE (SELECT count() FROM " \
    "SESSION_TIME_INFO) = 1 AND EXISTS (SELECT 1 FROM " table                          \
    " WHERE startNs BETWEEN startTimeNs AND endTimeNs)"
#define PAYLOAD "(SELECT name FROM ENUM_HCCL_DATA_TYPE WHERE id = dataType), count,"

/* Releases differ in their columns, so the first query that fits a table is used. */
static const struct {
    const char *table;
    void (*take)(struct capture *capture, sqlite3_stmt *row);
    const char *queries[3];
} readers[] = {
    {"HOST_INFO", take_host, {"SELECT hostName FROM HOST_INFO LIMIT 1"}},
    {"RANK_DEVICE_MAP", take_rank, {"SELECT rankId FROM RANK_DEVICE_MAP LIMIT 1"}},
    {"META_DATA", take_metadata, {"SELECT name, value FROM META_DATA"}},
    {"SESSION_TIME_INFO",
     take_session,
     {SESSION_WITH("TASK"), SESSION_WITH("CANN_API"), "SELECT 1 WHERE 0"}},
    {"TASK", take_pid, {"SELECT globalPid FROM TASK LIMIT 1"}},
    {"TASK",
     take_task,
     {"SELECT " NAMED("c.name") "," NAMED("c.taskType") "," NAMED(
          "c.opType") "," TASK_COLUMNS " FROM TASK t LEFT JOIN COMPUTE_TASK_INFO c ON "
                      "c.globalTaskId = t.globalTaskId",
      "SELECT NULL," NAMED("t.taskType") ", NULL," TASK_COLUMNS " FROM TASK t"}},
    {"COMMUNICATION_OP",
     take_collective,
     {"SELECT " COLLECTIVE PAYLOAD " deviceId FROM COMMUNICATION_OP",
      "SELECT " COLLECTIVE PAYLOAD " NULL FROM COMMUNICATION_OP",
      "SELECT " COLLECTIVE " NULL, NULL, NULL FROM COMMUNICATION_OP"}},
    {"CANN_API",
     take_call,
     {"SELECT globalTid," NAMED("name") ", connectionId, startNs, endNs FROM CANN_API"}},
    {"MSTX_EVENTS",
     take_range,
     {"SELECT globalTid," NAMED("message") ", startNs, endNs FROM MSTX_EVENTS"}},
    {"PYTORCH_API",
     take_framework,
     {"SELECT type, globalTid, startNs, endNs, sequenceNumber, fwdThreadId," NAMED(
         "name") "," NAMED("inputShapes") "," NAMED("inputDtypes") " FROM PYTORCH_API"}},
    {"GC_RECORD", take_gc, {"SELECT globalTid, startNs, endNs FROM GC_RECORD"}},
    {"STEP_TIME", take_step, {"SELECT id, startNs, endNs FROM STEP_TIME"}},
    {"OP_MEMORY",
     take_block,
     {"SELECT " NAMED(
          "name") ", deviceId, allocationTime, allocationTotalAllocated,"
                  " allocationTotalReserved, size, releaseTime, streamPtr FROM OP_MEMORY",
      "SELECT " NAMED(
          "name") ", device_id, allocation_time, allocation_total_allocated,"
                  " allocation_total_reserved, size, release_time, stream_ptr FROM OP_MEMORY"}},
    {"MEMORY_RECORD",
     take_pool,
     {"SELECT " NAMED("component") ", deviceId, timestamp, totalAllocated, totalReserved"
                                   " FROM MEMORY_RECORD",
      "SELECT " NAMED("component") ", device_id, time_stamp, total_allocated, total_reserved"
                                   " FROM MEMORY_RECORD"}},
    {"AICORE_FREQ", take_clock, {"SELECT deviceId, timestampNs, freq FROM AICORE_FREQ"}},
    {"NPU_MEM",
     take_device_memory,
     {"SELECT deviceId, timestampNs, hbm," NAMED("type") " FROM NPU_MEM"}},
};

static int read_table(struct capture *capture, sqlite3 *database, size_t index, const char *path,
                      struct error *err)
{
    sqlite3_stmt *rows = NULL;
    for (size_t i = 0; i < COUNT_OF(readers[index].queries) && !rows; i++)
        if (readers[index].queries[i])
            sqlite3_prepare_v2(database, readers[index].queries[i], -1, &rows, NULL);
    if (!rows) {
        notes_add(capture->notes, "The table %s in %s is left out: %s.", readers[index].table, path,
                  sqlite3_errmsg(database));
        return 0;
    }
    int status;
    while ((status = sqlite3_step(rows)) == SQLITE_ROW)
        readers[index].take(capture, rows);
    if (status != SQLITE_DONE)
        error_set(err, "%s, table %s: %s", path, readers[index].table, sqlite3_errmsg(database));
    sqlite3_finalize(rows);
    return status == SQLITE_DONE ? 0 : -1;
}

int database_read(struct capture *capture, const char *path, struct error *err)
{
    sqlite3 *database = sqlite_file_open(path, err);
    int result = database ? 0 : -1;
    for (size_t i = 0; i < COUNT_OF(readers) && result == 0; i++)
        if (sqlite_file_has_table(database, readers[i].table))
            result = read_table(capture, database, i, path, err);
    sqlite3_close(database);
    return result;
}

enum maker database_recognise(const char *path, struct text head)
{
    struct error err;
    sqlite3 *database =
        text_starts_with(head, "SQLite format 3") ? sqlite_file_open(path, &err) : NULL;
    enum maker maker = MAKER_NONE;
    if (database && sqlite_file_has_table(database, "STRING_IDS")) {
        if (sqlite_file_has_table(database, "PYTORCH_API"))
            maker = MAKER_TORCH_NPU;
        else if (sqlite_file_has_table(database, "TASK") ||
                 sqlite_file_has_table(database, "CANN_API"))
            maker = MAKER_MSPROF;
    }
    sqlite3_close(database);
    return maker;
}
