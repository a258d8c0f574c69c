#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/progress_bar.h"

#define DRAIN_SIZE (256 << 10)

/* The plain file that a link leads to, or the path itself. NULL if it cannot be replaced whole. */
static char *file_to_replace(const char *path)
{
    struct stat status;
    if (lstat(path, &status) < 0 || S_ISREG(status.st_mode))
        return xstrdup(path);
    /* As /dev/stdout, these stand for a file that someone has open. */
    if (text_starts_with(text_of(path), "/dev/") || text_starts_with(text_of(path), "/proc/"))
        return NULL;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) ? realpath(path, NULL) : NULL;
}

/* A file without a name leaves nothing behind even if this process is killed. */
static int open_unnamed(const char *beside)
{
    char *copy = xstrdup(beside);
    int fd = access("/proc/self/fd", X_OK) < 0
                 ? -1
                 : open(dirname(copy), O_RDWR | O_TMPFILE | O_CLOEXEC, PRIVATE_FILE_MODE);
    free(copy);
    return fd;
}

int output_open(struct output *output, const char *path, struct error *err)
{
    *output = (struct output){.path = files_expand_home(path)};
    path = output->path;
    if (strcmp(path, "-") == 0) {
        output->fd = dup(STDOUT_FILENO);
    } else if (!(output->target = file_to_replace(path))) {
        output->fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, PRIVATE_FILE_MODE);
    } else {
        output->temporary_path = xasprintf("%s.%d.part", output->target, getpid());
        output->fd = open_unnamed(output->target);
        if (output->fd < 0) {
            output->fd = files_create_at(AT_FDCWD, output->temporary_path, O_RDWR | O_EXCL);
            output->is_named = output->fd >= 0;
        }
    }
    return output->fd < 0 ? error_from_errno(err, "cannot write %s", path) : 0;
}

static void give_name(struct output *output)
{
    char unnamed[32];
    snprintf(unnamed, sizeof unnamed, "/proc/self/fd/%d", output->fd);
    output->is_named =
        linkat(AT_FDCWD, unnamed, AT_FDCWD, output->temporary_path, AT_SYMLINK_FOLLOW) == 0;
    output->write_errno = output->is_named ? 0 : errno;
}

static void write_pending(struct output *output)
{
    if (!output->target && isatty(output->fd))
        progress_bar_wipe();
    if (!output->write_errno &&
        files_write_all(output->fd, output->pending.data, output->pending.size) < 0)
        output->write_errno = errno;
    output->pending.size = 0;
}

void output_drain(struct output *output)
{
    if (output->pending.size >= DRAIN_SIZE)
        write_pending(output);
}

int output_commit(struct output *output, struct error *err)
{
    write_pending(output);
    if (output->target && !output->is_named && !output->write_errno)
        give_name(output);
    /* NFS reports a full disk only on close. */
    if (close(output->fd) < 0 && !output->write_errno)
        output->write_errno = errno;
    output->fd = -1;
    errno = output->write_errno;
    if (errno || (output->target && rename(output->temporary_path, output->target) < 0))
        return error_from_errno(err, "cannot write %s", output->path);
    output->is_named = false;
    return 0;
}

void output_close(struct output *output)
{
    if (output->fd >= 0)
        close(output->fd);
    if (output->is_named)
        unlink(output->temporary_path);
    free(output->temporary_path);
    free(output->target);
    free(output->path);
    buffer_free(&output->pending);
}
