/* A torch_npu directory with every kind of text file, msprof's tables too. */
#include "support/imports.h"

#define OUTPUT "w_7_20250109074803573_ascend_pt/ASCEND_PROFILER_OUTPUT/"

const char *const fuzz_files[] = {
    OUTPUT "trace_view.json",
    OUTPUT "kernel_details.csv",
    OUTPUT "operator_memory.csv",
    OUTPUT "memory_record.csv",
    "w_7_20250109074803573_ascend_pt/profiler_metadata.json",
    OUTPUT "task_time_20250109074803.csv",
    OUTPUT "step_trace_20250109074803.csv",
    OUTPUT "msprof_tx_20250109074803.csv",
    NULL,
};

static const char timeline[] =
    "[{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":7648,\"tid\":0,\"args\":{\"name\":\"Group "
    "group_name_0 Communication\"}},"
    "{\"ph\":\"X\",\"name\":\"aten::mm\",\"pid\":7,\"tid\":7,\"ts\":\"11.5\",\"dur\":2,\"cat\":"
    "\"cpu_op\",\"args\":{\"Sequence number\":3,\"Input Dims\":\"2,3;\\r\\n\",\"Input "
    "type\":\"float;\\r\\nNone\"}},"
    "{\"ph\":\"s\",\"name\":\"fwdbwd\",\"id\":3,\"pid\":7,\"tid\":7,\"ts\":\"11.5\",\"cat\":"
    "\"fwdbwd\"},"
    "{\"ph\":\"X\",\"name\":\"ProfilerStep#4\",\"pid\":7,\"tid\":7,\"ts\":\"10\",\"dur\":90,"
    "\"cat\":"
    "\"cpu_op\"},"
    "{\"ph\":\"X\",\"name\":\"Node@launch\",\"pid\":7423,\"tid\":8,\"ts\":\"12\",\"dur\":1,"
    "\"args\":"
    "{\"Thread Id\":8,\"connection_id\":1}},"
    "{\"ph\":\"X\",\"name\":\"mm1\",\"pid\":7584,\"tid\":2,\"ts\":\"20\",\"dur\":5,\"args\":{"
    "\"Task "
    "Type\":\"AI_CORE\",\"Task Id\":1,\"connection_id\":1}},"
    "{\"ph\":\"X\",\"name\":\"hcom_allReduce__612_0_1\",\"pid\":7648,\"tid\":0,\"ts\":\"30\","
    "\"dur\":5,\"args\":{\"alg_type\":\"RING\",\"data_type\":\"FP32\",\"count\":4}},"
    "{\"ph\":\"C\",\"name\":\"APP/HBM\",\"pid\":7776,\"ts\":\"30\",\"args\":{\"KB\":1.5}}]";
static const char kernels[] = "Step Id,Name,Type,Accelerator Core,Start Time(us),Duration(us)\n"
                              "4,mm1,MatMul,AI_CORE,20.000\t,5\n"
                              "4,hcom_send__612_1_1,hcom_send_,HCCL,40\t,1.5\n";
static const char blocks[] =
    "Name;Size(KB);Allocation Time(us);Release Time(us);Allocation Total Allocated(MB);Device "
    "Type\r\n\"aten::mm\";1.024,5;12;50;3,5;NPU:0\r\ncann::a;1;13;;;NPU:0\r\n";
static const char pools[] = "Component,Timestamp(us),Total Allocated(MB),Total Reserved(MB)\n"
                            "PTA,11,2.5,4\nWORKSPACE,12,1,2\nPTA,60,1E0,4\n";
static const char metadata[] =
    "{\"distributed_args\":{\"rank\":0,\"world_size\":2},\"parallel_group_info\":{\"group_name_0\":"
    "{\"group_name\":\"dp\",\"global_ranks\":[0,1]}}}";
static const char tasks[] = "kernel_name,kernel_type,stream_id,task_time(us),task_start(us)\n"
                            "N/A,MEMCPY_ASYNC,1,2,15\nmm1,AI_CORE,2,5,20\n";
static const char steps[] = "Iteration ID,Iteration End(us),Iteration Time(us),Model ID\n"
                            "1,50,40,1\n2,90,40,1\n";
static const char ranges[] = "tid,Start_time(us),End_time(us),message\n7,10,50,step start\n";

void fuzz_make_seeds(void)
{
    struct text none = {0};
    FUZZ_ADD_IMPORT_SEED(text_of(timeline), text_of(kernels), text_of(blocks), text_of(pools),
                         text_of(metadata));
    FUZZ_ADD_IMPORT_SEED(none, text_of(kernels), none, text_of(pools), none, text_of(tasks),
                         text_of(steps), text_of(ranges));
}
