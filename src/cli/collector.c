/* The hidden commands of the collector and its readers. They cut what ties to the job are left. */
#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/number_list.h"
#include "cli/command.h"
#include "cli/live/lookout.h"
#include "cli/live/peers.h"
#include "cli/metrics/publisher.h"
#include "collector/collector.h"
#include "collector/devices/reader.h"
#include "collector/devices/vendor.h"
#include "ring/settings.h"
#include "ring/spawn.h"

static void drop_descriptors(void)
{
    int null = open("/dev/null", O_RDWR);
    for (int fd = 0; fd < COLLECTOR_LISTENER_FD; fd++)
        if (fd != null && dup2(null, fd) < 0)
            close(fd);
    DIR *listing = opendir("/proc/self/fd");
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        int fd = (int)number_parse(entry->d_name);
        if (fd > COLLECTOR_LISTENER_FD && fd != dirfd(listing))
            close(fd);
    }
    if (listing)
        closedir(listing);
}

static void drop_limits(void)
{
    static const int resources[] = {RLIMIT_NOFILE, RLIMIT_FSIZE};
    for (size_t i = 0; i < COUNT_OF(resources); i++) {
        struct rlimit limit;
        if (getrlimit(resources[i], &limit) == 0) {
            limit.rlim_cur = limit.rlim_max;
            setrlimit(resources[i], &limit);
        }
    }
    /* A rank that is pinned to one core must not share it. */
    cpu_set_t anywhere;
    memset(&anywhere, 0xff, sizeof anywhere);
    sched_setaffinity(0, sizeof anywhere, &anywhere);
}

/* Schedulers signal a whole job. The collector stays to record its end, and leaves after it. */
static void outlast_the_job(void)
{
    static const int ignored[] = {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE};
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        signal(ignored[i], SIG_IGN);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

/* Without `run`. It has the job's variables and directory, and ends once this process has. */
static void start_lookout(const char *run_directory)
{
    static struct lookout_options options;
    struct lookout lookout;
    struct error ignored;
    options.run_directory = run_directory;
    on_finding_read_options(&options.on_finding, &ignored);
    char *node = peers_own_directory(run_directory), *log = xasprintf("%s.metrics.log", node);
    metrics_listen(&(struct metrics_options){NULL, NULL, run_directory, "", log}, &options.listener,
                   &ignored);
    free(node);
    free(log);
    lookout_start(&lookout, &options);
    char **kept = environ;
    for (char **entry = environ; *entry; entry++)
        if (collector_needs_variable(*entry))
            *kept++ = *entry;
    *kept = NULL;
}

static int serve(const struct command *command, char **words)
{
    int listening = 0;
    socklen_t size = sizeof listening;
    command_parse(command, words, NULL, NULL);
    getsockopt(COLLECTOR_LISTENER_FD, SOL_SOCKET, SO_ACCEPTCONN, &listening, &size);
    if (!words[0] || !listening)
        command_misused(command, "the collector is started by traced jobs, not by hand");
    drop_descriptors();
    drop_limits();
    outlast_the_job();
    if (settings_want_a_lookout())
        start_lookout(words[0]);
    device_readers_enable();
    struct error err;
    if (chdir("/") < 0 || collector_serve(words[0], COLLECTOR_LISTENER_FD, &err) < 0)
        return EXIT_FAILED;
    return EXIT_DONE;
}

const struct command collector_command = {
    "collector",
    "DIR",
    "Write the events of this node's traced processes; it starts by itself",
    "steptrace run -- python train.py",
    serve,
};

static int read_device(const struct command *command, char **words)
{
    int type = 0;
    socklen_t size = sizeof type;
    command_parse(command, words, NULL, NULL);
    getsockopt(STDIN_FILENO, SOL_SOCKET, SO_TYPE, &type, &size);
    if (words[0] || type != SOCK_SEQPACKET || dup2(STDIN_FILENO, COLLECTOR_LISTENER_FD) < 0)
        command_misused(command, "a device reader is started by the collector, not by hand");
    drop_descriptors();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "steptrace-dev");
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    /* No exit handler of a vendor's is run, as it may hang too. */
    _exit(vendor_serve(COLLECTOR_LISTENER_FD) < 0 ? EXIT_FAILED : EXIT_DONE);
}

const struct command device_reader_command = {
    DEVICE_READER_COMMAND,
    "",
    "Read one device's counters for the collector; it starts by itself",
    "steptrace run --device-sys all -- python train.py",
    read_device,
};
