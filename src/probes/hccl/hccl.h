/* HCCL's collectives, and waits for an Ascend device. libsteptrace-hccl.so brings the calls. */
#pragma once

#include <stdint.h>

struct hccl_message {
    uint32_t is_receive;
    void *buffer;
    uint64_t count;
    uint32_t type, peer;
};

/* Says so if torch_npu is imported without that library. */
void hccl_watch_torch_npu(void);
