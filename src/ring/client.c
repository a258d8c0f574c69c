#include "ring/client.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "base/clock.h"
#include "ring/spawn.h"

#define MAX_SPAWNS 4
#define RETRY_MS 2

static int milliseconds_until(int64_t deadline_ns)
{
    int64_t left_ns = deadline_ns - clock_ns(CLOCK_MONOTONIC);
    return (int)MAX(left_ns / NS_PER_MS, 0);
}

/* Rights are checked when /proc/self/mem is opened, so its reader needs none to ptrace. */
static int send_request(const struct request *request, int connection)
{
    int memory = request->kind == REQUEST_RING ? open("/proc/self/mem", O_RDONLY | O_CLOEXEC) : -1;
    int result = socket_send(connection, request, sizeof *request, memory), cause = errno;
    if (memory >= 0)
        close(memory);
    errno = cause;
    return result;
}

static int exchange(struct collector_call *call, int connection, int64_t deadline_ns)
{
    if (socket_own_peer(connection) < 0) {
        errno = EACCES;
        return -1;
    }
    if (send_request(&call->request, connection) < 0)
        return -1;
    struct pollfd answer = {.fd = connection, .events = POLLIN};
    if (TEMP_FAILURE_RETRY(poll(&answer, 1, milliseconds_until(deadline_ns))) == 0) {
        errno = ETIMEDOUT;
        return -1;
    }
    return socket_receive(connection, &call->reply, sizeof call->reply, &call->ring_fd);
}

static int try_once(struct collector_call *call, const struct collector_address *address,
                    int64_t deadline_ns)
{
    int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connection < 0)
        return -1;
    if (connect(connection, (const struct sockaddr *)&address->name, address->size) == 0 &&
        exchange(call, connection, deadline_ns) == 0)
        return connection;
    int cause = errno;
    close(connection);
    errno = cause;
    return -1;
}

int collector_call(struct collector_call *call, struct error *err)
{
    struct collector_address address = collector_address_of(call->run_directory);
    int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + call->timeout_ms * NS_PER_MS;
    for (int spawns = 0;;) {
        int connection = try_once(call, &address, deadline_ns);
        if (connection >= 0)
            return connection;
        /* A collector that is just leaving resets the connection. */
        bool absent = errno == ECONNREFUSED;
        bool passing = errno == ECONNRESET || errno == EPIPE || errno == EAGAIN;
        if (absent && call->program && spawns++ < MAX_SPAWNS) {
            if (spawns > 1)
                poll(NULL, 0, RETRY_MS << spawns);
            if (collector_spawn(call->program, call->run_directory, &address, err) < 0)
                return -1;
        } else if (passing && milliseconds_until(deadline_ns) > 0) {
            poll(NULL, 0, RETRY_MS);
        } else {
            return error_from_errno(err, "the collector does not answer");
        }
    }
}

void collector_hang_up(int connection)
{
    if (connection >= 0)
        close(connection);
}
