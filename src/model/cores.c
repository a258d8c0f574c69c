#include "model/cores.h"

static const struct {
    const char *in_tables, *in_mspti;
} names[CORE_COUNT] = {
    [CORE_UNKNOWN] = {"", ""},
    [CORE_CUBE] = {"AI_CORE", "KERNEL_AICORE"},
    [CORE_VECTOR] = {"AI_VECTOR_CORE", "KERNEL_AIVEC"},
    [CORE_AI_CPU] = {"AI_CPU", "KERNEL_AICPU"},
    [CORE_MIXED_CUBE] = {"MIX_AIC", "KERNEL_MIX_AIC"},
    [CORE_MIXED_VECTOR] = {"MIX_AIV", "KERNEL_MIX_AIV"},
    [CORE_RANDOM_NUMBERS] = {"DSA_SQE", ""},
    [CORE_MEDIA] = {"DVPP", ""},
    [CORE_SCHEDULER] = {"FFTS_PLUS", ""},
};

const char *core_name(enum core core)
{
    return names[core].in_tables;
}

enum core core_parse(struct text name)
{
    for (int core = 0; core < CORE_COUNT; core++)
        if (text_equal(name, text_of(names[core].in_tables)) ||
            text_equal(name, text_of(names[core].in_mspti)))
            return core;
    return CORE_UNKNOWN;
}
