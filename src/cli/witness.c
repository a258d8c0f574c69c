#include "cli/witness.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

#define NAME "signal-witness"
#define WAIT_MS 50
#define STALE_NS NS_PER_SECOND

struct sighting {
    int64_t number, time_ns;
};

/* Or `pkill steptrace` would look like a broadcast, and never reach the job. */
static void change_name(void)
{
    char piece[4096];
    size_t size = 0;
    int fd = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    for (ssize_t got; (got = read(fd, piece, sizeof piece)) > 0;)
        size += (size_t)got;
    close(fd);
    memset(program_invocation_name, 0, size);
    if (size)
        text_copy(program_invocation_name, size, text_of(NAME));
    prctl(PR_SET_NAME, NAME);
}

static _Noreturn void watch(const sigset_t *signals, pid_t parent, int reports)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (getppid() == parent) {
        struct sighting sighting = {sigwaitinfo(signals, NULL)};
        sighting.time_ns = clock_ns(CLOCK_MONOTONIC);
        if (write(reports, &sighting, sizeof sighting) < 0 && errno != EAGAIN)
            break;
    }
    _exit(0);
}

void witness_start(struct witness *witness, const sigset_t *signals)
{
    int ends[2];
    *witness = (struct witness){-1, -1};
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return;
    pid_t parent = getpid();
    *witness = (struct witness){fork(), ends[0]};
    if (witness->pid == 0) {
        change_name();
        watch(signals, parent, ends[1]);
    }
    close(ends[1]);
}

bool witness_also_got(const struct witness *witness, int number)
{
    struct pollfd reports = {witness->reports, POLLIN};
    struct sighting sighting;
    while (poll(&reports, 1, WAIT_MS) > 0 && read(reports.fd, &sighting, sizeof sighting) > 0)
        if (sighting.number == number && clock_ns(CLOCK_MONOTONIC) - sighting.time_ns < STALE_NS)
            return true;
    return false;
}

void witness_stop(struct witness *witness)
{
    if (witness->pid > 0 && waitpid(witness->pid, NULL, WNOHANG) == 0) {
        kill(witness->pid, SIGKILL);
        waitpid(witness->pid, NULL, 0);
    }
    if (witness->reports >= 0)
        close(witness->reports);
    *witness = (struct witness){-1, -1};
}
