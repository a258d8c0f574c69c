#include "cli/run.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "cli/blind_spots.h"
#include "cli/cann.h"
#include "cli/installation.h"
#include "cli/live/lookout.h"
#include "cli/metrics/publisher.h"
#include "cli/run_options.h"
#include "cli/verdict.h"
#include "collector/identity.h"
#include "ring/client.h"
#include "ring/settings.h"
#include "trace/writer.h"

#define START_TIMEOUT_MS 10000
#define FINISH_TIMEOUT_MS 30000
#define RETRY_PAUSE_NS (5 * NS_PER_SECOND)
#define LONGEST_WAIT_MS 1000
#define FIRST_LOOK_MS 2
#define LAST_LOOK_MS 30000

struct launch {
    struct settings settings;
    struct installation installation;
    struct cann cann;
    char program[PATH_MAX];
    struct process launcher;
    struct trace_writer *writer;
    int connection;
    int64_t call_due_ns;
    struct blind_spots spots;
    struct lookout lookout;
};

/* Starts one if need be. While `run` is connected, it stays. */
static int call_collector(struct launch *launch, enum request_kind kind, int timeout_ms,
                          struct collector_call *call, struct error *err)
{
    *call = (struct collector_call){
        launch->settings.output, launch->installation.program, timeout_ms, {kind}};
    call->is_hurried = kind != REQUEST_SYNC;
    int connection = collector_call(call, err);
    if (connection < 0)
        return -1;
    collector_hang_up(launch->connection);
    launch->connection = connection;
    return 0;
}

/* Processes replace a dead collector too, but only while they record. */
static void keep_a_collector(struct launch *launch)
{
    struct pollfd hung_up = {launch->connection};
    struct collector_call call;
    struct error ignored;
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if ((launch->connection >= 0 && poll(&hung_up, 1, 0) <= 0) || now_ns < launch->call_due_ns)
        return;
    bool failed = call_collector(launch, REQUEST_STALLS, START_TIMEOUT_MS, &call, &ignored) < 0;
    launch->call_due_ns = now_ns + (failed ? RETRY_PAUSE_NS : 0);
}

static int prepare(struct launch *launch, const char *command_name, struct error *err)
{
    if (job_find_program(command_name, launch->program, sizeof launch->program, err) < 0 ||
        installation_find(&launch->installation, err) < 0 ||
        cann_find(&launch->cann, &launch->installation, err) < 0 ||
        installation_preload(&launch->installation, &launch->settings, &launch->cann, err) < 0 ||
        files_make_directory(launch->settings.output, err) < 0)
        return -1;
    struct collector_call call;
    launch->connection = -1;
    if (call_collector(launch, REQUEST_STALLS, START_TIMEOUT_MS, &call, err) < 0 &&
        !call.is_pending)
        return -1;

    struct process *launcher = &launch->launcher;
    process_init(launcher);
    settings_describe(&launch->settings, &launcher->facts);
    identity_describe(launcher, getpid(), clock_ns(CLOCK_REALTIME));
    launcher->facts.role = ROLE_LAUNCHER;
    const char *preload = getenv("LD_PRELOAD");
    if (*launch->cann.why_not.message && !(preload && strstr(preload, MSPTI_LIBRARY_NAME))) {
        char note[sizeof(struct error) + 64];
        snprintf(note, sizeof note, "The job ran without mspti: %s.", launch->cann.why_not.message);
        process_facts_note(&launcher->facts, note);
    }
    void (*outer_handler)(int) = signal(SIGXFSZ, SIG_IGN);
    launch->writer = trace_writer_open(launch->settings.output, launcher, err);
    signal(SIGXFSZ, outer_handler);
    return launch->writer ? 0 : -1;
}

/* Written at once, as SIGKILL may follow. */
static void note_signal(struct launch *launch, const struct job *job)
{
    if (launch->launcher.ending.signalled_ns == job->signalled_ns)
        return;
    launch->launcher.ending.signalled_ns = job->signalled_ns;
    trace_writer_flush(launch->writer);
}

/* A job that will leave no trace shows why in its first moments, so looks grow rarer and stop. */
static void supervise(struct launch *launch, struct job *job)
{
    blind_spots_check_program(&launch->spots, launch->program);
    int64_t look_due_ns = 0;
    for (int pause_ms = FIRST_LOOK_MS;
         !job_wait(job, pause_ms ? MIN(pause_ms, LONGEST_WAIT_MS) : LONGEST_WAIT_MS);) {
        note_signal(launch, job);
        keep_a_collector(launch);
        int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        if (!pause_ms || now_ns < look_due_ns)
            continue;
        blind_spots_check_tree(&launch->spots, job->pid);
        pause_ms = pause_ms < LAST_LOOK_MS && !*launch->spots.cause ? pause_ms * 3 / 2 : 0;
        look_due_ns = now_ns + pause_ms * NS_PER_MS;
    }
    note_signal(launch, job);
}

static void record_end(struct launch *launch, int status)
{
    struct process *launcher = &launch->launcher;
    launcher->end_ns = clock_ns(CLOCK_REALTIME);
    launcher->ended = true;
    if (WIFSIGNALED(status))
        launcher->exit_signal = WTERMSIG(status);
    else
        launcher->exit_code = WEXITSTATUS(status);

    char note[sizeof(struct error) + 64] = "";
    struct collector_call call;
    struct error err;
    bool failed = call_collector(launch, REQUEST_SYNC, FINISH_TIMEOUT_MS, &call, &err) < 0;
    if (failed || *call.reply.failure.message)
        snprintf(note, sizeof note, "The run is incomplete: %s.",
                 failed ? err.message : call.reply.failure.message);
    else if (!verdict_await_traces(launch->settings.output, launch->settings.launch))
        blind_spots_explain(&launch->spots, note, sizeof note);
    collector_hang_up(launch->connection);
    if (*note)
        process_facts_note(&launcher->facts, note);
    trace_writer_flush(launch->writer);
    if (trace_writer_failure(launch->writer))
        command_warn("%s", *note ? note : trace_writer_failure(launch->writer)->message);
    trace_writer_close(launch->writer);
}

/* First of all, so that it has none of the job's variables and holds no file of the run. */
static void start_lookout(struct launch *launch, const struct command *command,
                          const char *shown_path)
{
    struct lookout_options options = {launch->settings.output, launch->settings.launch, shown_path};
    struct metrics_options metrics = {.run_directory = launch->settings.output,
                                      .job = launch->settings.job};
    struct error err;
    if (on_finding_read_options(&options.on_finding, &err) < 0 ||
        metrics_listen(&metrics, &options.listener, &err) < 0)
        command_misused(command, "%s", err.message);
    lookout_start(&launch->lookout, &options);
    free(options.on_finding.command);
}

bool run_to_the_end(const struct command *command, char **words, struct job *job)
{
    static struct launch launch;
    struct error err;
    struct counters_only alone;
    const char *shown_path = run_options_parse(&launch.settings, &alone, command, words);
    *job = (struct job){0};
    sigprocmask(SIG_BLOCK, NULL, &job->outer_mask);
    if (words[0])
        start_lookout(&launch, command, shown_path);
    if ((words[0] ? prepare(&launch, words[0], &err)
                  : counters_only_record(&alone, &launch.settings, &err)) < 0) {
        command_fail(&err);
        return false;
    }
    if (words[0] && job_start(job, launch.program, words, &err) < 0) {
        process_facts_note(&launch.launcher.facts, err.message);
        record_end(&launch, W_EXITCODE(EXIT_FAILED, 0));
        command_fail(&err);
        return false;
    }
    if (words[0]) {
        /* From here on, only the job decides how this process ends. */
        signal(SIGPIPE, SIG_IGN);
        signal(SIGXFSZ, SIG_IGN);
        blind_spots_check_command(&launch.spots, words[0], words[1]);
        supervise(&launch, job);
        record_end(&launch, job->status);
    }
    enum lookout_outcome outcome =
        words[0] ? lookout_finish(&launch.lookout, job->status != 0) : LOOKOUT_GONE;
    if (outcome == LOOKOUT_GONE)
        verdict_print(launch.settings.output, launch.settings.launch, shown_path);
    else if (outcome == LOOKOUT_CUT_SHORT)
        verdict_print_lack("The verdict was cut short.", shown_path);
    return true;
}

static int run(const struct command *command, char **words)
{
    struct job job;
    if (!run_to_the_end(command, words, &job))
        return EXIT_FAILED;
    job_exit_alike(&job);
}

const struct command run_command = {
    "run",
    "[OPTION...] [--] COMMAND...",
    "Trace a command and all its children",
    "# Record a job into the directory out\n"
    "steptrace run -o out -- torchrun --nproc-per-node 2 train.py\n"
    "# With every operator and kernel of three steps\n"
    "steptrace run -o out --steps 10-12 -- python train.py\n"
    "# With CPU samples, and slow calls of libc\n"
    "steptrace run -o out --sample-hz --host-sys osrt -- python train.py",
    run,
    .takes_command = true,
    .details = "The findings are printed when the job ends, and the exit status is the job's. "
               "Level step records steps, collectives and memory; op adds every operator; kernel "
               "adds a device's work; auto is step, with op on a few steps. Each option but --pid "
               "is also a variable: --host-sys is STEPTRACE_HOST_SYS.",
};
