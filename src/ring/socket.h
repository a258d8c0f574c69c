/* How clients reach the one collector of a run directory, user and node. */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "model/process.h"

/* The descriptor on which a new collector finds its listening socket. */
#define COLLECTOR_LISTENER_FD 3

enum request_kind {
    REQUEST_ADOPT,       /* of the caller's new ring */
    REQUEST_ADOPT_AGAIN, /* by a caller that is not sure that any collector has it */
    REQUEST_RING,        /* for a caller that cannot share one; the reply carries its memory */
    REQUEST_SYNC,        /* answered once all that was recorded so far is in the files */
    REQUEST_END,         /* the same, and the caller has ended */
    REQUEST_STALLS,      /* answered at once */
};

struct request {
    uint32_t kind;
    int32_t segment; /* see ring/segment.h */
    struct process_facts facts;
};

struct reply {
    struct error failure; /* empty if there was none */
    uint64_t stalls;      /* 0 if no process is stalled; it changes with every snapshot */
    bool cannot_adopt;    /* as from another IPC namespace */
};

static inline bool request_is_about_a_ring(const struct request *request)
{
    return request->kind <= REQUEST_RING;
}

struct collector_address {
    struct sockaddr_un name;
    socklen_t size;
};

/* `run_directory` must be absolute and tidy, as settings_absolute_path() makes it. */
struct collector_address collector_address_of(const char *run_directory);
/* The peer's pid, or -1 if it belongs to another user. */
int64_t socket_own_peer(int socket);
/* `fd` travels along unless it is negative. Both give -1 with errno set. */
int socket_send(int socket, const void *message, size_t size, int fd);
int socket_receive(int socket, void *message, size_t size, int *fd);
