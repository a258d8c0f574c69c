#include "probes/osrt/file_names.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define DESCRIPTORS "/proc/self/fd/"

/* Without snprintf, as a signal handler may be the caller. */
static void read_link(int fd, struct file_name *name)
{
    char room[sizeof DESCRIPTORS + 12], *link = room + sizeof room;
    *--link = '\0';
    for (unsigned rest = (unsigned)fd; rest || !*link; rest /= 10)
        *--link = (char)('0' + rest % 10);
    link -= strlen(DESCRIPTORS);
    memcpy(link, DESCRIPTORS, sizeof DESCRIPTORS - 1);
    ssize_t size =
        readlink(fd == AT_FDCWD ? "/proc/self/cwd" : link, name->text, sizeof name->text);
    name->size = (size_t)MAX(size, 0);
}

/* 0 if it is not open. */
static mode_t type_of(int fd)
{
#if __GLIBC_PREREQ(2, 28)
    /* On NFS, a plain fstat writes out the file's dirty pages and asks the server. */
    struct statx cached;
    if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &cached) == 0)
        return cached.stx_mode & S_IFMT;
#endif
    struct stat status;
    return fstat(fd, &status) == 0 ? status.st_mode & S_IFMT : 0;
}

static void append(struct file_name *name, const char *more)
{
    size_t size = strnlen(more, sizeof name->text - name->size);
    memcpy(name->text + name->size, more, size);
    name->size += size;
}

void file_name_of_descriptor(int fd, struct file_name *name)
{
    name->size = 0;
    name->is_storage = false;
    if (fd < 0)
        return;
    mode_t type = type_of(fd);
    if (S_ISSOCK(type))
        return append(name, "socket");
    read_link(fd, name);
    if (text_starts_with((struct text){name->text, name->size}, "pipe:"))
        name->size = strlen("pipe");
    /* Some kernels call an eventfd and its like regular files. */
    bool has_no_path = name->size && *name->text != '/';
    name->is_storage = (S_ISREG(type) || S_ISDIR(type) || S_ISBLK(type)) && !has_no_path;
}

void file_name_of_path(int directory_fd, const char *path, struct file_name *name)
{
    if (!*path)
        return file_name_of_descriptor(directory_fd, name);
    name->size = 0;
    name->is_storage = true;
    if (*path != '/')
        read_link(directory_fd, name);
    if (name->size > 1)
        append(name, "/");
    append(name, name->size && strncmp(path, "./", 2) == 0 ? path + 2 : path);
}
