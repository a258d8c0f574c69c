#include "ring/socket.h"

#include <errno.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "ring/layout.h"

union descriptor_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

struct collector_address collector_address_of(const char *run_directory)
{
    struct utsname node;
    uname(&node);
    /* An abstract name needs no writable directory, and goes away with its owner. */
    struct collector_address address = {.name.sun_family = AF_UNIX};
    int size = snprintf(address.name.sun_path + 1, sizeof address.name.sun_path - 1,
                        "steptrace-%d-%u-%" PRIx64 "-%" PRIx64, RING_PROTOCOL, geteuid(),
                        text_stable_hash(text_of(node.nodename)),
                        text_stable_hash(text_of(run_directory)));
    address.size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)size);
    return address;
}

int64_t socket_own_peer(int socket)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || peer.uid != geteuid())
        return -1;
    return peer.pid;
}

int socket_send(int socket, const void *message, size_t size, int fd)
{
    union descriptor_space space = {.bytes = {0}};
    struct iovec part = {(void *)message, size};
    struct msghdr header = {.msg_iov = &part, .msg_iovlen = 1};
    if (fd >= 0) {
        space.header.cmsg_len = CMSG_LEN(sizeof fd);
        space.header.cmsg_level = SOL_SOCKET;
        space.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&space.header), &fd, sizeof fd);
        header.msg_control = &space;
        header.msg_controllen = sizeof space;
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &header, MSG_NOSIGNAL)) < 0 ? -1 : 0;
}

int socket_receive(int socket, void *message, size_t size, int *fd)
{
    union descriptor_space space = {.bytes = {0}};
    struct iovec part = {message, size};
    struct msghdr header = {.msg_iov = &part, .msg_iovlen = 1};
    if (fd) {
        header.msg_control = &space;
        header.msg_controllen = sizeof space;
        *fd = -1;
    }
    ssize_t got = recvmsg(socket, &header, MSG_CMSG_CLOEXEC);
    if (got < 0)
        return -1;
    if ((size_t)got != size) {
        errno = ECONNRESET;
        return -1;
    }
    if (fd && space.header.cmsg_type == SCM_RIGHTS)
        memcpy(fd, CMSG_DATA(&space.header), sizeof *fd);
    return 0;
}
