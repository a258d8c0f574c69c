#include "collector/devices/reader.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "collector/devices/vendor.h"

#define LIST_PATIENCE_MS 10000

static bool is_enabled;
/* One that is stuck in the driver outlives SIGKILL, so none is waited for. */
static pid_t *dying;
static size_t dying_count, dying_capacity;

void device_readers_enable(void)
{
    /* Were it ignored, as a job may leave it, a reader's pid could be reused before we kill it. */
    signal(SIGCHLD, SIG_DFL);
    is_enabled = true;
}

bool device_readers_are_enabled(void)
{
    return is_enabled;
}

static int spawn(pid_t *pid, int socket)
{
    char *arguments[] = {"steptrace", DEVICE_READER_COMMAND, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int failure = posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO)
                      ?: posix_spawn(pid, "/proc/self/exe", &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

int device_reader_start(struct device_reader *reader, const struct device_request *request,
                        struct error *err)
{
    int ends[2];
    *reader = (struct device_reader){0};
    if (!is_enabled)
        return error_set(err, "this program cannot read them");
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_from_errno(err, "cannot start their reader");
    pid_t pid = 0;
    int failure = send(ends[0], request, sizeof *request, MSG_DONTWAIT | MSG_NOSIGNAL) < 0
                      ? errno
                      : spawn(&pid, ends[1]);
    close(ends[1]);
    if (!failure) {
        *reader = (struct device_reader){pid, ends[0]};
        return 0;
    }
    close(ends[0]);
    errno = failure;
    return error_from_errno(err, "cannot start their reader");
}

bool device_reader_hear(struct device_reader *reader, struct device_message *message)
{
    if (!reader->pid)
        return false;
    ssize_t size = recv(reader->socket, message, sizeof *message, MSG_DONTWAIT);
    if (size == sizeof *message) {
        message->text[sizeof message->text - 1] = '\0';
        return true;
    }
    if ((size >= 0 || errno != EAGAIN) && waitpid(reader->pid, &reader->status, WNOHANG) != 0) {
        close(reader->socket);
        reader->pid = 0;
    }
    return false;
}

void device_reader_stop(struct device_reader *reader)
{
    if (reader->pid) {
        kill(reader->pid, SIGKILL);
        close(reader->socket);
        ARRAY_RESERVE(dying, dying_capacity, dying_count + 1);
        dying[dying_count++] = reader->pid;
    }
    *reader = (struct device_reader){0};
}

void device_readers_reap(void)
{
    for (size_t i = dying_count; i-- > 0;)
        if (waitpid(dying[i], NULL, WNOHANG) != 0)
            dying[i] = dying[--dying_count];
}

struct device_message device_reader_list(enum device_kind kind)
{
    struct device_reader reader;
    struct device_message list = {MESSAGE_LIST};
    struct error err;
    if (device_reader_start(&reader, &(struct device_request){READ_LIST, {kind}}, &err) < 0) {
        STRING_COPY(list.text, err.message);
        return list;
    }
    bool answered = poll(&(struct pollfd){reader.socket, POLLIN}, 1, LIST_PATIENCE_MS) > 0;
    if (!device_reader_hear(&reader, &list))
        snprintf(list.text, sizeof list.text, "%s %s as it starts", vendor_of(kind)->name,
                 answered ? "crashes" : "hangs");
    device_reader_stop(&reader);
    return list;
}
