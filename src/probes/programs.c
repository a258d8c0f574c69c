/*
 * A program that is not Python has no event to attach by, so for sampling and host counters it
 * attaches when it starts. Shells, wrappers and the system's small tools are left out: a script
 * may start thousands, and each would leave a file and pass for a rank.
 */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "recorder/recorder.h"

static const char *const go_betweens[] = {
    "sh",      "bash",          "dash",      "zsh",     "ksh",     "csh",       "tcsh",
    "fish",    "busybox",       "coreutils", "env",     "nice",    "ionice",    "chrt",
    "nohup",   "setsid",        "stdbuf",    "time",    "timeout", "taskset",   "numactl",
    "xargs",   "make",          "srun",      "mpirun",  "mpiexec", "orterun",   "orted",
    "prterun", "prted",         "prte",      "uv",      "uvx",     "mamba",     "micromamba",
    "pixi",    "mpiexec.hydra", "setpriv",   "prlimit", "unshare", "steptrace", "hydra_pmi_proxy",
};
static const char *const system_folders[] = {"/bin/",      "/sbin/", "/usr/bin/",
                                             "/usr/sbin/", "/lib",   "/usr/lib"};

/* Empty if it is unknown. */
static void program_of(pid_t pid, char path[PATH_MAX])
{
    char link[32];
    snprintf(link, sizeof link, "/proc/%d/exe", (int)pid);
    ssize_t size = readlink(link, path, PATH_MAX - 1);
    path[MAX(size, 0)] = '\0';
}

static bool is_the_work(void)
{
    char path[PATH_MAX];
    program_of(getpid(), path);
    if (!*path || text_starts_with(text_of(basename(path)), "python"))
        return false;
    for (size_t i = 0; i < COUNT_OF(go_betweens); i++)
        if (strcmp(basename(path), go_betweens[i]) == 0)
            return false;
    bool is_the_systems = false;
    for (size_t i = 0; i < COUNT_OF(system_folders); i++)
        is_the_systems |= text_starts_with(text_of(path), system_folders[i]);
    if (!is_the_systems)
        return true;
    program_of(getppid(), path);
    return strcmp(basename(path), "steptrace") == 0;
}

__attribute__((constructor)) static void start(void)
{
    const struct host_options *host = &recorder_settings()->host;
    int saved_errno = errno;
    if ((host->sample_hz || host->sources) && is_the_work())
        recorder_attach();
    errno = saved_errno;
}
