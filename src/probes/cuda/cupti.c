#include "probes/cuda/cupti.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "recorder/recorder.h"
#include "recorder/symbols.h"

#define NEWEST_CUDA 13
#define OLDEST_CUDA 11
#define NEWEST_MINOR_OF_11 8

struct cupti cupti;

static bool is_known(uint32_t version)
{
    /* Up to CUDA 12 it counts releases. From 13 on it holds the release's number. */
    return (version >= 13 && version < 100) || version / 10000 == NEWEST_CUDA;
}

static void *open_named(const char *name)
{
    static const char *const folders[] = {"lib64", "lib", "extras/CUPTI/lib64"};
    const char *home = getenv("CUDA_HOME");
    void *library = dlopen(name, RTLD_LAZY);
    for (size_t i = 0; !library && i < COUNT_OF(folders); i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s/%s", home ? home : "/usr/local/cuda", folders[i], name);
        library = dlopen(path, RTLD_LAZY);
    }
    return library;
}

static void *open_release(int major)
{
    char name[32];
    snprintf(name, sizeof name, "libcupti.so.%d", major);
    void *library = open_named(name);
    for (int minor = NEWEST_MINOR_OF_11; !library && major == 11 && minor >= 0; minor--) {
        snprintf(name, sizeof name, "libcupti.so.11.%d", minor);
        library = open_named(name);
    }
    return library;
}

/* 0 if the job's runtime is linked statically. */
static int release_of_runtime(void)
{
    for (int major = NEWEST_CUDA; major >= OLDEST_CUDA; major--) {
        char name[32];
        snprintf(name, sizeof name, "libcudart.so.%d%s", major, major == 11 ? ".0" : "");
        if (dlopen(name, RTLD_LAZY | RTLD_NOLOAD))
            return major;
    }
    return 0;
}

/* Two copies in one process would fight over the driver, so the job's own comes first. */
static void *find_library(void)
{
    void *loaded = symbol_find("cuptiSubscribe");
    if (loaded)
        return symbol_scope_of(loaded);
    int wanted = release_of_runtime();
    void *library = wanted ? open_release(wanted) : NULL;
    for (int major = NEWEST_CUDA; !library && major >= MAX(wanted, OLDEST_CUDA); major--)
        library = open_release(major);
    return library;
}

static const char *resolve(void *library)
{
    const char *missing = NULL;
#define RESOLVE(name, ...)                             \
    if (!(cupti.name = dlsym(library, "cupti" #name))) \
        missing = "cupti" #name;
    CUPTI_FUNCTIONS(RESOLVE)
#undef RESOLVE
    cupti.Subscribe_v2 = dlsym(library, "cuptiSubscribe_v2");
    return missing;
}

/* Some releases overflow the stack at their first call if they cannot use the driver. */
static bool driver_is_new_enough(void)
{
    int (*get_version)(int *) = symbol_find("cuDriverGetVersion");
    int version = 0;
    if (!get_version || get_version(&version) != 0)
        return false;
    Dl_info library;
    const char *suffix = dladdr((void *)cupti.GetVersion, &library)
                             ? strstr(basename(library.dli_fname), ".so.")
                             : NULL;
    long release = suffix ? strtol(suffix + strlen(".so."), NULL, 10) : 0;
    /* A file may be named for its year instead. */
    return release > NEWEST_CUDA || version / 1000 >= release;
}

bool cupti_load(void)
{
    static bool tried, usable;
    if (tried)
        return usable;
    tried = true;
    void *library = find_library();
    const char *missing = library ? resolve(library) : NULL;
    dlerror();
    if (!library)
        recorder_note("CUDA kernels are not recorded: libcupti was not found. Put its folder in "
                      "LD_LIBRARY_PATH.");
    else if (missing)
        recorder_note("CUDA kernels are not recorded: this libcupti has no %s.", missing);
    else if (!driver_is_new_enough())
        recorder_note(
            "CUDA kernels are not recorded: the driver is missing, or older than libcupti.");
    else if (cupti.GetVersion(&cupti.version) != RESULT_OK || !is_known(cupti.version))
        recorder_note("CUDA kernels are not recorded: CUPTI's version %u is not of CUDA %d to %d, "
                      "whose records steptrace can read.",
                      cupti.version, OLDEST_CUDA, NEWEST_CUDA);
    else
        usable = true;
    return usable;
}

const char *cupti_result_name(int result)
{
    const char *name = NULL;
    return cupti.GetResultString(result, &name) == RESULT_OK && name ? name : "an unknown error";
}
