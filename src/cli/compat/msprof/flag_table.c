#include "cli/compat/msprof/flag_table.h"

#include "cli/compat/msprof/flags.h"

#define APP MODE_APPLICATION
#define JOB (MODE_APPLICATION | MODE_ATTACH)
#define LAUNCH (MODE_APPLICATION | MODE_SYSTEM)
#define WRITING (LAUNCH | MODE_ATTACH | MODE_EXPORT)
#define ALWAYS (~0U)

#define YES FLAG_HONOURED
#define PARTLY FLAG_PARTLY_HONOURED
#define DEVICE FLAG_NEEDS_DEVICE
#define CANN FLAG_NEEDS_CANN
#define NO FLAG_NOT_HONOURED

#define SWITCH TAKES_CHOICE, "on|off", "on,off"
#define CHOICE(shown, choices) TAKES_CHOICE, shown, choices
#define NUMBER(shown, lowest, highest) TAKES_NUMBER, shown, NULL, lowest, highest
#define HZ(highest) NUMBER("HZ", 1, highest)
#define TEXT(shown) TAKES_TEXT, shown
#define CORE_MODE CHOICE("MODE", "task-based,sample-based")
#define METRICS                                                           \
    TAKES_METRIC, "NAME",                                                 \
        "PipeUtilization,ArithmeticUtilization,Memory,MemoryL0,MemoryUB," \
        "ResourceConflictRatio,L2Cache,PipelineExecuteUtilization,MemoryAccess"

#define ONLY_MSPROF "only CANN's own msprof can collect this"

const struct msprof_flag msprof_flag_table[] = {
    {"output", ALWAYS, YES, "where PROF directories go, or are read", TAKES_PATH, "DIR"},
    {"application", APP, YES, "the command, in place of the last words", TEXT("\"APP ARGS\"")},
    {"environment", APP, YES, "more variables for the application", TEXT("\"K=V;K2=V2\"")},
    {"type", WRITING | MODE_ANALYZE, PARTLY, "all files, or the database alone",
     CHOICE("text|db", "text,db")},
    {"delay", APP, YES, "start this long after the launch", NUMBER("SECONDS", 1, UINT32_MAX)},
    {"duration", APP, YES, "collect for this long", NUMBER("SECONDS", 1, UINT32_MAX)},
    {"storage-limit", APP, YES, "the most raw data to keep, such as 500MB", TAKES_MEGABYTES, "SIZE",
     NULL, 200, UINT32_MAX},
    {"dynamic", JOB, YES, "collect between start and stop at a prompt", SWITCH},
    {"pid", MODE_ATTACH, PARTLY, "dynamic: processes that steptrace already traces", TAKES_LIST,
     "LIST", NULL, 1, INT32_MAX},

    {"host-sys", LAUNCH, PARTLY, "any of cpu, mem, disk, network, osrt; not numa", TAKES_LIST,
     "LIST", "cpu,mem,disk,network,osrt,numa"},
    {"host-sys-pid", MODE_SYSTEM, YES, "the process for --host-sys", NUMBER("PID", 1, INT32_MAX)},
    {"host-sys-usage", LAUNCH, PARTLY, "cpu or mem of the machine", TAKES_LIST, "LIST", "cpu,mem"},
    {"host-sys-usage-freq", LAUNCH, YES, "how often the host is read", HZ(50)},
    {"sys-period", MODE_SYSTEM, YES, "collect this long, with no application",
     NUMBER("SECONDS", 1, 2592000)},
    {"sys-devices", MODE_SYSTEM, DEVICE, "all, or the devices to export", TAKES_DEVICES, "LIST",
     NULL, 0, 63},

    {"task-time", JOB, PARTLY, "tasks; l2 and l3 give what l1 does",
     CHOICE("LEVEL", "on,off,l0,l1,l2,l3")},
    {"ascendcl", JOB, YES, "calls of ACL or CUDA, or the CPU's operators", SWITCH},
    {"runtime-api", JOB, CANN, "calls of CANN's runtime", SWITCH},
    {"hccl", JOB, YES, "collectives, which come with the tasks anyway", SWITCH},
    {"msproftx", JOB, YES, "marks and ranges", SWITCH},
    {"mstx-domain-include", JOB, YES, "only the marks of these domains", TAKES_NAMES, "LIST"},
    {"mstx-domain-exclude", JOB, YES, "all marks but those", TAKES_NAMES, "LIST"},
    {"aic-metrics", APP, CANN, "AI Core counters, by CANN's profiler", METRICS},
    {"l2", APP, CANN, "L2 cache counters, by CANN's profiler", SWITCH},
    {"ai-core", APP, CANN, "goes with --aic-metrics or --l2", SWITCH},
    {"aicpu", APP, CANN, "goes with --aic-metrics or --l2", SWITCH},
    {"model-execution", APP, CANN, "goes with --aic-metrics or --l2", SWITCH},
    {"aic-mode", APP, PARTLY, "task-based only", CORE_MODE},
    {"aic-freq", LAUNCH, NO, "AI Core counters are not sampled", HZ(100)},
    {"task-memory", JOB, NO, "there is no such table; 'steptrace memory' reads the directory",
     SWITCH},
    {"task-block", JOB, NO, ONLY_MSPROF, CHOICE("on|off|all", "on,off,all")},
    {"ge-api", JOB, NO, ONLY_MSPROF, CHOICE("off|l0|l1", "off,l0,l1")},

    {"sys-hardware-mem", LAUNCH, DEVICE, "counters of the device's memory and cache", SWITCH},
    {"sys-hardware-mem-freq", LAUNCH, DEVICE, "their rate", HZ(100)},
    {"llc-profiling", LAUNCH, DEVICE, "both are read, with --sys-hardware-mem",
     CHOICE("read|write", "read,write")},
    {"sys-cpu-profiling", LAUNCH, DEVICE, "the load of the device's CPUs", SWITCH},
    {"sys-cpu-freq", LAUNCH, DEVICE, "its rate", HZ(50)},
    {"sys-profiling", LAUNCH, DEVICE, "the load of the device's CPUs and cores", SWITCH},
    {"sys-sampling-freq", LAUNCH, DEVICE, "its rate", HZ(10)},
    {"sys-io-profiling", LAUNCH, DEVICE, "counters of RoCE", SWITCH},
    {"sys-io-sampling-freq", LAUNCH, DEVICE, "their rate", HZ(100)},
    {"sys-interconnection-profiling", LAUNCH, DEVICE, "counters of PCIe, HCCS and NVLink", SWITCH},
    {"sys-interconnection-freq", LAUNCH, DEVICE, "their rate", HZ(50)},
    {"dvpp-profiling", LAUNCH, DEVICE, "the load of the media units", SWITCH},
    {"dvpp-freq", LAUNCH, DEVICE, "its rate", HZ(100)},
    {"sys-lp", LAUNCH, DEVICE, "clock and power, which are always read", SWITCH},
    {"sys-lp-freq", LAUNCH, NO, "clock and power are read once a second", HZ(100)},
    {"sys-pid-profiling", LAUNCH, NO, ONLY_MSPROF, SWITCH},
    {"sys-pid-sampling-freq", LAUNCH, NO, ONLY_MSPROF, HZ(10)},
    {"instr-profiling", LAUNCH, NO, ONLY_MSPROF, SWITCH},
    {"instr-profiling-freq", LAUNCH, NO, ONLY_MSPROF, NUMBER("CYCLES", 300, 30000)},
    {"ai-vector-core", LAUNCH, NO, ONLY_MSPROF, SWITCH},
    {"aiv-mode", LAUNCH, NO, ONLY_MSPROF, CORE_MODE},
    {"aiv-metrics", LAUNCH, NO, ONLY_MSPROF, METRICS},
    {"aiv-freq", LAUNCH, NO, ONLY_MSPROF, HZ(100)},
    {"npu-events", LAUNCH, NO, ONLY_MSPROF, TEXT("LIST")},
    {"sys-mem-serviceflow", LAUNCH, NO, ONLY_MSPROF, TEXT("NAME")},
    {"optype", LAUNCH, NO, "operators of all types are recorded", TEXT("LIST")},
    {"task-tsfw", LAUNCH, NO, ONLY_MSPROF, SWITCH},
    {"aicore-shape", LAUNCH, NO, ONLY_MSPROF, TEXT("VALUE")},
    {"nts-metrics", LAUNCH, NO, ONLY_MSPROF, TEXT("NAME")},

    {"export", MODE_EXPORT, YES, "write the tables and the timeline again", SWITCH},
    {"summary-format", WRITING, YES, "of the tables", CHOICE("csv|json", "csv,json")},
    {"iteration-id", MODE_EXPORT, YES, "export this step alone", NUMBER("N", 0, UINT32_MAX)},
    {"model-id", MODE_EXPORT, PARTLY, "4294967295, which stands for steps",
     NUMBER("N", 0, UINT32_MAX)},
    {"reports", MODE_EXPORT, YES, "a JSON file that chooses the timeline's layers", TAKES_PATH,
     "FILE"},
    {"clear", MODE_EXPORT | MODE_ANALYZE, YES, "no intermediate files are left anyway", SWITCH},
    {"python-path", ALWAYS, YES, "no Python is needed", TAKES_PATH, "FILE"},
    {"parse", MODE_PARSE, YES, "read the raw data, and print the query table", SWITCH},
    {"query", MODE_QUERY, YES, "print the query table", SWITCH},
    {"analyze", MODE_ANALYZE, PARTLY, "write the times of collectives, without their links",
     SWITCH},
    {"rule", MODE_ANALYZE, YES, "communication, communication_matrix or both", TAKES_LIST, "LIST",
     "communication,communication_matrix"},
    {0},
};

_Static_assert(COUNT_OF(msprof_flag_table) <= MAX_MSPROF_FLAGS, "");

const char *flag_state_name(enum flag_state state)
{
    static const char *const names[] = {"yes", "partly", "device", "CANN", "no"};
    return names[state];
}
