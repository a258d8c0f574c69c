#include "cli/metrics/seat.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/text.h"

#define LOCK_TRIES 100
#define LOCK_PAUSE_MS 10

enum use { OWN, LOOK_FOR };

static int open_name(const struct seat *seat, const char *what, enum use use)
{
    struct sockaddr_un name = {AF_UNIX};
    int length = snprintf(name.sun_path + 1, sizeof name.sun_path - 1,
                          "steptrace-metrics-%s-%u-%" PRIx64, what, geteuid(), seat->key);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || (use == OWN ? bind(fd, (struct sockaddr *)&name, size)
                              : connect(fd, (struct sockaddr *)&name, size)) == 0)
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

static void let_go(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

struct seat seat_make(const char *key)
{
    return (struct seat){text_stable_hash(text_of(key)), -1, -1};
}

static bool is_claimed(const struct seat *seat)
{
    int fd = open_name(seat, "claim", LOOK_FOR);
    bool exists = fd >= 0;
    let_go(&fd);
    return exists;
}

bool seat_is_ours(struct seat *seat, bool judges)
{
    if (!judges)
        let_go(&seat->claim);
    else if (seat->claim < 0)
        seat->claim = open_name(seat, "claim", OWN);
    if (seat->claim < 0 && is_claimed(seat))
        return false;
    if (seat->held < 0)
        seat->held = open_name(seat, "seat", OWN);
    /* Where there can be no election, everyone tries. */
    return seat->held >= 0 || errno != EADDRINUSE;
}

void seat_leave(struct seat *seat)
{
    let_go(&seat->held);
}

void seat_close(struct seat *seat)
{
    let_go(&seat->held);
    let_go(&seat->claim);
}

int seat_lock_file(const struct seat *seat)
{
    for (int tries = 1;; tries++) {
        int fd = open_name(seat, "file", OWN);
        if (fd >= 0 || errno != EADDRINUSE || tries == LOCK_TRIES)
            return fd;
        poll(NULL, 0, LOCK_PAUSE_MS);
    }
}
