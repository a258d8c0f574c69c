#include "recorder/environment.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/files.h"

void environment_add(struct process_facts *facts, const char *name, struct text value)
{
    char *lines = facts->environment;
    size_t used = strlen(lines), name_size = strlen(name);
    for (const char *line = lines; line; line = strchr(line, '\n'), line += line != NULL)
        if (strncmp(line, name, name_size) == 0 && line[name_size] == '=')
            return;
    const char *newline = memchr(value.data, '\n', value.size);
    value.size = newline ? (size_t)(newline - value.data) : value.size;
    if (value.size && used + name_size + value.size + 3 <= sizeof facts->environment)
        snprintf(lines + used, sizeof facts->environment - used, "%s=%.*s\n", name, (int)value.size,
                 value.data);
}

static void add_from_file(struct process_facts *facts, const char *name, const char *path,
                          const char *key)
{
    char content[512];
    files_read_string(path, content, sizeof content);
    const char *found = strstr(content, key);
    if (found)
        environment_add(facts, name, text_of(found + strlen(key)));
}

void environment_describe(struct process_facts *facts)
{
    static const char *const variables[] = {
        "PYTORCH_ALLOC_CONF",
        "PYTORCH_CUDA_ALLOC_CONF",
        "PYTORCH_NPU_ALLOC_CONF",
        "PYTORCH_NO_CUDA_MEMORY_CACHING",
        "PYTORCH_NO_NPU_MEMORY_CACHING",
        "TASK_QUEUE_ENABLE",
        "THP_MEM_ALLOC_ENABLE",
        "MALLOC_CONF",
        "MALLOC_ARENA_MAX",
        "MALLOC_MMAP_THRESHOLD_",
    };
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        environment_add(facts, variables[i], text_of(value ? value : ""));
    }
    facts->environ_address = (uintptr_t)&environ;
    environment_add(facts, "malloc",
                    text_of(dlsym(RTLD_DEFAULT, "mallctl")     ? "jemalloc"
                            : dlsym(RTLD_DEFAULT, "tc_malloc") ? "tcmalloc"
                                                               : "libc"));
    dlerror();
    add_from_file(facts, "NVIDIA driver", "/sys/module/nvidia/version", "");
    add_from_file(facts, "Ascend driver", "/usr/local/Ascend/driver/version.info", "Version=");
    const char *cann = getenv("ASCEND_HOME_PATH");
    if (cann) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/opp/version.info", cann);
        add_from_file(facts, "CANN", path, "Version=");
    }
}

void environment_set(const char *name, const char *value)
{
    /* bash has a setenv of its own, which does not work this early. */
    int (*set)(const char *, const char *, int) = dlsym(RTLD_NEXT, "setenv");
    if (set)
        set(name, value, 1);
}

bool environment_find_beside(const char *name, char path[PATH_MAX])
{
    Dl_info self;
    if (!dladdr((void *)environment_find_beside, &self) || !realpath(self.dli_fname, path))
        return false;
    size_t used = (size_t)(basename(path) - path);
    text_copy(path + used, PATH_MAX - used, text_of(name));
    return access(path, R_OK) == 0;
}
