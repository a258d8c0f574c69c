#include "cli/counters_only.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/procfs.h"
#include "collector/devices/reader.h"
#include "collector/host_counters.h"
#include "collector/identity.h"

#define LIVENESS_INTERVAL_NS (100 * NS_PER_MS)

enum { MACHINE, PROCESS, OBSERVER_COUNT };

struct recording {
    struct process launcher, target;
    struct observer *observers[OBSERVER_COUNT];
    int64_t clock_offset_ns; /* so that setting the date bends no rate */
};

static int64_t now_ns(const struct recording *recording)
{
    return clock_ns(CLOCK_MONOTONIC) + recording->clock_offset_ns;
}

static int describe_target(struct process *target, int64_t pid, int64_t begin_ns, struct error *err)
{
    if (!identity_describe(target, pid, begin_ns))
        return error_set(err, "no process with pid %" PRId64 " can be seen from here", pid);
    if (!identity_is_alive(target->id))
        return error_set(err, "process %" PRId64 " has already ended", pid);
    char path[64];
    snprintf(path, sizeof path, "/proc/%" PRId64 "/status", pid);
    int64_t group = procfs_number(path, "Tgid:");
    if (group > 0 && group != pid)
        return error_set(err, "%" PRId64 " is a thread; its process is %" PRId64, pid, group);
    target->facts.role = ROLE_HELPER;
    return 0;
}

/* One that was ignored, as under nohup, stays so. */
static sigset_t block_stop_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction action;
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&signals, numbers[i]);
    }
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signals;
}

static void observe(struct recording *recording, const struct counters_only *request,
                    const sigset_t *stop_signals)
{
    /* From now, since a vendor's library may have taken seconds to list its devices. */
    int64_t end_ns = request->duration_ns ? now_ns(recording) + request->duration_ns : INT64_MAX;
    while (now_ns(recording) < end_ns &&
           (!request->pid || identity_is_alive(recording->target.id))) {
        int64_t wake_ns = MIN(end_ns, now_ns(recording) + LIVENESS_INTERVAL_NS);
        for (size_t i = 0; i < OBSERVER_COUNT; i++) {
            struct observer *observer = recording->observers[i];
            if (observer && observer->due_ns <= now_ns(recording))
                observer->look(observer, now_ns(recording));
            wake_ns = observer ? MIN(wake_ns, observer->due_ns) : wake_ns;
        }
        int64_t left_ns = wake_ns - now_ns(recording);
        left_ns = MAX(left_ns, 0);
        struct timespec timeout = {left_ns / NS_PER_SECOND, left_ns % NS_PER_SECOND};
        if (sigtimedwait(stop_signals, NULL, &timeout) > 0)
            return;
    }
}

static int open_observers(struct recording *recording, const struct counters_only *request,
                          const char *directory, struct error *err)
{
    recording->observers[MACHINE] = machine_alone_open(directory, &recording->launcher, err);
    if (!recording->observers[MACHINE])
        return -1;
    if (!request->pid)
        return 0;
    recording->target.begin_ns = recording->launcher.begin_ns;
    recording->observers[PROCESS] = outside_counters_open(directory, &recording->target, err);
    return recording->observers[PROCESS] ? 0 : -1;
}

int counters_only_record(const struct counters_only *request, const struct settings *settings,
                         struct error *err)
{
    struct recording recording = {.clock_offset_ns =
                                      clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_MONOTONIC)};
    struct process *launcher = &recording.launcher;
    process_init(launcher);
    settings_describe(settings, &launcher->facts);
    recording.target = *launcher;
    recording.target.facts.rank = -1;
    if (request->pid &&
        describe_target(&recording.target, request->pid, now_ns(&recording), err) < 0)
        return -1;
    if (files_make_directory(settings->output, err) < 0)
        return -1;

    signal(SIGXFSZ, SIG_IGN);
    device_readers_enable();
    sigset_t stop_signals = block_stop_signals();
    identity_describe(launcher, getpid(), now_ns(&recording));
    launcher->facts.role = ROLE_LAUNCHER;
    struct trace_writer *writer = trace_writer_open(settings->output, launcher, err);
    if (!writer)
        return -1;
    int result = open_observers(&recording, request, settings->output, err);
    if (result == 0)
        observe(&recording, request, &stop_signals);
    for (size_t i = 0; i < OBSERVER_COUNT; i++)
        if (recording.observers[i])
            recording.observers[i]->close(recording.observers[i], now_ns(&recording));
    launcher->end_ns = now_ns(&recording);
    launcher->ended = true;
    trace_writer_flush(writer);
    if (result == 0 && trace_writer_failure(writer))
        result = error_set(err, "%s", trace_writer_failure(writer)->message);
    trace_writer_close(writer);
    return result;
}
