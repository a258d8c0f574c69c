/*
 * Stands in for libnvidia-ml: five GPUs, of which a cgroup withholds the first, and the last has no
 * GPM or NVLink. With a file "mig-3", that one is split into the instances 5 and 6. A GPU's
 * temperature is 40 plus its index. It starts if there is a file "present-0".
 */
#include <stdint.h>
#include <time.h>

#include "../switches.h"

enum { GPUS = 5, WITHHELD = 0, SPLIT = 3, OLD = 4 };
enum { INVALID = 2, NOT_SUPPORTED = 3, NO_PERMISSION = 4, NOT_FOUND = 6, NO_DRIVER = 9, LOST = 15 };

#define PUT(type, base, offset, value) \
    memcpy((char *)(base) + (offset), &(type){value}, sizeof(type))

static const int handles[] = {0, 1, 2, 3, 4, 5, 6};

static int of_whole(const int *gpu)
{
    return *gpu >= GPUS ? INVALID : is_switched("lost", *gpu) ? LOST : 0;
}

static int64_t milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

const char *nvmlErrorString(int result)
{
    return result == NO_DRIVER ? "Driver Not Loaded" : result == LOST ? "GPU is lost" : "Invalid";
}

int nvmlInit_v2(void)
{
    return is_switched("present", 0) ? 0 : NO_DRIVER;
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = GPUS;
    return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, const int **gpu)
{
    if (index == WITHHELD || index >= GPUS)
        return index == WITHHELD ? NO_PERMISSION : INVALID;
    *gpu = &handles[index];
    return 0;
}

int nvmlDeviceGetUUID(const int *gpu, char *uuid, unsigned size)
{
    snprintf(uuid, size, "%s-%d%d00aa00-1111-2222-3333-444455556666", *gpu < GPUS ? "GPU" : "MIG",
             *gpu, *gpu);
    return 0;
}

int nvmlDeviceGetName(const int *gpu, char *name, unsigned size)
{
    snprintf(name, size, "%s", is_switched("other", *gpu) ? "Another model" : "Stand-in");
    return 0;
}

int nvmlDeviceGetPciInfo_v3(const int *gpu, void *info)
{
    memset(info, 0, 68);
    PUT(uint32_t, info, 20, 16 * (uint32_t)*gpu);
    return 0;
}

int nvmlDeviceGetMigMode(const int *gpu, unsigned *mode, unsigned *pending)
{
    *mode = *pending = is_switched("mig", *gpu);
    return *gpu == OLD ? NOT_SUPPORTED : 0;
}

int nvmlDeviceGetMaxMigDeviceCount(const int *gpu, unsigned *count)
{
    *count = *gpu == SPLIT ? 7 : 0;
    return 0;
}

int nvmlDeviceGetMigDeviceHandleByIndex(const int *gpu, unsigned index, const int **instance)
{
    if (*gpu != SPLIT || (index != 0 && index != 2))
        return NOT_FOUND;
    *instance = &handles[GPUS + index / 2];
    return 0;
}

int nvmlDeviceGetGpuInstanceId(const int *gpu, unsigned *id)
{
    *id = (unsigned)*gpu;
    return *gpu < GPUS ? NOT_SUPPORTED : 0;
}

int nvmlDeviceGetComputeRunningProcesses_v3(const int *gpu, unsigned *count, void *processes)
{
    memset(processes, 0, 48);
    PUT(uint32_t, processes, 24, (uint32_t)switch_value("pid", *gpu));
    *count = 1 + is_switched("pid", *gpu);
    return 0;
}

int nvmlDeviceGetMemoryInfo(const int *gpu, uint64_t *figures)
{
    figures[0] = (uint64_t)(*gpu < GPUS ? 80 : 2 * *gpu) << 30;
    figures[2] = (uint64_t)1 << 30;
    figures[1] = figures[0] - figures[2];
    return *gpu < GPUS ? of_whole(gpu) : 0;
}

int nvmlDeviceGetUtilizationRates(const int *gpu, unsigned *percents)
{
    percents[0] = is_switched("noise", *gpu) ? (unsigned)(milliseconds() * 7919 % 101) : 97;
    percents[1] = 44;
    return *gpu >= GPUS || is_switched("mig", *gpu) ? NOT_SUPPORTED : of_whole(gpu);
}

int nvmlDeviceGetClockInfo(const int *gpu, int type, unsigned *mhz)
{
    *mhz = type == 2 ? 2619 : switch_value("slow", *gpu) > 0 ? 990 : 1755;
    return of_whole(gpu);
}

int nvmlDeviceGetMaxClockInfo(const int *gpu, int type, unsigned *mhz)
{
    *mhz = type == 2 ? 2619 : 1980;
    return of_whole(gpu);
}

int nvmlDeviceGetPowerUsage(const int *gpu, unsigned *milliwatts)
{
    misbehave_if_switched(*gpu);
    *milliwatts =
        412500 + (is_switched("noise", *gpu) ? (unsigned)(milliseconds() * 7919 % 99991) : 0);
    return of_whole(gpu);
}

int nvmlDeviceGetEnforcedPowerLimit(const int *gpu, unsigned *milliwatts)
{
    *milliwatts = 700000;
    return of_whole(gpu);
}

int nvmlDeviceGetTemperature(const int *gpu, int sensor, unsigned *celsius)
{
    *celsius = 40 + (unsigned)*gpu;
    return sensor ? INVALID : of_whole(gpu);
}

/* By its name before driver 535, to try the fall-back. Bit 0 says that the GPU is idle. */
int nvmlDeviceGetCurrentClocksThrottleReasons(const int *gpu, uint64_t *reasons)
{
    *reasons = is_switched("slow", *gpu) ? (uint64_t)switch_value("slow", *gpu) : 1;
    return of_whole(gpu);
}

int nvmlDeviceGetPcieThroughput(const int *gpu, int direction, unsigned *rate)
{
    usleep(20000);
    *rate = direction ? 6000 : 5000;
    return of_whole(gpu);
}

/* It sends 1,000 KiB in a millisecond, and receives twice that. */
int nvmlDeviceGetFieldValues(const int *gpu, int count, uint32_t *fields)
{
    for (uint32_t *field = fields; field < fields + (size_t)count * 10; field += 10) {
        bool is_known = (field[0] == 138 || field[0] == 139) && field[1] == UINT32_MAX;
        PUT(int32_t, field, 24, 3);
        PUT(int32_t, field, 28, is_known && *gpu != OLD ? 0 : NOT_SUPPORTED);
        PUT(int64_t, field, 32, milliseconds() * 1000 * (field[0] - 137));
    }
    return of_whole(gpu);
}

int nvmlDeviceGetDecoderUtilization(const int *gpu, unsigned *percent, unsigned *period_us)
{
    *percent = 31;
    *period_us = 167000;
    return *gpu < GPUS ? of_whole(gpu) : NOT_SUPPORTED;
}

int nvmlGpmQueryDeviceSupport(const int *gpu, unsigned *support)
{
    support[1] = *gpu != OLD;
    return support[0] == 1 ? of_whole(gpu) : INVALID;
}

int nvmlGpmSampleAlloc(int64_t **sample)
{
    *sample = calloc(1, sizeof **sample);
    return 0;
}

int nvmlGpmSampleGet(const int *gpu, int64_t *sample)
{
    *sample = milliseconds();
    return of_whole(gpu);
}

int nvmlGpmMigSampleGet(const int *gpu, unsigned instance, int64_t *sample)
{
    return *gpu == SPLIT && instance >= GPUS ? nvmlGpmSampleGet(gpu, sample) : INVALID;
}

/* A metric is 60 plus its id. */
int nvmlGpmMetricsGet(uint32_t *query)
{
    const int64_t *samples[2];
    memcpy(samples, query + 2, sizeof samples);
    if (query[0] != 1 || *samples[1] - *samples[0] <= 100)
        return INVALID;
    for (uint32_t *metric = query + 6; metric < query + 6 + (size_t)query[1] * 10; metric += 10) {
        PUT(int32_t, metric, 4, 0);
        PUT(double, metric, 8, 60.2 + metric[0]);
    }
    return 0;
}
