#include "cli/live/shell.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/units.h"

#define LOOK_MS 10
/* The job's own output must stay readable. */
#define MOST_OUTPUT (64 << 10)
#define NICENESS 10

enum { READ_END, WRITE_END };

static _Noreturn void become_shell(const char *command, int input, int output)
{
    setsid();
    setpriority(PRIO_PROCESS, 0, NICENESS);
    sigset_t none;
    sigemptyset(&none);
    signal(SIGPIPE, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (dup2(input, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
        dup2(output, STDERR_FILENO) >= 0) {
        files_close_from(STDERR_FILENO + 1);
        execl("/bin/sh", "sh", "-c", command, (char *)NULL);
    }
    _exit(127);
}

static void close_end(struct pollfd *end)
{
    if (end->fd >= 0)
        close(end->fd);
    end->fd = -1;
}

static void feed(struct pollfd *end, struct text *input)
{
    ssize_t written = end->fd < 0 ? 0 : write(end->fd, input->data, input->size);
    *input = (struct text){input->data + MAX(written, 0), input->size - (size_t)MAX(written, 0)};
    if (!input->size || (written < 0 && errno != EAGAIN))
        close_end(end);
}

static void pass_on(struct pollfd *end, size_t *room)
{
    char piece[MOST_OUTPUT];
    ssize_t got = end->fd < 0 ? -1 : read(end->fd, piece, sizeof piece);
    if (!got)
        close_end(end);
    size_t size = MIN((size_t)MAX(got, 0), *room);
    files_write_all(STDERR_FILENO, piece, size);
    *room -= size;
}

static int attend(pid_t shell, struct pollfd ends[2], struct text input, int64_t limit_ns,
                  struct error *err)
{
    int64_t begin_ns = clock_ns(CLOCK_MONOTONIC);
    size_t room = MOST_OUTPUT;
    int status = 0;
    for (bool has_ended = false; !has_ended; pass_on(&ends[READ_END], &room)) {
        feed(&ends[WRITE_END], &input);
        /* One that floods its output is slowed down. */
        poll(ends, room ? 2 : 0, LOOK_MS);
        has_ended = waitpid(shell, &status, WNOHANG) != 0;
        if (!has_ended && clock_ns(CLOCK_MONOTONIC) - begin_ns >= limit_ns) {
            kill(-shell, SIGKILL);
            kill(shell, SIGKILL);
            waitpid(shell, NULL, 0);
            return error_set(err, "was killed after %s", duration_label(limit_ns).text);
        }
    }
    if (WIFSIGNALED(status))
        return error_set(err, "died of signal %d", WTERMSIG(status));
    return status ? error_set(err, "exited with status %d", WEXITSTATUS(status)) : 0;
}

int shell_run(const char *command, struct text input, int64_t limit_ns, struct error *err)
{
    int in[2] = {-1, -1}, out[2] = {-1, -1};
    pid_t shell = pipe2(in, O_CLOEXEC) < 0 || pipe2(out, O_CLOEXEC) < 0 ? -1 : fork();
    if (!shell)
        become_shell(command, in[READ_END], out[WRITE_END]);
    int result = shell < 0 ? error_from_errno(err, "could not be started") : 0;
    close_end(&(struct pollfd){in[READ_END]});
    close_end(&(struct pollfd){out[WRITE_END]});
    struct pollfd ends[] = {{out[READ_END], POLLIN}, {in[WRITE_END], POLLOUT}};
    for (size_t i = 0; shell > 0 && i < COUNT_OF(ends); i++)
        fcntl(ends[i].fd, F_SETFL, O_NONBLOCK);
    if (shell > 0)
        result = attend(shell, ends, input, limit_ns, err);
    close_end(&ends[READ_END]);
    close_end(&ends[WRITE_END]);
    return result;
}
