/* Tells NCCL of our profiler plugin, unless the job has one: a process can have only one. */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"

#define VARIABLE "NCCL_PROFILER_PLUGIN"
/* NCCL then looks in the global scope, so a child without steptrace loads nothing. */
#define ALREADY_LOADED "STATIC_PLUGIN"
#define USUAL_FOLDERS \
    "/usr/local/lib:/usr/lib:/usr/lib64:/usr/lib/x86_64-linux-gnu:/usr/lib/aarch64-linux-gnu"

static bool may_have_gpu(void)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    return visible ? *visible != 0 : access("/dev/nvidiactl", F_OK) == 0;
}

static bool holds_default_plugin(const char *folders)
{
    while (folders && *(folders += strspn(folders, ":"))) {
        char path[PATH_MAX];
        size_t size = strcspn(folders, ":");
        snprintf(path, sizeof path, "%.*s/libnccl-profiler.so", (int)size, folders);
        if (access(path, F_OK) == 0)
            return true;
        folders += size;
    }
    return false;
}

static bool names_plugin(const char *folder, const char *file)
{
    char path[PATH_MAX], content[8192];
    snprintf(path, sizeof path, "%s%s", folder ? folder : "", file ? file : "");
    files_read_string(path, content, sizeof content);
    return strstr(content, VARIABLE) != NULL;
}

static bool job_has_plugin(void)
{
    return holds_default_plugin(getenv("LD_LIBRARY_PATH")) || holds_default_plugin(USUAL_FOLDERS) ||
           names_plugin("", getenv("NCCL_CONF_FILE")) ||
           names_plugin(getenv("HOME"), "/.nccl.conf") || names_plugin("/etc", "/nccl.conf");
}

/* Before the job has threads, and before Python copies the environment. */
__attribute__((constructor)) static void offer_plugin(void)
{
    int saved_errno = errno;
    if (!getenv(VARIABLE) && may_have_gpu() && !job_has_plugin()) {
        /* A shell has a setenv of its own, which does not work yet. */
        int (*set)(const char *, const char *, int) = dlsym(RTLD_NEXT, "setenv");
        if (set)
            set(VARIABLE, ALREADY_LOADED, 0);
    }
    errno = saved_errno;
}
