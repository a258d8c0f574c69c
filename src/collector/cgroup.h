/* A process's control group for one controller, in either version. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CGROUP_FILE_SIZE 16384

struct cgroup {
    char directory[512]; /* empty if there is none */
    size_t root_size;
    bool is_version_1;
};

void cgroup_find(struct cgroup *cgroup, int64_t pid, const char *controller);
/* False at the root. */
bool cgroup_go_up(struct cgroup *cgroup);
/* Empty if it cannot be read. */
void cgroup_read(const struct cgroup *cgroup, const char *file, char lines[CGROUP_FILE_SIZE]);
/* As procfs_number(). */
int64_t cgroup_number(const struct cgroup *cgroup, const char *file, const char *key);
