/* Calls that take a path. */
#include <fcntl.h>
#include <stdarg.h>

#include "probes/osrt/preload/subjects.h"

/* The bit that O_TMPFILE adds to O_DIRECTORY. Old headers have neither name. */
#define UNNAMED_FILE 020000000

#define OPEN_AND_RETURN(name, arguments, directory)               \
    TIME_CALL(renew_descriptor(PASS_ON(name, arguments)), "open", \
              on_opened(result, directory, path), NO_BYTES);      \
    return result

#define OPENS(name, parameters, arguments, directory) \
    INTERPOSE(int, name, parameters)                  \
    {                                                 \
        OPEN_AND_RETURN(name, arguments, directory);  \
    }

#define OPENS_WITH_MODE(name, parameters, arguments, directory)                    \
    INTERPOSE(int, name, parameters)                                               \
    {                                                                              \
        va_list more;                                                              \
        va_start(more, flags);                                                     \
        mode_t mode = flags & (O_CREAT | UNNAMED_FILE) ? va_arg(more, mode_t) : 0; \
        va_end(more);                                                              \
        OPEN_AND_RETURN(name, arguments, directory);                               \
    }

OPENS_WITH_MODE(open, (const char *path, int flags, ...), (path, flags, mode), AT_FDCWD)
OPENS_WITH_MODE(open64, (const char *path, int flags, ...), (path, flags, mode), AT_FDCWD)
OPENS_WITH_MODE(openat, (int in, const char *path, int flags, ...), (in, path, flags, mode), in)
OPENS_WITH_MODE(openat64, (int in, const char *path, int flags, ...), (in, path, flags, mode), in)
OPENS(__open_2, (const char *path, int flags), (path, flags), AT_FDCWD)
OPENS(__open64_2, (const char *path, int flags), (path, flags), AT_FDCWD)
OPENS(__openat_2, (int in, const char *path, int flags), (in, path, flags), in)
OPENS(__openat64_2, (int in, const char *path, int flags), (in, path, flags), in)
OPENS(creat, (const char *path, mode_t mode), (path, mode), AT_FDCWD)
OPENS(creat64, (const char *path, mode_t mode), (path, mode), AT_FDCWD)

#define ON_PATH(name, shown_name, parameters, arguments) \
    TIMED(int, name, shown_name, parameters, arguments, on_path(AT_FDCWD, path, result < 0))
#define ON_PATH_IN(name, shown_name, parameters, arguments) \
    TIMED(int, name, shown_name, parameters, arguments, on_path(in, path, result < 0))

ON_PATH(rename, "rename", (const char *path, const char *to), (path, to))
ON_PATH_IN(renameat, "rename", (int in, const char *path, int to_in, const char *to),
           (in, path, to_in, to))
ON_PATH(unlink, "unlink", (const char *path), (path))
ON_PATH_IN(unlinkat, "unlink", (int in, const char *path, int flags), (in, path, flags))
ON_PATH(remove, "remove", (const char *path), (path))
ON_PATH(mkdir, "mkdir", (const char *path, mode_t mode), (path, mode))
ON_PATH_IN(mkdirat, "mkdir", (int in, const char *path, mode_t mode), (in, path, mode))
ON_PATH(rmdir, "rmdir", (const char *path), (path))
ON_PATH(access, "access", (const char *path, int mode), (path, mode))
ON_PATH(truncate, "truncate", (const char *path, off_t size), (path, size))
ON_PATH(truncate64, "truncate", (const char *path, off_t size), (path, size))

/* What programs that were built before glibc 2.33 call. */
#define OLD_STAT(name, shown_name)                                           \
    ON_PATH(name, shown_name, (int version, const char *path, void *status), \
            (version, path, status))
#define OLD_STAT_IN(name)                                                                      \
    ON_PATH_IN(name, "stat", (int version, int in, const char *path, void *status, int flags), \
               (version, in, path, status, flags))

OLD_STAT(__xstat, "stat")
OLD_STAT(__xstat64, "stat")
OLD_STAT(__lxstat, "lstat")
OLD_STAT(__lxstat64, "lstat")
OLD_STAT_IN(__fxstatat)
OLD_STAT_IN(__fxstatat64)

/* A job may test whether libc has a function, so none is defined that it lacks. */
#if __GLIBC_PREREQ(2, 28)
ON_PATH_IN(renameat2, "rename",
           (int in, const char *path, int to_in, const char *to, unsigned flags),
           (in, path, to_in, to, flags))
ON_PATH_IN(statx, "stat", (int in, const char *path, int flags, unsigned wanted, void *status),
           (in, path, flags, wanted, status))
#endif

ON_PATH(stat, "stat", (const char *path, void *status), (path, status))
ON_PATH(stat64, "stat", (const char *path, void *status), (path, status))
ON_PATH(lstat, "lstat", (const char *path, void *status), (path, status))
ON_PATH(lstat64, "lstat", (const char *path, void *status), (path, status))
ON_PATH_IN(fstatat, "stat", (int in, const char *path, void *status, int flags),
           (in, path, status, flags))
ON_PATH_IN(fstatat64, "stat", (int in, const char *path, void *status, int flags),
           (in, path, status, flags))
SINCE_2_33(stat)
SINCE_2_33(stat64)
SINCE_2_33(lstat)
SINCE_2_33(lstat64)
SINCE_2_33(fstatat)
SINCE_2_33(fstatat64)
