/*
 * As much of the CUDA runtime as PyTorch's real caching allocator needs: one device of 1 GiB,
 * whose memory is addresses alone. Preload it.
 */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define CAPACITY ((size_t)1 << 30)
#define MOST_SEGMENTS 1024
#define OUT_OF_MEMORY 2

static size_t sizes[MOST_SEGMENTS], used;

int cudaMalloc(void **address, size_t size)
{
    size_t slot = 1;
    while (slot < MOST_SEGMENTS && sizes[slot])
        slot++;
    if (slot == MOST_SEGMENTS || size > CAPACITY - used)
        return OUT_OF_MEMORY;
    used += sizes[slot] = size;
    *address = (void *)(slot * CAPACITY);
    return 0;
}

int cudaFree(void *address)
{
    used -= sizes[(uintptr_t)address / CAPACITY];
    sizes[(uintptr_t)address / CAPACITY] = 0;
    return 0;
}

int cudaMemGetInfo(size_t *free, size_t *total)
{
    *free = CAPACITY - used;
    *total = CAPACITY;
    return 0;
}

int cudaGetDeviceCount(int *count)
{
    *count = 1;
    return 0;
}

int cudaGetDevice(int *device)
{
    *device = 0;
    return 0;
}

int cudaSetDevice(int device)
{
    return device;
}

int cudaGetLastError(void)
{
    return 0;
}

int cudaStreamIsCapturing(void *stream, int *status)
{
    (void)stream;
    *status = 0;
    return 0;
}

int cudaStreamGetCaptureInfo(void *stream, int *status)
{
    return cudaStreamIsCapturing(stream, status);
}

int cudaDeviceGetStreamPriorityRange(int *least, int *greatest)
{
    *least = *greatest = 0;
    return 0;
}

/* The layout differs between releases, and none is shorter. */
int cudaGetDeviceProperties(void *properties, int device)
{
    memset(properties, 0, 728);
    return device;
}

int cudaGetDeviceProperties_v2(void *properties, int device)
{
    return cudaGetDeviceProperties(properties, device);
}

/* It also serves as libcuda.so.1. */
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active)
{
    *flags = 0;
    *is_active = 1;
    return device;
}
