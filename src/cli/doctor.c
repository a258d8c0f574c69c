/* Says what can be traced here. It finds out by tracing a tiny job, and assumes nothing. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/files.h"
#include "base/grid.h"
#include "cli/cann.h"
#include "cli/doctor_counters.h"
#include "cli/doctor_cuda.h"
#include "cli/installation.h"
#include "cli/job.h"
#include "cli/reading.h"
#include "collector/identity.h"
#include "collector/libdw.h"
#include "collector/task_clock.h"
#include "ring/hccl_library.h"
#include "ring/settings.h"
#include "ring/ticks.h"
#include "trace/run.h"

#define NO_TORCH_STATUS 7
#define STRINGIFY(value) #value
#define AS_STRING(value) STRINGIFY(value)

static const char trial_job[] =
    "import sys\n"
    "try: import torch\n"
    "except ImportError: sys.exit(" AS_STRING(
        NO_TORCH_STATUS) ")\n"
                         "model = torch.nn.Linear(2, 2)\n"
                         "optimizer = torch.optim.SGD(model.parameters(), lr=0.1)\n"
                         "for batch in torch.utils.data.DataLoader(torch.ones(3, 2)):\n"
                         "    with torch.autograd.profiler.record_function('trial'): loss = "
                         "model(batch).sum()\n"
                         "    loss.backward()\n"
                         "    optimizer.step()\n";

static const char tested_on[] =
    "\nTracing the host has run on real jobs. These have run only on stand-ins for the vendors'\n"
    "libraries, and on no accelerator; 'make test-device' tries them on yours:\n"
    "  Ascend  kernels, CANN's profiler, memory, mstx, HCCL, counters\n"
    "  NVIDIA  kernels, memory, NCCL, counters\n";

struct seen {
    bool steps, phases[PHASE_COUNT], ranges, operators, shapes, links;
};

static void add_row(struct grid *grid, const char *state, const char *subject, const char *remark)
{
    grid_add(grid, "%s", state);
    grid_add(grid, "%s", subject);
    grid_add_text(grid, text_of(remark));
}

/* Gives the job's wait status. */
static int trace_trial(const char *program, const char *python, const char *directory)
{
    pid_t child = fork();
    if (child == 0) {
        int null = open("/dev/null", O_RDWR);
        dup2(null, STDOUT_FILENO);
        dup2(null, STDERR_FILENO);
        unsetenv(VARIABLE_STEPS);
        execl(program, program, "run", "-o", directory, "--level", "op", python, "-c", trial_job,
              (char *)NULL);
        _exit(EXIT_FAILED);
    }
    int status = -1;
    if (child > 0)
        waitpid(child, &status, 0);
    return status;
}

static struct seen look_at(struct source *source)
{
    struct seen seen = {0};
    const struct selection everything = SELECT_EVERYTHING;
    struct cursor *cursor = source->read(source, &source->processes[0], &everything);
    for (struct event event; cursor->next(cursor, &event);) {
        seen.steps |= event.kind == EVENT_STEP && event.summary.source == STEPS_BY_OPTIMIZER;
        if (event.kind != EVENT_SPAN_END)
            continue;
        seen.phases[event.span.phase] = true;
        seen.ranges |= text_equal(event.span.name, text_of("trial"));
        seen.operators |= event.span.kind == SPAN_OPERATOR;
        seen.shapes |= event.span.shapes.size > 0;
        seen.links |= (event.span.flags & SPAN_LINK_SOURCE) != 0;
    }
    cursor->close(cursor);
    return seen;
}

static void describe_trial(struct source *source, struct grid *grid)
{
    struct seen seen = look_at(source);
    const struct {
        bool works;
        const char *subject, *remark;
    } rows[] = {
        {*source->processes[0].facts.framework, "framework", source->processes[0].facts.framework},
        {seen.steps, "steps", "by the optimizer"},
        {seen.phases[PHASE_LOADER] && seen.phases[PHASE_FORWARD] && seen.phases[PHASE_BACKWARD] &&
             seen.phases[PHASE_OPTIMIZER],
         "phases", "loader, forward, backward, optimizer"},
        {seen.ranges, "ranges", "record_function"},
        {seen.operators, "operators", "on detailed steps"},
        {seen.shapes, "shapes", "and dtypes"},
        {seen.links, "links", "from backward to forward"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        add_row(grid, rows[i].works ? "ok" : "no", rows[i].subject, rows[i].remark);
    for (size_t i = 0; i < source->process_count; i++)
        for (char *rest = source->processes[i].facts.notes, *line; (line = strsep(&rest, "\n"));)
            if (*line)
                add_row(grid, "", "note", line);
}

/* False if steptrace itself does not work here. */
static bool check_python(const char *program, const char *python, struct grid *grid)
{
    char *directory = xasprintf("%s/steptrace-XXXXXX", files_temporary_directory());
    struct error err;
    struct source *source = NULL;
    int status = -1;
    if (mkdtemp(directory)) {
        status = trace_trial(program, python, directory);
        source = run_open(directory, (struct attempt_choice){0}, &err);
    } else {
        error_from_errno(&err, "cannot create %s", directory);
    }
    if (!source)
        add_row(grid, "no", "recording", err.message);
    else if (status == W_EXITCODE(NO_TORCH_STATUS, 0))
        add_row(grid, "no", "framework",
                "this Python has no PyTorch; steptrace's marks still work");
    else if (status != 0)
        add_row(grid, "no", "framework", "a three-step PyTorch job failed in this Python");
    else
        describe_trial(source, grid);
    bool works = source != NULL;
    source_close(source);
    files_remove_tree(directory);
    free(directory);
    return works;
}

static void check_sampling(struct grid *grid)
{
    int memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    char byte;
    bool readable = pread(memory, &byte, 1, (off_t)(uintptr_t)trial_job) == 1;
    if (memory >= 0)
        close(memory);
    add_row(grid, readable ? "ok" : "no", "stacks",
            readable ? "a job's memory can be read through its /proc/self/mem"
                     : "/proc/self/mem cannot be read, so samples have no Python stacks");
    bool sees_kernel;
    int cause = task_clock_try(&sees_kernel);
    char refusal[160];
    snprintf(refusal, sizeof refusal, "perf_event_open: %s; --sample-hz gives no native frames",
             cause == ENOMEM ? "no locked memory is left (ulimit -l)" : strerror(cause));
    add_row(grid, cause ? "no" : "ok", "perf",
            cause         ? refusal
            : sees_kernel ? "CPU samples, also within system calls"
                          : "CPU samples; those within system calls have no native frames");
    add_row(grid, libdw_load() ? "ok" : "no", "unwinding",
            libdw_load() ? "libdw" : "native callers need libdw.so.1 (libdw1, elfutils-libs)");
}

static void describe_cann(const struct cann *cann, struct grid *grid)
{
    add_row(grid, *cann->mspti ? "ok" : "no", "CANN",
            *cann->mspti             ? cann->home
            : *cann->why_not.message ? cann->why_not.message
                                     : "not found or turned off; " VARIABLE_CANN " names one");
}

static int doctor(const struct command *command, char **words)
{
    const char *chosen = NULL;
    const struct option options[] = {
        {"python", 0, "PROGRAM", "the job's Python (default: python or python3 on PATH)", &chosen},
        {0},
    };
    command_parse(command, words, options, NULL);
    if (words[0])
        command_misused(command, "unexpected argument '%s'", words[0]);
    struct installation installation;
    struct error err;
    struct cann cann;
    char python[PATH_MAX];
    if (installation_find(&installation, &err) < 0 || cann_find(&cann, &installation, &err) < 0 ||
        (chosen && job_find_program(chosen, python, sizeof python, &err) < 0))
        return command_fail(&err);

    struct grid grid = {"lll"};
    add_row(&grid, "ok", "library", installation.library);
    add_row(&grid, "ok", "clock",
            ticks_cycle_counter_is_stable() ? "the CPU's cycle counter"
                                            : "CLOCK_MONOTONIC, which costs a little more");
    check_sampling(&grid);
    describe_cann(&cann, &grid);
    bool works = true;
    if (chosen || job_find_program("python", python, sizeof python, &err) == 0 ||
        job_find_program("python3", python, sizeof python, &err) == 0) {
        add_row(&grid, "ok", "python", python);
        works = check_python(installation.program, python, &grid);
    } else {
        add_row(&grid, "no", "python", "none on PATH; name the job's with --python");
    }
    add_row(&grid, identity_accelerator() ? "ok" : "no", "devices",
            identity_accelerator() ? "an accelerator is present" : "no accelerator is present");
    doctor_check_cuda(&grid);
    doctor_check_counters(&grid);

    struct buffer out = {0};
    grid_finish(&grid, &out);
    buffer_add_string(&out, tested_on);
    buffer_add_string(&out, "\nWithout the launcher:\n  LD_PRELOAD=");
    if (*cann.home)
        buffer_printf(&out, "%.*s" HCCL_LIBRARY_NAME ":",
                      (int)(basename(installation.library) - installation.library),
                      installation.library);
    buffer_printf(&out, "%s%s%s " VARIABLE_OUTPUT "=out python train.py\n", installation.library,
                  *cann.mspti ? ":" : "", cann.mspti);
    return command_print(&out) == EXIT_DONE && works ? EXIT_DONE : EXIT_FAILED;
}

const struct command doctor_command = {
    "doctor",
    "[OPTION...]",
    "Check what can be traced here, and why not",
    "steptrace doctor --python .venv/bin/python",
    doctor,
    .details = "It traces a job of three steps, and looks for the devices' libraries.",
};
