#include "ring/client.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/procfs.h"
#include "ring/settings.h"
#include "ring/spawn.h"

#define MAX_SPAWNS 4
#define RETRY_MS 2
#define LOOK_MS 5
#define IDLE_LOOKS 10

static int milliseconds_until(int64_t deadline_ns)
{
    int64_t left_ns = deadline_ns - clock_ns(CLOCK_MONOTONIC);
    return (int)MAX(left_ns / NS_PER_MS, 0);
}

/* Rights are checked when /proc/self/mem is opened, so its reader needs none to ptrace. */
static int send_request(const struct request *request, int connection)
{
    int memory =
        request_is_about_a_ring(request) ? open("/proc/self/mem", O_RDONLY | O_CLOEXEC) : -1;
    int result = socket_send(connection, request, sizeof *request, memory), cause = errno;
    if (memory >= 0)
        close(memory);
    errno = cause;
    return result;
}

/* False if the collector is stopped (EINPROGRESS), or is stuck or late (ETIMEDOUT). */
static bool await_answer(const struct collector_call *call, int connection, int64_t collector,
                         int64_t deadline_ns)
{
    struct pollfd answer = {.fd = connection, .events = POLLIN};
    for (int idle_looks = 0;
         poll(&answer, 1, MIN(milliseconds_until(deadline_ns), LOOK_MS)) <= 0;) {
        struct procfs_status status = {.state = 'R'};
        procfs_status(collector, &status);
        idle_looks = status.state == 'R' ? 0 : idle_looks + 1;
        errno = status.state == 'T' ? EINPROGRESS : ETIMEDOUT;
        if (status.state == 'T' || !milliseconds_until(deadline_ns) ||
            (call->is_hurried && idle_looks == IDLE_LOOKS))
            return false;
    }
    return true;
}

static int exchange(struct collector_call *call, int connection, int64_t deadline_ns)
{
    int64_t collector = socket_own_peer(connection);
    if (collector < 0) {
        errno = EACCES;
        return -1;
    }
    if (send_request(&call->request, connection) < 0)
        return -1;
    if (!await_answer(call, connection, collector, deadline_ns))
        return -1;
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
        bool is_overrun = errno == EAGAIN;
        bool passing = errno == ECONNRESET || errno == EPIPE || (is_overrun && !call->is_hurried);
        if (absent && call->program && spawns++ < MAX_SPAWNS) {
            if (spawns > 1)
                poll(NULL, 0, RETRY_MS << spawns);
            if (collector_spawn(call->program, call->run_directory, &address, err) < 0)
                return -1;
        } else if (passing && milliseconds_until(deadline_ns) > 0) {
            poll(NULL, 0, RETRY_MS);
        } else {
            bool is_stopped = errno == EINPROGRESS;
            call->is_pending = is_stopped || errno == ETIMEDOUT || is_overrun || passing;
            return is_stopped ? error_set(err, "the collector is stopped")
                              : error_from_errno(err, "the collector does not answer");
        }
    }
}

void collector_hang_up(int connection)
{
    if (connection >= 0)
        close(connection);
}

void collector_ask_to_write(const char *run_path, int timeout_ms)
{
    char directory[PATH_MAX];
    struct error ignored;
    struct collector_call call = {directory, NULL, timeout_ms, {REQUEST_SYNC}};
    if (settings_absolute_path(run_path, directory, &ignored) == 0)
        collector_hang_up(collector_call(&call, &ignored));
}
