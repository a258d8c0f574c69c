#include "collector/cgroup.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/files.h"
#include "base/macros.h"
#include "base/procfs.h"
#include "base/text.h"
#include "collector/kept_files.h"

#define CGROUP_ROOT "/sys/fs/cgroup"

/* Version 1 has lines such as "4:cpu,cpuacct:/name". */
static const char *find_controller(const char *lines, const char *controller)
{
    for (const char *at = lines; (at = strstr(at + 1, controller));) {
        char after = at[strlen(controller)];
        if ((at[-1] == ':' || at[-1] == ',') && (after == ':' || after == ','))
            return at;
    }
    return NULL;
}

void cgroup_find(struct cgroup *cgroup, int64_t pid, const char *controller)
{
    char path[64], lines[4096] = "\n";
    snprintf(path, sizeof path, "/proc/%" PRId64 "/cgroup", pid);
    files_read_string(path, lines + 1, sizeof lines - 1);
    const char *version_1 = find_controller(lines, controller),
               *line = version_1 ? version_1 : strstr(lines, "\n0::");
    *cgroup = (struct cgroup){.is_version_1 = version_1};
    const char *name = line ? strchr(line, '/') : NULL;
    if (!name)
        return;
    char *directory = cgroup->directory;
    size_t root_size = (size_t)snprintf(directory, sizeof cgroup->directory, CGROUP_ROOT "%s%s",
                                        version_1 ? "/" : "", version_1 ? controller : "");
    size_t name_size = strcspn(name, "\n");
    text_copy(directory + root_size, sizeof cgroup->directory - root_size,
              (struct text){name, name_size});
    cgroup->root_size = root_size;
    /* A container may see its own group as the root, under the host's name for it. */
    if (name_size == 1 || access(directory, F_OK) < 0)
        directory[root_size] = '\0';
}

bool cgroup_go_up(struct cgroup *cgroup)
{
    char *slash = strrchr(cgroup->directory + cgroup->root_size, '/');
    if (slash)
        *slash = '\0';
    return slash != NULL;
}

void cgroup_read(const struct cgroup *cgroup, const char *file, char lines[CGROUP_FILE_SIZE])
{
    char path[640];
    snprintf(path, sizeof path, "%s/%s", cgroup->directory, file);
    *lines = '\0';
    if (*cgroup->directory)
        kept_files_read(path, lines, CGROUP_FILE_SIZE);
}

int64_t cgroup_number(const struct cgroup *cgroup, const char *file, const char *key)
{
    char lines[CGROUP_FILE_SIZE];
    cgroup_read(cgroup, file, lines);
    return procfs_number_in(lines, key);
}
