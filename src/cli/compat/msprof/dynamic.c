#include "cli/compat/msprof/dynamic.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/files.h"
#include "cli/compat/msprof/processing.h"
#include "cli/compat/msprof/windows.h"

#define LOOK_MS 500

enum input { INPUT_LINE, INPUT_END };

static void say(const char *words)
{
    files_write_all(STDOUT_FILENO, words, strlen(words));
}

/* Meanwhile, ranks that start late are taken into the open window. */
static enum input read_line(struct dynamic_windows *windows, int end_fd, char *line,
                            size_t capacity)
{
    for (size_t size = 0;;) {
        struct pollfd fds[] = {{STDIN_FILENO, POLLIN}, {end_fd, POLLIN}};
        int ready = poll(fds, COUNT_OF(fds), LOOK_MS);
        if (fds[1].revents || (!ready && !windows_keep_up(windows)))
            return INPUT_END;
        if (!fds[0].revents)
            continue;
        char byte = '\n';
        if (read(STDIN_FILENO, &byte, 1) <= 0 && !size)
            return INPUT_END;
        line[size] = '\0';
        if (byte == '\n')
            return INPUT_LINE;
        if (!strchr(" \t\r", byte) && size + 1 < capacity)
            line[size++] = byte;
    }
}

static void converse(struct dynamic_windows *windows, int end_fd)
{
    /* In the background, reading the terminal would stop the job too. */
    signal(SIGTTIN, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    char line[64];
    while (say("(msprof) "), read_line(windows, end_fd, line, sizeof line) == INPUT_LINE &&
                                 !text_is_listed(text_of(line), "quit,q")) {
        if (strcmp(line, "start") == 0)
            windows_open(windows);
        else if (strcmp(line, "stop") == 0 && !windows->is_open)
            command_warn("dynamic profiling has not started");
        else if (strcmp(line, "stop") == 0)
            windows_close(windows);
        else if (text_is_listed(text_of(line), "help,h"))
            say("start  begin to collect\nstop   end, and write a PROF directory for each rank\n"
                "quit   stop, and leave the job running\n");
        else if (*line)
            command_warn("unknown command '%s': use start, stop or quit", line);
    }
    say("\n");
    if (windows->is_open)
        windows_close(windows);
}

static sigset_t block_stop_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sigaddset(&signals, numbers[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signals;
}

int dynamic_attach(const struct msprof_flags *flags, const char *output)
{
    struct dynamic_windows windows;
    windows_init(&windows, flags, output);
    char *copy = xstrdup(flags_value(flags, "pid")), *rest = copy;
    struct error err;
    for (const char *pid; (pid = strsep(&rest, ","));)
        if (windows_add_process(&windows, number_parse(pid), &err) < 0)
            command_fail(&err);
    free(copy);
    bool is_done = windows.target_count;
    if (is_done) {
        /* A signal must not leave the job's window open. */
        sigset_t signals = block_stop_signals();
        converse(&windows, signalfd(-1, &signals, SFD_CLOEXEC));
        is_done = !windows.has_failed;
        msprof_inform("Profiling finished.");
    }
    windows_free(&windows);
    return is_done ? EXIT_DONE : EXIT_FAILED;
}

/* It gets what is sent to the job's process group, and ends only with the job. */
static _Noreturn void be_the_prompt(const struct msprof_flags *flags, const char *output,
                                    const char *run, int end_fd)
{
    struct dynamic_windows windows;
    block_stop_signals();
    signal(SIGUSR1, SIG_IGN);
    signal(SIGUSR2, SIG_IGN);
    windows_init(&windows, flags, output);
    windows_add_run(&windows, run);
    converse(&windows, end_fd);
    struct pollfd end = {end_fd, POLLIN};
    if (poll(&end, 1, 0) == 0)
        msprof_inform("Waiting for the application to exit.");
    while (poll(&end, 1, -1) <= 0)
        continue;
    _exit(windows.has_failed ? EXIT_FAILED : EXIT_DONE);
}

int dynamic_start(struct prompt *prompt, const struct msprof_flags *flags, const char *output,
                  const char *run, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0 || (prompt->pid = fork()) < 0)
        return error_from_errno(err, "cannot start the prompt");
    if (prompt->pid == 0) {
        close(ends[1]);
        be_the_prompt(flags, output, run, ends[0]);
    }
    close(ends[0]);
    prompt->job_is_running = ends[1];
    int nothing = open("/dev/null", O_RDONLY);
    if (nothing > STDIN_FILENO) {
        dup2(nothing, STDIN_FILENO);
        close(nothing);
    }
    return 0;
}

bool dynamic_finish(const struct prompt *prompt)
{
    int status = 0;
    close(prompt->job_is_running);
    waitpid(prompt->pid, &status, 0);
    return status == 0;
}
