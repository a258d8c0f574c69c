/* How the interposers say which file a call is on. */
#pragma once

#include <errno.h>

#include "probes/osrt/preload/forward.h"

static inline struct subject on_descriptor(int fd)
{
    return (struct subject){SUBJECT_DESCRIPTOR, fd, *generation_of(&osrt_link, fd)};
}

static inline struct subject on_locked_file(int fd)
{
    return (struct subject){SUBJECT_LOCKED_FILE, fd, *generation_of(&osrt_link, fd)};
}

/* Gives `fd`. */
static inline int renew_descriptor(int fd)
{
    if (fd >= 0)
        ++*generation_of(&osrt_link, fd);
    return fd;
}

/* After any other failure the kernel may not have read the path, which may be a wild pointer. */
static inline bool is_about_the_path(int error)
{
    return error == ENOENT || error == EEXIST || error == EACCES || error == ENOTDIR ||
           error == EISDIR || error == ENOTEMPTY || error == EXDEV || error == EROFS ||
           error == ENOSPC || error == EDQUOT || error == EIO || error == ESTALE;
}

static inline struct subject on_path(int directory_fd, const char *path, bool failed)
{
    if (!path || (failed && !is_about_the_path(errno)))
        return NO_SUBJECT;
    return (struct subject){SUBJECT_PATH, directory_fd, .path = path};
}

/* Only the descriptor tells a file from a named pipe or a terminal. */
static inline struct subject on_opened(int fd, int directory_fd, const char *path)
{
    return fd >= 0 ? on_descriptor(fd) : on_path(directory_fd, path, true);
}

/* The name has to be found before every such call, slow or not. */
static inline struct subject on_closing(int fd, const void *caller, struct file_name *name)
{
    const struct osrt_hooks *hooks = current_hooks();
    renew_descriptor(fd);
    if (!hooks)
        return NO_SUBJECT;
    hooks->name_file(fd, caller, name);
    return (struct subject){SUBJECT_CLOSED, .closed = name};
}

#define TIMED_CLOSE(name, parameters, arguments, descriptor)          \
    INTERPOSE(int, name, parameters)                                  \
    {                                                                 \
        struct file_name file;                                        \
        int closed_fd = descriptor;                                   \
        struct subject before = on_closing(closed_fd, CALLER, &file); \
        TIME_CALL(PASS_ON(name, arguments), #name, before, NO_BYTES); \
        renew_descriptor(closed_fd);                                  \
        return result;                                                \
    }
