#include "export/msprof/database.h"

#include <stdlib.h>

#include "export/database.h"
#include "export/msprof/timeline.h"

/* Past this, a string may get a second number. */
#define MAX_KNOWN_STRINGS 100000
#define NONE INT64_MIN
#define MARKER 0
#define RANGE 2

enum prof_table {
    STRINGS,
    TASKS,
    OPERATORS,
    COLLECTIVES,
    CALLS,
    CALL_LEVELS,
    MARKS,
    BLOCKING_CALLS,
    STEPS,
    COUNTERS,
    HOST,
    DEVICES,
    SESSION,
    TABLE_COUNT
};

/* Every name is a number from STRING_IDS. */
static const char *const schema[TABLE_COUNT][2] = {
    [STRINGS] = {"STRING_IDS", "id INTEGER PRIMARY KEY, value TEXT"},
    [TASKS] = {"TASK", "startNs, endNs, deviceId, connectionId, globalTaskId, globalPid, taskType, "
                       "contextId, streamId, taskId, modelId"},
    [OPERATORS] = {"COMPUTE_TASK_INFO",
                   "name, globalTaskId INTEGER PRIMARY KEY, blockNum, mixBlockNum, taskType, "
                   "opType, inputFormats, inputDataTypes, inputShapes, outputFormats, "
                   "outputDataTypes, outputShapes, attrInfo, opState, hf32Eligible"},
    [COLLECTIVES] = {"COMMUNICATION_OP",
                     "opName, startNs, endNs, connectionId, groupName, opId INTEGER PRIMARY KEY, "
                     "relay, retry, dataType, algType, count, opType, deviceId, rankSize"},
    [CALLS] = {"CANN_API", "startNs, endNs, type, globalTid, connectionId, name"},
    [CALL_LEVELS] = {"ENUM_API_TYPE", "id INTEGER PRIMARY KEY, name TEXT"},
    [MARKS] = {"MSTX_EVENTS", "startNs, endNs, eventType, rangeId, category, message, globalTid, "
                              "endGlobalTid, domainId, connectionId"},
    [BLOCKING_CALLS] = {"OSRT_API", "name, globalTid, startNs, endNs"},
    [STEPS] = {"STEP_TIME", "id, startNs, endNs"},
    [COUNTERS] = {"COUNTERS", "timestampNs, name, unit, value REAL"},
    [HOST] = {"HOST_INFO", "hostUid TEXT, hostName TEXT"},
    [DEVICES] = {"RANK_DEVICE_MAP", "rankId, deviceId"},
    [SESSION] = {"SESSION_TIME_INFO", "startTimeNs, endTimeNs"},
};

struct prof_database {
    struct msprof_writing *writing;
    struct database *file;
    struct database_table *tables[TABLE_COUNT];
    struct table strings;
    int64_t forgotten_strings, task_count, pid;
};

static int64_t id_of(struct prof_database *database, struct text text)
{
    if (database->strings.count == MAX_KNOWN_STRINGS) {
        database->forgotten_strings += MAX_KNOWN_STRINGS;
        table_clear(&database->strings);
    }
    text = text.size ? text : text_of("N/A");
    size_t known = database->strings.count;
    int64_t id = database->forgotten_strings + table_add(&database->strings, text);
    if (database->strings.count > known) {
        database_put_integer(database->tables[STRINGS], id);
        database_put_text(database->tables[STRINGS], text);
        database_end_row(database->tables[STRINGS]);
    }
    return id;
}

static void add_row(struct database_table *table, const int64_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (values[i] == NONE)
            database_put_null(table);
        else
            database_put_integer(table, values[i]);
    database_end_row(table);
}

#define ADD_ROW(database, table, ...)                                 \
    do {                                                              \
        const int64_t values[] = {__VA_ARGS__};                       \
        add_row((database)->tables[table], values, COUNT_OF(values)); \
    } while (0)

static int64_t global_tid(int64_t pid, uint32_t thread)
{
    return (pid & INT32_MAX) << 32 | thread;
}

static void describe_session(struct prof_database *database)
{
    const struct msprof_survey *survey = database->writing->survey;
    const struct attempt *attempt = source_attempt(survey->source);
    ADD_ROW(database, SESSION, MAX(attempt->begin_ns, survey->selection.from_ns),
            MIN(attempt->end_ns, survey->selection.to_ns));
    for (size_t i = 0; i < survey->device_count; i++)
        ADD_ROW(database, DEVICES, survey->rank ? survey->rank->rank : -1,
                survey->devices[i].index);
    database_put_text(database->tables[HOST], text_of(survey_host_uid(survey).text));
    database_put_text(database->tables[HOST], text_of(survey_host(survey)));
    database_end_row(database->tables[HOST]);
    for (size_t i = 0; i < CALL_LEVEL_COUNT; i++) {
        database_put_integer(database->tables[CALL_LEVELS], call_levels[i].number);
        database_put_text(database->tables[CALL_LEVELS], text_of(call_levels[i].name));
        database_end_row(database->tables[CALL_LEVELS]);
    }
}

struct prof_database *prof_database_open(struct msprof_writing *writing)
{
    char *path = xasprintf("%s/msprof_%s.db", writing->directory, writing->stamp);
    struct database *file = database_open(path, &writing->failure);
    free(path);
    if (!file)
        return NULL;
    struct prof_database *database = xcalloc(1, sizeof *database);
    const struct process *process = writing->survey->process;
    *database = (struct prof_database){writing, file, .pid = process ? process->id.pid : -1};
    for (size_t i = 0; i < TABLE_COUNT; i++)
        database->tables[i] = database_add_table(file, schema[i][0], schema[i][1]);
    describe_session(database);
    return database;
}

void prof_database_close(struct prof_database *database)
{
    if (!writing_has_failed(database->writing))
        database_commit(database->file, &database->writing->failure);
    database_close(database->file);
    table_free(&database->strings);
    free(database);
}

void prof_database_add_task(struct prof_database *database, const struct prof_task *task,
                            int64_t id, struct text task_type, const struct prof_inputs *inputs)
{
    int64_t number = database->task_count++, type = id_of(database, task_type);
    ADD_ROW(database, TASKS, task->begin_ns, task->end_ns, task->device.index,
            connection_id(task->link), number, database->pid, type, UINT32_MAX, task->stream, id,
            NO_MODEL);
    if (task->kind != TASK_KERNEL)
        return;
    int64_t unknown = id_of(database, text_of(""));
    ADD_ROW(database, OPERATORS, id_of(database, task->name), number, NONE, NONE, type,
            id_of(database, task->type), unknown, id_of(database, buffer_text(&inputs->types)),
            id_of(database, buffer_text(&inputs->shapes)), unknown, unknown, unknown, unknown,
            unknown, unknown);
}

void prof_database_add_collective(struct prof_database *database, const struct prof_task *task)
{
    int64_t number = database->task_count++;
    ADD_ROW(database, COLLECTIVES, id_of(database, task->name), task->begin_ns, task->end_ns,
            connection_id(task->link), id_of(database, task->group), number, NONE, NONE, NONE, NONE,
            NONE, id_of(database, task->type), task->device.index);
}

void prof_database_add_call(struct prof_database *database, const struct event *event,
                            enum call_level level, int64_t connection)
{
    ADD_ROW(database, CALLS, event->span.begin_ns, event->time_ns, call_levels[level].number,
            global_tid(database->pid, event->thread), connection,
            id_of(database, event->span.name));
}

void prof_database_add_mark(struct prof_database *database, const struct prof_mark *mark)
{
    int64_t thread = global_tid(database->pid, mark->thread);
    ADD_ROW(database, MARKS, mark->begin_ns, mark->end_ns, mark->is_range ? RANGE : MARKER, NONE,
            NONE, id_of(database, mark->message), thread, thread, id_of(database, mark->domain));
}

void prof_database_add_blocking_call(struct prof_database *database, const struct process *process,
                                     const struct event *event)
{
    ADD_ROW(database, BLOCKING_CALLS, id_of(database, event->system_call.name),
            global_tid(process->id.pid, event->thread), event->system_call.begin_ns,
            event->time_ns);
}

void prof_database_add_step(struct prof_database *database, int64_t number, int64_t begin_ns,
                            int64_t end_ns)
{
    ADD_ROW(database, STEPS, number, begin_ns, end_ns);
}

void prof_database_add_counter(struct prof_database *database, const char *name, const char *unit,
                               int64_t time_ns, double value)
{
    struct database_table *table = database->tables[COUNTERS];
    database_put_integer(table, time_ns);
    database_put_integer(table, id_of(database, text_of(name)));
    database_put_integer(table, id_of(database, text_of(unit)));
    database_put_real(table, value);
    database_end_row(table);
}
