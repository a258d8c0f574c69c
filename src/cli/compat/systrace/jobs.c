#include "cli/compat/systrace/jobs.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/number_list.h"
#include "trace/run.h"

static bool is_below(const char *path, const char *root)
{
    size_t size = strlen(root);
    return strncmp(path, root, size) == 0 && (!path[size] || path[size] == '/' || size == 1);
}

/* Each has a collector, whose words are the program, "collector" and the directory. */
void jobs_find(struct table *runs, const char *below)
{
    DIR *listing = opendir("/proc");
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        char path[NAME_MAX + 16], words[2 * PATH_MAX];
        struct stat status;
        snprintf(path, sizeof path, "/proc/%s/cmdline", entry->d_name);
        if (number_parse(entry->d_name) < 0 ||
            fstatat(dirfd(listing), entry->d_name, &status, 0) < 0 || status.st_uid != geteuid())
            continue;
        ssize_t size = files_read_string(path, words, sizeof words);
        const char *command = size > 0 ? words + strlen(words) + 1 : NULL;
        if (!command || command + sizeof "collector" >= words + size ||
            strcmp(command, "collector") != 0)
            continue;
        const char *run = command + sizeof "collector";
        if (*run == '/' && (!below || is_below(run, below)) && run_is_at(run))
            table_add(runs, (struct text){run, strlen(run) + 1});
    }
    if (listing)
        closedir(listing);
}
