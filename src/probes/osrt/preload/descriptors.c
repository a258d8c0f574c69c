/* Calls on an open file, pipe or socket. */
#include <fcntl.h>
#include <stdarg.h>
#include <sys/socket.h>
#include <sys/types.h>

#include "probes/osrt/preload/subjects.h"

#define MOVES(name, shown_name, parameters, arguments) \
    TIMED_ON(ssize_t, name, shown_name, parameters, arguments, on_descriptor(fd), MAX(result, 0))
#define USES(name, shown_name, parameters, arguments) \
    TIMED_ON(int, name, shown_name, parameters, arguments, on_descriptor(fd), NO_BYTES)
/* Offsets have 64 bits either way. */
#define BOTH_SIZES(KIND, name, parameters, arguments) \
    KIND(name, #name, parameters, arguments)          \
    KIND(name##64, #name, parameters, arguments)

MOVES(read, "read", (int fd, void *to, size_t size), (fd, to, size))
MOVES(__read_chk, "read", (int fd, void *to, size_t size, size_t room), (fd, to, size, room))
MOVES(write, "write", (int fd, const void *from, size_t size), (fd, from, size))
MOVES(readv, "readv", (int fd, const void *parts, int count), (fd, parts, count))
MOVES(writev, "writev", (int fd, const void *parts, int count), (fd, parts, count))
BOTH_SIZES(MOVES, pread, (int fd, void *to, size_t size, off_t at), (fd, to, size, at))
MOVES(__pread_chk, "pread", (int fd, void *to, size_t size, off_t at, size_t room),
      (fd, to, size, at, room))
MOVES(__pread64_chk, "pread", (int fd, void *to, size_t size, off_t at, size_t room),
      (fd, to, size, at, room))
BOTH_SIZES(MOVES, pwrite, (int fd, const void *from, size_t size, off_t at), (fd, from, size, at))
BOTH_SIZES(MOVES, preadv, (int fd, const void *parts, int count, off_t at), (fd, parts, count, at))
BOTH_SIZES(MOVES, pwritev, (int fd, const void *parts, int count, off_t at), (fd, parts, count, at))
BOTH_SIZES(MOVES, sendfile, (int fd, int from, off_t *at, size_t size), (fd, from, at, size))
#if __GLIBC_PREREQ(2, 26)
#define WITH_FLAGS(name, shown_name)                                                     \
    MOVES(name, shown_name, (int fd, const void *parts, int count, off_t at, int flags), \
          (fd, parts, count, at, flags))
WITH_FLAGS(preadv2, "preadv")
WITH_FLAGS(preadv64v2, "preadv")
WITH_FLAGS(pwritev2, "pwritev")
WITH_FLAGS(pwritev64v2, "pwritev")
#endif
#if __GLIBC_PREREQ(2, 27)
MOVES(copy_file_range, "copy_file_range",
      (int from, off_t *from_at, int fd, off_t *at, size_t size, unsigned flags),
      (from, from_at, fd, at, size, flags))
#endif

USES(fsync, "fsync", (int fd), (fd))
USES(fdatasync, "fdatasync", (int fd), (fd))
USES(syncfs, "syncfs", (int fd), (fd))
BOTH_SIZES(USES, ftruncate, (int fd, off_t size), (fd, size))
BOTH_SIZES(USES, posix_fallocate, (int fd, off_t at, off_t size), (fd, at, size))
BOTH_SIZES(USES, fallocate, (int fd, int mode, off_t at, off_t size), (fd, mode, at, size))
USES(__fxstat, "fstat", (int version, int fd, void *status), (version, fd, status))
USES(__fxstat64, "fstat", (int version, int fd, void *status), (version, fd, status))
BOTH_SIZES(USES, fstat, (int fd, void *status), (fd, status))
SINCE_2_33(fstat)
SINCE_2_33(fstat64)

USES(connect, "connect", (int fd, const void *peer, socklen_t size), (fd, peer, size))
USES(accept, "accept", (int fd, void *peer, socklen_t *size), (fd, peer, size))
USES(accept4, "accept", (int fd, void *peer, socklen_t *size, int flags), (fd, peer, size, flags))
MOVES(recv, "recv", (int fd, void *to, size_t size, int flags), (fd, to, size, flags))
MOVES(__recv_chk, "recv", (int fd, void *to, size_t size, size_t room, int flags),
      (fd, to, size, room, flags))
MOVES(recvfrom, "recvfrom",
      (int fd, void *to, size_t size, int flags, void *peer, socklen_t *peer_size),
      (fd, to, size, flags, peer, peer_size))
MOVES(__recvfrom_chk, "recvfrom",
      (int fd, void *to, size_t size, size_t room, int flags, void *peer, socklen_t *peer_size),
      (fd, to, size, room, flags, peer, peer_size))
MOVES(recvmsg, "recvmsg", (int fd, void *message, int flags), (fd, message, flags))
MOVES(send, "send", (int fd, const void *from, size_t size, int flags), (fd, from, size, flags))
MOVES(sendto, "sendto",
      (int fd, const void *from, size_t size, int flags, const void *peer, socklen_t peer_size),
      (fd, from, size, flags, peer, peer_size))
MOVES(sendmsg, "sendmsg", (int fd, const void *message, int flags), (fd, message, flags))

#define LOCKS(name, shown_name, parameters, arguments) \
    TIMED_ON(int, name, shown_name, parameters, arguments, on_locked_file(fd), NO_BYTES)

LOCKS(flock, "flock", (int fd, int operation), (fd, operation))
BOTH_SIZES(LOCKS, lockf, (int fd, int operation, off_t size), (fd, operation, size))

#ifndef F_OFD_SETLKW
#define F_OFD_SETLKW 38
#endif

/* As in libc itself, the third argument is taken as one word whether it was given or not. */
#define CONTROLS(name)                                                           \
    INTERPOSE(int, name, (int fd, int command, ...))                             \
    {                                                                            \
        va_list more;                                                            \
        va_start(more, command);                                                 \
        void *argument = va_arg(more, void *);                                   \
        va_end(more);                                                            \
        if (command != F_SETLKW && command != F_OFD_SETLKW)                      \
            return NEXT(name)(fd, command, argument);                            \
        struct subject before = on_locked_file(fd);                              \
        TIME_CALL(NEXT(name)(fd, command, argument), "fcntl", before, NO_BYTES); \
        return result;                                                           \
    }

CONTROLS(fcntl)
#if __GLIBC_PREREQ(2, 28)
CONTROLS(fcntl64)
#endif

TIMED_CLOSE(close, (int fd), (fd), fd)

/* These two are not timed. They only give a number to another file. */
INTERPOSE(int, dup2, (int old, int fd))
{
    return renew_descriptor(NEXT(dup2)(old, renew_descriptor(fd)));
}

INTERPOSE(int, dup3, (int old, int fd, int flags))
{
    return renew_descriptor(NEXT(dup3)(old, renew_descriptor(fd), flags));
}
