#include "export/msprof/call_levels.h"

#include "base/macros.h"

const struct call_level_facts call_levels[CALL_LEVEL_COUNT] = {
    [CALL_OF_HCCL] = {"hccl", "HCCL@", 5500},
    [CALL_OF_ACL] = {"acl", "AscendCL@", 20000},
    [CALL_OF_NODE] = {"node", "Node@", 10000},
    [CALL_OF_RUNTIME] = {"runtime", "Runtime@", 5000},
    [CALL_OF_CUDA] = {"cuda", "CUDA@", 5001},
    [CALL_OF_OPERATOR] = {"operator", "Operator@", 30000},
};

enum call_level call_level_of(struct device device, struct text name)
{
    static const char *const of_hccl[] = {"Launch_", "Notify_", "Reduce_", "RDMASend"};
    if (device.kind != DEVICE_NPU)
        return device.kind == DEVICE_CUDA ? CALL_OF_CUDA : CALL_OF_OPERATOR;
    if (text_equal(name, text_of("launch")))
        return CALL_OF_NODE;
    for (size_t i = 0; i < COUNT_OF(of_hccl); i++)
        if (text_starts_with(name, of_hccl[i]))
            return CALL_OF_HCCL;
    /* The runtime's are like "StreamSynchronize"; ACL's like "aclnnAdd" and "Cast_Tiling". */
    bool has_capital = name.size && *name.data >= 'A' && *name.data <= 'Z';
    return has_capital && !memchr(name.data, '_', name.size) ? CALL_OF_RUNTIME : CALL_OF_ACL;
}
