#include "collector/kept_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/files.h"
#include "base/map.h"
#include "base/text.h"

/* Only low descriptors are kept, so that the rest are there for processes and their files. */
#define SHARE_OF_DESCRIPTORS 4
#define HIGHEST_DESCRIPTOR 4096
/* The kernel gives whole lines up to a page, so a shorter answer is the whole file. */
#define SURELY_WHOLE 2048

struct kept_file {
    char *path;
    int fd;
    bool was_read;
};

static struct {
    struct kept_file *files;
    size_t count, capacity;
    struct map places; /* a path's hash to its index */
    int fd_limit;
} kept;

void kept_files_enable(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    kept.fd_limit = (int)MIN(limit.rlim_cur / SHARE_OF_DESCRIPTORS, HIGHEST_DESCRIPTOR);
}

static ssize_t read_string(int fd, char *string, size_t capacity)
{
    ssize_t size = TEMP_FAILURE_RETRY(pread(fd, string, capacity - 1, 0));
    if (size >= SURELY_WHOLE) {
        ssize_t rest = files_read_at(fd, string + size, capacity - 1 - (size_t)size, size);
        size = rest < 0 ? -1 : size + rest;
    }
    string[MAX(size, 0)] = '\0';
    return size;
}

static void forget(size_t index)
{
    struct kept_file *file = &kept.files[index];
    map_remove(&kept.places, text_hash(text_of(file->path)));
    close(file->fd);
    free(file->path);
    *file = kept.files[--kept.count];
    if (index < kept.count)
        *map_at(&kept.places, text_hash(text_of(file->path))) = index;
}

static ssize_t open_and_read(const char *path, char *string, size_t capacity, bool may_keep)
{
    *string = '\0';
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    ssize_t size = read_string(fd, string, capacity);
    if (may_keep && size > 0 && fd < kept.fd_limit) {
        ARRAY_RESERVE(kept.files, kept.capacity, kept.count + 1);
        *map_at(&kept.places, text_hash(text_of(path))) = kept.count;
        kept.files[kept.count++] = (struct kept_file){xasprintf("%s", path), fd, true};
    } else {
        close(fd);
    }
    return size;
}

ssize_t kept_files_read(const char *path, char *string, size_t capacity)
{
    const uint64_t *place = map_find(&kept.places, text_hash(text_of(path)));
    if (place) {
        struct kept_file *file = &kept.files[*place];
        ssize_t size = strcmp(file->path, path) == 0 ? read_string(file->fd, string, capacity) : -1;
        file->was_read = true;
        if (size > 0)
            return size;
        /* Its process or group is gone, and the name may be another's by now. */
        forget(*place);
    }
    return open_and_read(path, string, capacity, true);
}

ssize_t kept_files_read_once(const char *path, char *string, size_t capacity)
{
    return open_and_read(path, string, capacity, false);
}

void kept_files_sweep(void)
{
    for (size_t i = kept.count; i-- > 0;) {
        if (kept.files[i].was_read)
            kept.files[i].was_read = false;
        else
            forget(i);
    }
}

void kept_files_disable(void)
{
    while (kept.count)
        forget(kept.count - 1);
    free(kept.files);
    map_free(&kept.places);
    memset(&kept, 0, sizeof kept);
}
