/* The PyTorch profiler's JSON, and the reader of trace events below it. */
#include "support/imports.h"

const char *const fuzz_files[] = {"rank-0.json", "rank-1.json", NULL};

#define SLICE(category, name, time, args)                     \
    "{\"ph\":\"X\",\"cat\":\"" category "\",\"name\":\"" name \
    "\",\"pid\":9,\"tid\":9,\"ts\":" #time ",\"dur\":8.5,\"args\":{" args "}},\n"
#define MEMORY(name, time, bytes)                                                               \
    "{\"ph\":\"i\",\"cat\":\"cpu_instant_event\",\"name\":\"" name "\",\"tid\":9,\"ts\":" #time \
    ",\"args\":{\"Device Type\":1,\"Device Id\":0,\"Addr\":512,\"Bytes\":" #bytes               \
    ",\"Total Allocated\":4096,\"Total Reserved\":8192}},\n"
#define GROUP "\"Process Group Name\":\"0\",\"Process Group Ranks\":\"[0, ...]\",\"Group size\":2"
#define RANK(rank)                                                                                \
    "\"distributedInfo\":{\"rank\":" #rank ",\"world_size\":2,\"pg_config\":[{\"pg_name\":\"0\"," \
    "\"pg_size\":2,\"ranks\":[0,1]}]},\"baseTimeNanoseconds\":1700000000000000000"

/* clang-format off */
#define ON_HOST \
    SLICE("python_function", "a.py(3): f\\u00e9\\n", 9, "") \
    SLICE("cpu_op", "aten::mm", 11, "\"Input Dims\":[[2,3],[[1]]],\"Input type\":[\"float\",\"TensorList\"]") \
    "{\"ph\":\"s\",\"cat\":\"fwdbwd\",\"id\":1,\"tid\":9,\"ts\":11}," \
    SLICE("cpu_op", "autograd::engine::evaluate_function: Mm", 20, "\"Sequence number\":1") \
    SLICE("user_annotation", "gloo:all_reduce", 300, "") \
    SLICE("user_annotation", "Optimizer.step#SGD.step", 400, "") \
    MEMORY("[memory]", 12, -512) MEMORY("[memory]", 13, 512) MEMORY("[OutOfMemory]", 14, 1e9) \
    "{\"ph\":\"M\",\"name\":\"thread_name\",\"tid\":9,\"args\":{\"name\":\"thread 9 (main)\"}}"
#define ON_DEVICE \
    SLICE("user_annotation", "ProfilerStep#1", 10, "") \
    SLICE("user_annotation", "ProfilerStep#2", 20, "") \
    SLICE("cuda_runtime", "cudaLaunchKernel", 11, "\"correlation\":1") \
    SLICE("kernel", "ncclKernel_AllReduce", 12, "\"correlation\":1,\"Seq\":4,\"dtype\":\"Float\",\"In msg nelems\":4," GROUP) \
    SLICE("kernel", "ncclKernel_SendRecv", 22, "\"Collective name\":\"send\",\"Dst Rank\":1," GROUP) \
    SLICE("gpu_memcpy", "Memcpy HtoD", 23, "\"stream\":7,\"device\":1,\"bytes\":64")
/* clang-format on */

void fuzz_make_seeds(void)
{
    FUZZ_ADD_IMPORT_SEED(text_of("{\"traceEvents\":[" ON_HOST "]," RANK(0) "}"));
    FUZZ_ADD_IMPORT_SEED(text_of("{" RANK(0) ",\"traceEvents\":[" ON_DEVICE "]}"),
                         text_of("{" RANK(1) ",\"traceEvents\":[" ON_DEVICE));
    static const char narrow[] = "{\"traceEvents\":[" SLICE("cpu_op", "aten::mm", 1, "") "]}";
    char wide[2 * sizeof narrow] = "\xff\xfe";
    for (size_t i = 0; narrow[i]; i++)
        wide[2 + 2 * i] = narrow[i];
    FUZZ_ADD_IMPORT_SEED((struct text){wide, sizeof wide});
}
