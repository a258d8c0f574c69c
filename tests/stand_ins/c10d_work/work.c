/* The part of libtorch_cpu.so that torch_npu calls for each collective. */
#include "probes/hccl/hooks.h"

void WORK_WITH_STD_OPTIONAL(int *work, int rank, uint8_t type)
{
    *work = rank + type;
}
