/*
 * device_user cuda|npu INDEX STEP_MS [NAME=VALUE...]
 * Sets the variables, says that it uses that device, and steps until its input ends. It holds a
 * recorder of its own, so it needs no vendor's runtime.
 */
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "recorder/blocks.h"
#include "recorder/steps.h"

int main(int count, char **words)
{
    if (count < 4)
        return 2;
    steps_mark();
    for (int i = 4; i < count; i++)
        putenv(words[i]);
    struct device device = {strcmp(words[1], "npu") == 0 ? DEVICE_NPU : DEVICE_CUDA,
                            (uint32_t)strtoul(words[2], NULL, 10)};
    record_allocation((struct pool_id){device, POOL_TENSOR}, 1 << 20, 512, NO_STACK);
    int step_ms = (int)strtol(words[3], NULL, 10);
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, step_ms) == 0)
        steps_mark();
    return 0;
}
