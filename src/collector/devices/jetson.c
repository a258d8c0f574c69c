#include "collector/devices/jetson.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"

bool jetson_is_here(const char *root)
{
    static const char mark[] = "nvidia,tegra";
    char path[PATH_MAX], names[512];
    snprintf(path, sizeof path, "%s/etc/nv_tegra_release", root);
    if (access(path, F_OK) == 0)
        return true;
    snprintf(path, sizeof path, "%s/proc/device-tree/compatible", root);
    ssize_t size = files_read_string(path, names, sizeof names);
    return size > 0 && memmem(names, (size_t)size, mark, strlen(mark));
}
