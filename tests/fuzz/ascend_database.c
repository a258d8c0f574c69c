/* A database of msprof or torch_npu. */
#include <sqlite3.h>
#include <stdlib.h>

#include "support/imports.h"

const char *const fuzz_files[] = {"ascend_pytorch_profiler.db", NULL};

static const char seed[] =
    "PRAGMA page_size = 512;"
    "CREATE TABLE STRING_IDS (id INTEGER PRIMARY KEY, value);"
    "INSERT INTO STRING_IDS VALUES (1, 'mm'), (2, 'AI_CORE'), (3, 'hcom_allReduce__1_0_1'),"
    " (4, 'ProfilerStep#1'), (5, '2,3'), (6, 'float');"
    "CREATE TABLE TASK (startNs, endNs, deviceId, connectionId, globalPid, taskType, streamId,"
    " modelId);"
    "INSERT INTO TASK VALUES (20, 30, 0, 1, 7, 2, 2, 4294967295);"
    "CREATE TABLE COMMUNICATION_OP (opName, startNs, endNs, connectionId, groupName);"
    "INSERT INTO COMMUNICATION_OP VALUES (3, 40, 50, 1, 1);"
    "CREATE TABLE CANN_API (startNs, endNs, globalTid, connectionId, name);"
    "INSERT INTO CANN_API VALUES (12, 14, 7, 1, 1);"
    "CREATE TABLE PYTORCH_API (startNs, endNs, globalTid, name, sequenceNumber, fwdThreadId,"
    " inputDtypes, inputShapes, type);"
    "INSERT INTO PYTORCH_API VALUES (11, 15, 7, 1, 3, 0, 6, 5, 50001),"
    " (10, 60, 7, 4, -1, 0, NULL, NULL, 50001);";

void fuzz_make_seeds(void)
{
    sqlite3 *database;
    sqlite3_int64 size;
    FUZZ_REQUIRE(sqlite3_open(":memory:", &database) == SQLITE_OK);
    FUZZ_REQUIRE(sqlite3_exec(database, seed, NULL, NULL, NULL) == SQLITE_OK);
    unsigned char *bytes = sqlite3_serialize(database, "main", &size, 0);
    FUZZ_ADD_IMPORT_SEED({(const char *)bytes, (size_t)size});
    sqlite3_free(bytes);
    sqlite3_close(database);
}
