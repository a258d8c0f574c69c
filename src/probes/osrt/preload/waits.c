/* Sleeps, polls, and waits for children, threads and name servers. */
#include <poll.h>
#include <sys/wait.h>

#include "probes/osrt/preload/forward.h"

#define WAITS(type, name, parameters, arguments) \
    TIMED(type, name, #name, parameters, arguments, NO_SUBJECT)

WAITS(unsigned, sleep, (unsigned seconds), (seconds))
WAITS(int, usleep, (unsigned microseconds), (microseconds))
WAITS(int, nanosleep, (const void *time, void *left), (time, left))
WAITS(int, clock_nanosleep, (clockid_t clock, int flags, const void *time, void *left),
      (clock, flags, time, left))

WAITS(int, poll, (void *fds, nfds_t count, int ms), (fds, count, ms))
TIMED(int, __poll_chk, "poll", (void *fds, nfds_t count, int ms, size_t room),
      (fds, count, ms, room), NO_SUBJECT)
WAITS(int, ppoll, (void *fds, nfds_t count, const void *time, const void *mask),
      (fds, count, time, mask))
TIMED(int, __ppoll_chk, "ppoll",
      (void *fds, nfds_t count, const void *time, const void *mask, size_t room),
      (fds, count, time, mask, room), NO_SUBJECT)
WAITS(int, select, (int count, void *reads, void *writes, void *errors, void *time),
      (count, reads, writes, errors, time))
WAITS(int, pselect,
      (int count, void *reads, void *writes, void *errors, const void *time, const void *mask),
      (count, reads, writes, errors, time, mask))
WAITS(int, epoll_wait, (int fd, void *events, int count, int ms), (fd, events, count, ms))
WAITS(int, epoll_pwait, (int fd, void *events, int count, int ms, const void *mask),
      (fd, events, count, ms, mask))

WAITS(pid_t, wait, (int *status), (status))
WAITS(pid_t, waitpid, (pid_t pid, int *status, int options), (pid, status, options))
WAITS(pid_t, wait3, (int *status, int options, void *usage), (status, options, usage))
WAITS(pid_t, wait4, (pid_t pid, int *status, int options, void *usage),
      (pid, status, options, usage))
WAITS(int, waitid, (idtype_t type, id_t id, void *info, int options), (type, id, info, options))
WAITS(int, system, (const char *command), (command))

WAITS(int, pthread_join, (pthread_t thread, void **value), (thread, value))
WAITS(int, pthread_timedjoin_np, (pthread_t thread, void **value, const void *until),
      (thread, value, until))
WAITS(int, pthread_barrier_wait, (void *barrier), (barrier))

WAITS(int, getaddrinfo, (const char *host, const char *service, const void *hints, void *found),
      (host, service, hints, found))
