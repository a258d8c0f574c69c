/* The least of AscendCL and the runtime below it: choosing a device, and shutting down. */
#include <stdint.h>

int rtSetDevice(int32_t device)
{
    return device >= 0 && device < 8 ? 0 : 107001;
}

int aclrtSetDevice(int32_t device)
{
    return rtSetDevice(device);
}

int aclFinalize(void)
{
    return 0;
}
