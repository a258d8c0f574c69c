/*
 * Starts PROGRAM as the collector of RUN, and keeps it while COMMAND runs. An emulated process
 * cannot start its own: qemu-user refuses a clone() without an exit signal.
 * Usage: hold_collector PROGRAM RUN COMMAND...
 */
#include <limits.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/files.h"
#include "ring/client.h"
#include "ring/settings.h"

#define TIMEOUT_MS 60000

int main(int count, char **words)
{
    static char run[PATH_MAX];
    struct error err = {"usage: hold_collector PROGRAM RUN COMMAND..."};
    struct collector_call call = {run, words[1], TIMEOUT_MS, {REQUEST_SYNC}};
    if (count < 4 || files_make_directory(words[2], &err) < 0 ||
        settings_absolute_path(words[2], run, &err) < 0 || collector_call(&call, &err) < 0) {
        fprintf(stderr, "hold_collector: %s\n", err.message);
        return 1;
    }
    pid_t child = fork();
    if (child == 0) {
        execvp(words[3], &words[3]);
        perror(words[3]);
        _exit(127);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return 1;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
