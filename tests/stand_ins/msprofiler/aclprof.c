/*
 * A stand-in for libmsprofiler.so. Each window leaves a PROF_ folder whose file `calls` says what
 * was asked. STAND_IN_ACLPROF is "virtual" for an instance without L2 and system counters, or
 * "busy" if another tool is collecting.
 */
#include <inttypes.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define ALREADY_RUNS 100042
#define NOT_RUNNING 100043
#define UNSUPPORTED 200007

struct config {
    uint32_t device;
    int metrics;
    uint64_t mask;
};

static char folder[PATH_MAX], keys[256];
static FILE *calls;

static bool is(const char *mode)
{
    return strcmp(getenv("STAND_IN_ACLPROF") ?: "", mode) == 0;
}

int aclprofInit(const char *path, size_t size)
{
    if (*folder || is("busy"))
        return ALREADY_RUNS;
    snprintf(folder, sizeof folder, "%.*s", (int)size, path);
    return 0;
}

int aclprofSetConfig(int key, const char *value, size_t size)
{
    if (is("virtual") && key != 1)
        return UNSUPPORTED;
    size_t used = strlen(keys);
    snprintf(keys + used, sizeof keys - used, "key %d %.*s\n", key, (int)size, value);
    return 0;
}

struct config *aclprofCreateConfig(const uint32_t *devices, uint32_t count, int metrics,
                                   void *events, uint64_t mask)
{
    struct config *config = count == 1 && !events ? malloc(sizeof *config) : NULL;
    if (config)
        *config = (struct config){*devices, metrics, mask};
    return config;
}

int aclprofDestroyConfig(struct config *config)
{
    free(config);
    return 0;
}

int aclprofStart(const struct config *config)
{
    static int windows;
    if (!*folder)
        return NOT_RUNNING;
    if (is("virtual") && config->mask & 0x10)
        return UNSUPPORTED;
    char path[PATH_MAX + 32];
    int size = snprintf(path, sizeof path, "%s/PROF_%06d", folder, ++windows);
    mkdir(path, 0750);
    snprintf(path + size, sizeof path - (size_t)size, "/calls");
    if (!(calls = fopen(path, "we")))
        return 500000;
    fprintf(calls, "%sstart device %u metrics %d mask %#" PRIx64 "\n", keys, config->device,
            config->metrics, config->mask);
    return 0;
}

int aclprofStop(const struct config *config)
{
    if (!calls)
        return NOT_RUNNING;
    fprintf(calls, "stop device %u\n", config->device);
    return 0;
}

int aclprofFinalize(void)
{
    if (calls) {
        fputs("finalize\n", calls);
        fclose(calls);
    }
    calls = NULL;
    *folder = *keys = '\0';
    return 0;
}
