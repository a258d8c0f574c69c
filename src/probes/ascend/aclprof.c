/* Runs CANN's own profiler for a window. It writes raw files, which only CANN's exporter reads. */
#include "probes/ascend/aclprof.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/files.h"
#include "probes/ascend/backend.h"
#include "probes/ascend/libraries.h"
#include "recorder/recorder.h"
#include "ring/cann_options.h"

#define LIBRARY "libmsprofiler.so"
#define NOT_TAKEN "CANN's profile was not taken: "
#define ALWAYS_MASK 0x23 /* ACL calls, task times and HCCL, which the counters are joined to */
#define KEY_STORAGE_LIMIT 1
#define SMALLEST_LIMIT_MB 200
#define RATE_HZ "50"
#define ERROR_ALREADY_RUNS 100042
#define ERROR_CONFLICT 148047

static struct {
    int (*init)(const char *folder, size_t size), (*finalize)(void);
    void *(*create_config)(uint32_t *devices, uint32_t count, int metrics, void *events,
                           uint64_t mask);
    int (*start)(void *config), (*stop)(void *config), (*destroy_config)(void *config);
    int (*set_config)(int key, const char *value, size_t size); /* may be missing */
} aclprof;

static struct cann_options options;
static void *config;

bool aclprof_is_wanted(void)
{
    struct error err;
    if (cann_options_read(&options, recorder_settings(), &err) < 0)
        recorder_note(NOT_TAKEN "%s.", err.message);
    return options.sources != 0;
}

static bool load(void)
{
    static const struct wanted_function functions[] = {
        {"aclprofInit", &aclprof.init},
        {"aclprofFinalize", &aclprof.finalize},
        {"aclprofCreateConfig", &aclprof.create_config},
        {"aclprofDestroyConfig", &aclprof.destroy_config},
        {"aclprofStart", &aclprof.start},
        {"aclprofStop", &aclprof.stop},
    };
    void *library = cann_library_open(LIBRARY);
    if (!library) {
        recorder_note(NOT_TAKEN LIBRARY " cannot be loaded (%s).", dlerror());
        return false;
    }
    const char *missing = cann_library_bind(library, functions, COUNT_OF(functions));
    if (missing)
        recorder_note(NOT_TAKEN "this " LIBRARY " has no %s.", missing);
    aclprof.set_config = dlsym(library, "aclprofSetConfig");
    return !missing;
}

static bool is_held(int result)
{
    return result == ERROR_ALREADY_RUNS || result == ERROR_CONFLICT;
}

static void note_failure(const char *function, int result)
{
    char user[160];
    if (!is_held(result))
        return recorder_note(NOT_TAKEN "%s gave %d.", function, result);
    cann_library_user("aclprofStart", LIBRARY, user, sizeof user);
    recorder_note(NOT_TAKEN "another tool was running CANN's profiler (%s), and a device allows "
                            "one collection at a time. Host tracing went on.",
                  user);
}

static bool set(int key, const char *value)
{
    return aclprof.set_config && aclprof.set_config(key, value, strlen(value)) == 0;
}

static int try_start(struct device device, unsigned sources)
{
    uint64_t mask = ALWAYS_MASK;
    for (int i = 0; i < CANN_SOURCE_COUNT; i++)
        mask |= sources >> i & 1 ? cann_sources[i].mask : 0;
    int metrics = sources >> CANN_AIC_METRICS & 1 ? options.aic_metrics : NO_AIC_METRICS;
    config = aclprof.create_config(&device.index, 1, metrics, NULL, mask);
    int result = config ? aclprof.start(config) : -1;
    if (config && result)
        aclprof.destroy_config(config);
    return result;
}

/* A refusal does not say what the chip lacks, so this starts with the most that it accepts. */
static int start_most(struct device device, unsigned *sources)
{
    unsigned wanted = *sources;
    int result = -1;
    for (int count = __builtin_popcount(wanted); count >= 0; count--) {
        for (*sources = 0; *sources <= wanted; ++*sources) {
            if (*sources & ~wanted || __builtin_popcount(*sources) != count)
                continue;
            if ((result = try_start(device, *sources)) == 0 || is_held(result))
                return result;
        }
    }
    return result;
}

static bool start(struct device device)
{
    unsigned by_key = 0, by_mask = 0;
    for (int i = 0; i < CANN_SOURCE_COUNT; i++) {
        if (options.sources >> i & 1 && cann_sources[i].mask)
            by_mask |= 1U << i;
        else if (options.sources >> i & 1 && set(cann_sources[i].key, RATE_HZ))
            by_key |= 1U << i;
    }
    int result = start_most(device, &by_mask);
    if (result)
        note_failure("aclprofStart", result);
    for (int i = 0; !result && i < CANN_SOURCE_COUNT; i++)
        if ((options.sources & ~(by_key | by_mask)) >> i & 1)
            recorder_note("CANN's profile has no %s: this chip, virtual instance or release of "
                          "CANN refused it.",
                          cann_sources[i].name);
    return result == 0;
}

static bool open_window(struct device device)
{
    const struct settings *settings = recorder_settings();
    struct utsname node;
    uname(&node);
    char folder[PATH_MAX + sizeof node.nodename + 32], limit[32];
    snprintf(folder, sizeof folder, "%s/" CANN_FOLDER "/%s-%d", settings->output, node.nodename,
             (int)getpid());
    struct error err;
    if (!load())
        return false;
    if (files_make_directory(folder, &err) < 0) {
        recorder_note(NOT_TAKEN "%s.", err.message);
        return false;
    }
    int result = aclprof.init(folder, strlen(folder));
    if (result) {
        note_failure("aclprofInit", result);
        rmdir(folder);
        return false;
    }
    snprintf(limit, sizeof limit, "%" PRId64 "MB",
             MIN(MAX(settings->storage_limit >> 20, SMALLEST_LIMIT_MB), UINT32_MAX));
    bool is_limited = set(KEY_STORAGE_LIMIT, limit);
    if (!start(device)) {
        aclprof.finalize();
        rmdir(folder);
        return false;
    }
    recorder_note("CANN's profiler ran in place of mspti, so the kernels are in its files alone: "
                  "parse each folder in the run's " CANN_FOLDER "/ with 'msprof --export=on "
                  "--output=FOLDER'. They are outside the storage limit; %s%s.",
                  is_limited ? "CANN keeps each window under " : "this CANN accepts no limit",
                  is_limited ? limit : "");
    if (dlsym(RTLD_DEFAULT, "msptiSubscribe"))
        recorder_note("CANN's profile may be incomplete: libmspti.so is loaded in front of it. "
                      "Take that out of LD_PRELOAD.");
    return true;
}

static void close_window(void)
{
    int stopped = aclprof.stop(config);
    aclprof.destroy_config(config);
    int finalized = aclprof.finalize();
    if (stopped || finalized)
        recorder_note("CANN's profile may be incomplete: %s gave %d.",
                      stopped ? "aclprofStop" : "aclprofFinalize", stopped ?: finalized);
}

const struct ascend_backend aclprof_backend = {open_window, NULL, close_window};
