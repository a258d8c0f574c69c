#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/old_systems.h"
#include "base/text.h"

static int make_one_directory(const char *path, struct error *err)
{
    struct stat status;
    if (mkdir(path, PRIVATE_DIRECTORY_MODE) == 0) {
        /* A umask may shut out others, but not the owner. */
        if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && ~status.st_mode & S_IRWXU)
            chmod(path, (status.st_mode & ALLPERMS) | S_IRWXU);
        return 0;
    }
    int cause = errno;
    if (stat(path, &status) == 0)
        return S_ISDIR(status.st_mode) ? 0 : error_set(err, "%s is not a directory", path);
    errno = cause;
    return error_from_errno(err, "cannot create the directory %s", path);
}

int files_make_directory(const char *path, struct error *err)
{
    char parent[PATH_MAX];
    if (!*path || strlen(path) >= sizeof parent)
        return error_set(err, "the directory's name is %s", *path ? "too long" : "empty");
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        text_copy(parent, sizeof parent, (struct text){path, (size_t)(slash - path)});
        if (make_one_directory(parent, err) < 0)
            return -1;
    }
    if (make_one_directory(path, err) < 0)
        return -1;
    if (faccessat(AT_FDCWD, path, W_OK | X_OK, AT_EACCESS) < 0)
        return error_from_errno(err, "cannot write to the directory %s", path);
    struct stat status;
    if (stat(path, &status) == 0 && status.st_mode & S_IWOTH)
        return error_set(err,
                         "everyone can write to %s, so anyone could swap or forge its files: name "
                         "a new directory inside it, or use chmod o-w",
                         path);
    return 0;
}

int files_create_at(int directory, const char *name, int flags)
{
    int fd = openat(directory, name, flags | O_CREAT | O_NOFOLLOW | O_CLOEXEC, PRIVATE_FILE_MODE);
    struct stat status;
    if (fd >= 0 && fstat(fd, &status) == 0 && ~status.st_mode & (S_IRUSR | S_IWUSR))
        fchmod(fd, (status.st_mode & ALLPERMS) | S_IRUSR | S_IWUSR);
    return fd;
}

int files_write_all(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, (const char *)bytes + done, size - done);
        if (written < 0 && errno != EINTR)
            return -1;
        done += (size_t)MAX(written, 0);
    }
    return 0;
}

ssize_t files_read_at(int fd, void *bytes, size_t size, off_t offset)
{
    size_t done = 0;
    while (done < size) {
        ssize_t got = pread(fd, (char *)bytes + done, size - done, offset + (off_t)done);
        if (got == 0)
            break;
        if (got < 0 && errno != EINTR)
            return -1;
        done += (size_t)MAX(got, 0);
    }
    return (ssize_t)done;
}

ssize_t files_read_string(const char *path, char *string, size_t capacity)
{
    string[0] = '\0';
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    ssize_t size = files_read_at(fd, string, capacity - 1, 0);
    close(fd);
    string[MAX(size, 0)] = '\0';
    return size;
}

char *files_expand_home(const char *path)
{
    const char *home = getenv("HOME");
    bool has_tilde = home && *home == '/' && path[0] == '~' && (!path[1] || path[1] == '/');
    return xasprintf("%s%s", has_tilde ? home : "", path + has_tilde);
}

const char *files_temporary_directory(void)
{
    const char *directory = getenv("TMPDIR");
    return directory && *directory ? directory : "/tmp";
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

int files_remove_tree(const char *path)
{
    return nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

int files_open_temporary(void)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/steptrace-XXXXXX", files_temporary_directory());
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    return fd;
}

void files_close_from(int first)
{
    struct rlimit limit;
    if (syscall(SYS_close_range, first, ~0U, 0) < 0 && getrlimit(RLIMIT_NOFILE, &limit) == 0)
        for (int fd = first; fd < (int)MIN(limit.rlim_cur, 1 << 20); fd++)
            close(fd);
}
