#include "collector/cpu_sampler.h"

struct observer *cpu_sampler_open(struct watched *watched)
{
    (void)watched;
    return NULL;
}
