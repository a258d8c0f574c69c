/* The dumps of msLeaks, of every generation, as CSV and as a database. */
#include <sqlite3.h>

#include "support/imports.h"

const char *const fuzz_files[] = {"dump/leaks_dump_1.csv", "dump/leaks_dump_2.db", NULL};

#define HEADER                                                                        \
    "ID,Event,Event Type,Name,Timestamp(ns),Process Id,Thread Id,Device Id,Ptr,Attr," \
    "Call Stack(Python),Call Stack(C)\n"

static const char newest[] = HEADER
    "1,MSTX,Range_start,\"step start\",100,7,7,0,N/A,,,\n"
    "2,OP_LAUNCH,ATEN_START,add,110,7,7,0,N/A,,,\n"
    "3,KERNEL_LAUNCH,KERNEL_LAUNCH,Add,130,7,7,0,N/A,\"{streamId:2,taskId:1}\",,\n"
    "4,OP_LAUNCH,ATEN_END,add,140,7,7,0,N/A,,,\n"
    "5,KERNEL_LAUNCH,KERNEL_EXECUTE_START,Add,135,N/A,N/A,0,N/A,\"{streamId:2,taskId:1}\",,\n"
    "6,KERNEL_LAUNCH,KERNEL_EXECUTE_END,Add,145,N/A,N/A,0,N/A,\"{streamId:2,taskId:1}\",,\n"
    "7,MALLOC,PTA,N/A,120,7,7,0,0x1000,\"{allocation_id:1,size:512,total:2048,used:1024}\","
    "\"a.py(3): f\na.py(9): <module>\n\",\"libc10.so(alloc+0x18) [0xf0]\n\"\n"
    "8,ACCESS,READ,add,125,7,7,0,0x1010,\"{allocation_id:1,size:16,shape:[2,2]}\",,\n"
    "9,FREE,PTA,N/A,150,7,7,0,0x1000,\"{allocation_id:1,size:512,total:2048,used:512}\",,\n"
    "10,MALLOC,HAL,N/A,105,7,7,1,0x9000,\"{size:4096,owner:CANN@HCCL}\",,\n"
    "11,OOM_DETAIL,OOM_TRIGGER,OOM_Trigger,155,7,7,0,N/A,\"{req_size:99999}\",,\n"
    "12,MSTX,Range_end,Range end from id 1,160,7,7,0,N/A,,,\n"
    "13,SYSTEM,STEP,2,170,7,7,0,N/A,,,\n"
    "14,SYSTEM,START_TRACE,N/A,90,8,8,1,N/A,\"{device:cpu,rank:1}\",,\n"
    "15,KERNEL_LAUNCH,KERNEL_LAUNCH,aten::mm,95,8,8,1,N/A,{end:99},,\n";

static const char oldest[] =
    "Record Index,Timestamp(us),Event,Event Type,Process Id,Thread Id,Device Id,Kernel Index,Flag,"
    "Addr,Size(byte),Total Allocated(byte),Total Reserved(byte)\n"
    "1,10,malloc,N/A,7,7,0,0,504403158265495552,8192,4096,N/A,N/A\n"
    "2,11,pytorch,malloc,7,7,0,0,N/A,8192,512,512,4096\n"
    "3,12,kernelLaunch,Add,7,7,0,1,N/A,N/A,N/A,N/A,N/A\n"
    "4,13,pytorch,free,7,7,0,1,N/A,8192,-512,0,4096\n"
    "5,14,free,N/A,7,7,N/A,1,0,8192,4096,N/A,N/A\n";

static const char python_trace[] = "FuncInfo,StartTime(ns),EndTime(ns),Thread Id,Process Id\n"
                                   "a.py(3): f,100,200,7,7\n";

static void add_database_seed(void)
{
    static const char sql[] =
        "PRAGMA page_size = 512;"
        "CREATE TABLE leaks_dump (Event, \"Event Type\", timestamp, processId, threadId, deviceId,"
        " Ptr, Attr);"
        "INSERT INTO leaks_dump VALUES ('MALLOC', 'PTA', 5, 7, 7, '0', '64', '{\"size\": \"8\"}')";
    sqlite3 *database;
    sqlite3_int64 size = 0;
    sqlite3_open(":memory:", &database);
    sqlite3_exec(database, sql, NULL, NULL, NULL);
    unsigned char *bytes = sqlite3_serialize(database, "main", &size, 0);
    FUZZ_ADD_IMPORT_SEED(text_of(""), {(const char *)bytes, (size_t)size});
    sqlite3_free(bytes);
    sqlite3_close(database);
}

void fuzz_make_seeds(void)
{
    FUZZ_ADD_IMPORT_SEED(text_of(newest));
    FUZZ_ADD_IMPORT_SEED(text_of(newest), text_of(python_trace));
    FUZZ_ADD_IMPORT_SEED(text_of(oldest));
    add_database_seed();
}
