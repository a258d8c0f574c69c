/* stdio and directory streams, whose reads and writes libc makes without passing through here. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>

#include "probes/osrt/preload/subjects.h"

/* -1 for NULL, and for a stream in memory. */
static inline int descriptor_of(FILE *stream)
{
    int saved_errno = errno, fd = stream ? fileno_unlocked(stream) : -1;
    errno = saved_errno;
    return fd;
}

/* libc's closedir accepts NULL, and its dirfd does not. */
static inline int descriptor_of_directory(DIR *directory)
{
    return directory ? dirfd(directory) : -1;
}

static inline FILE *renew_stream(FILE *stream)
{
    renew_descriptor(descriptor_of(stream));
    return stream;
}

#define OPENS(name, shown_name, parameters, arguments)                         \
    INTERPOSE(FILE *, name, parameters)                                        \
    {                                                                          \
        TIME_CALL(renew_stream(PASS_ON(name, arguments)), shown_name,          \
                  on_opened(descriptor_of(result), AT_FDCWD, path), NO_BYTES); \
        return result;                                                         \
    }

OPENS(fopen, "fopen", (const char *path, const char *mode), (path, mode))
OPENS(fopen64, "fopen", (const char *path, const char *mode), (path, mode))
OPENS(freopen, "freopen", (const char *path, const char *mode, FILE *old), (path, mode, old))
OPENS(freopen64, "freopen", (const char *path, const char *mode, FILE *old), (path, mode, old))
TIMED_CLOSE(fclose, (FILE * stream), (stream), descriptor_of(stream))
TIMED_CLOSE(pclose, (FILE * stream), (stream), descriptor_of(stream))

#define USES(type, name, shown_name, parameters, arguments, bytes)                                \
    TIMED_ON(type, name, shown_name, parameters, arguments, on_descriptor(descriptor_of(stream)), \
             bytes)
#define MOVES_ITEMS(name, shown_name)                                                      \
    USES(size_t, name, shown_name, (void *items, size_t size, size_t count, FILE *stream), \
         (items, size, count, stream), (int64_t)(result * size))
#define READS_ITEMS_CHECKED(name)                                             \
    USES(size_t, name, "fread",                                               \
         (void *items, size_t room, size_t size, size_t count, FILE *stream), \
         (items, room, size, count, stream), (int64_t)(result * size))
#define READS_UP_TO(name)                                                              \
    USES(ssize_t, name, "getline", (char **line, size_t *room, int end, FILE *stream), \
         (line, room, end, stream), MAX(result, 0))

MOVES_ITEMS(fread, "fread")
MOVES_ITEMS(fread_unlocked, "fread")
READS_ITEMS_CHECKED(__fread_chk)
READS_ITEMS_CHECKED(__fread_unlocked_chk)
MOVES_ITEMS(fwrite, "fwrite")
MOVES_ITEMS(fwrite_unlocked, "fwrite")
USES(char *, fgets, "fgets", (char *line, int size, FILE *stream), (line, size, stream),
     result ? (int64_t)strlen(result) : 0)
USES(char *, __fgets_chk, "fgets", (char *line, size_t room, int size, FILE *stream),
     (line, room, size, stream), result ? (int64_t)strlen(result) : 0)
USES(ssize_t, getline, "getline", (char **line, size_t *room, FILE *stream), (line, room, stream),
     MAX(result, 0))
READS_UP_TO(getdelim)
READS_UP_TO(__getdelim)
USES(int, fputs, "fputs", (const char *text, FILE *stream), (text, stream),
     result < 0 ? 0 : (int64_t)strlen(text))
USES(int, fflush, "fflush", (FILE * stream), (stream), NO_BYTES)
USES(int, fflush_unlocked, "fflush", (FILE * stream), (stream), NO_BYTES)

#define READS_DIRECTORY(name)                                         \
    TIMED_ON(void *, name, "readdir", (DIR * directory), (directory), \
             on_descriptor(descriptor_of_directory(directory)), NO_BYTES)

TIMED(DIR *, opendir, "opendir", (const char *path), (path),
      on_opened(descriptor_of_directory(result), AT_FDCWD, path))
READS_DIRECTORY(readdir)
READS_DIRECTORY(readdir64)
TIMED_CLOSE(closedir, (DIR * directory), (directory), descriptor_of_directory(directory))
