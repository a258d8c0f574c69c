#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"

#define DRAIN_SIZE (256 << 10)

int output_open(struct output *output, const char *path, struct error *err)
{
    *output = (struct output){.path = xstrdup(path)};
    struct stat status;
    if (strcmp(path, "-") == 0) {
        output->fd = dup(STDOUT_FILENO);
    } else if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        output->fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, PRIVATE_FILE_MODE);
    } else {
        char *temporary = xasprintf("%s.%d.part", path, getpid());
        output->fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, PRIVATE_FILE_MODE);
        if (output->fd >= 0)
            output->temporary_path = temporary;
        else
            free(temporary);
    }
    return output->fd < 0 ? error_from_errno(err, "cannot write %s", path) : 0;
}

static void write_pending(struct output *output)
{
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
    /* NFS reports a full disk only on close. */
    if (close(output->fd) < 0 && !output->write_errno)
        output->write_errno = errno;
    output->fd = -1;
    errno = output->write_errno;
    if (errno || (output->temporary_path && rename(output->temporary_path, output->path) < 0))
        return error_from_errno(err, "cannot write %s", output->path);
    free(output->temporary_path);
    output->temporary_path = NULL;
    return 0;
}

void output_close(struct output *output)
{
    if (output->fd >= 0)
        close(output->fd);
    if (output->temporary_path)
        unlink(output->temporary_path);
    free(output->temporary_path);
    free(output->path);
    buffer_free(&output->pending);
}
