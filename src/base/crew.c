#include "base/crew.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/progress_bar.h"

#define PROGRESS_OF_ONE 1000

/* In memory that all workers share. */
struct board {
    atomic_size_t next;
    atomic_llong progress;
    struct crew_result results[];
};

struct crew {
    const struct crew_job *job;
    struct board *board; /* NULL while it works alone */
    size_t next;         /* until then */
    int64_t hiring_ns;   /* INT64_MAX once that has been tried */
    pid_t pids[MAX_CREW];
    size_t tape;   /* of this worker; 0 in the one that forks the others */
    int64_t told;  /* the progress of its task that is on the board */
    int64_t shown; /* the progress of all that is on the bar */
};

static size_t board_size(const struct crew *crew)
{
    return sizeof *crew->board + crew->job->task_count * sizeof *crew->board->results;
}

static size_t take_task(struct crew *crew)
{
    return crew->board ? crew->board->next++ : crew->next++;
}

static void show_progress(struct crew *crew, double share)
{
    int64_t progress = (int64_t)(MAX(MIN(share, 1), 0) * PROGRESS_OF_ONE);
    int64_t more = progress - crew->told;
    int64_t all =
        (crew->board ? atomic_fetch_add(&crew->board->progress, more) : crew->shown) + more;
    crew->told = progress;
    if (!crew->tape)
        progress_bar_advance(all - crew->shown);
    crew->shown = all;
}

static struct crew_result do_task(struct crew *crew, size_t task)
{
    struct tape *tape = &crew->job->tapes[crew->tape];
    struct crew_result result = {crew->tape, tape_size(tape), .is_whole = true};
    crew->told = 0;
    result.mark = crew->job->do_task(crew->job->context, task, tape, crew);
    result.end = tape_size(tape);
    show_progress(crew, 1);
    return result;
}

static void work_as_hired(struct crew *crew)
{
    for (size_t task; (task = take_task(crew)) < crew->job->task_count;) {
        struct crew_result result = do_task(crew, task);
        if (!tape_flush(&crew->job->tapes[crew->tape]))
            return;
        crew->board->results[task] = result;
    }
}

/* -1 if it cannot be started. */
static pid_t start_worker(struct crew *crew, size_t tape)
{
    pid_t parent = getpid();
    pid_t pid = tape_flush(&crew->job->tapes[tape]) ? fork() : -1;
    if (pid)
        return pid;
    progress_bar_disown();
    crew->tape = tape;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent)
        work_as_hired(crew);
    _exit(EXIT_SUCCESS);
}

static void hire_if_due(struct crew *crew)
{
    if (crew->hiring_ns == INT64_MAX || clock_ns(CLOCK_MONOTONIC) < crew->hiring_ns)
        return;
    crew->hiring_ns = INT64_MAX;
    size_t workers = MIN(MIN(crew->job->workers, MAX_CREW), crew->job->task_count - crew->next + 1);
    void *shared = workers > 1 ? mmap(NULL, board_size(crew), PROT_READ | PROT_WRITE,
                                      MAP_SHARED | MAP_ANONYMOUS, -1, 0)
                               : MAP_FAILED;
    if (shared == MAP_FAILED)
        return;
    crew->board = shared;
    crew->board->next = crew->next;
    crew->board->progress = crew->shown;
    for (size_t i = 1; i < workers; i++)
        crew->pids[i] = start_worker(crew, i);
}

void crew_tell(void *crew, double share)
{
    show_progress(crew, share);
    hire_if_due(crew);
}

static bool ended_well(pid_t pid)
{
    int status = 0;
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    if (WIFSIGNALED(status)) {
        progress_bar_wipe();
        fprintf(stderr, "steptrace: a worker was ended by signal %d; its share is read again\n",
                WTERMSIG(status));
    }
    return status == 0;
}

static void dismiss(struct crew *crew, struct crew_result *results)
{
    /* What a killed worker left on the board may be torn. */
    bool is_sound[MAX_CREW] = {false};
    for (size_t i = 1; i < MAX_CREW && crew->pids[i]; i++) {
        is_sound[i] = crew->pids[i] > 0 && ended_well(crew->pids[i]);
        tape_catch_up(&crew->job->tapes[i]);
    }
    for (size_t task = 0; task < crew->job->task_count; task++)
        if (is_sound[crew->board->results[task].tape])
            results[task] = crew->board->results[task];
    munmap(crew->board, board_size(crew));
    crew->board = NULL;
}

struct crew_result *crew_run(const struct crew_job *job)
{
    struct crew_result *results = xcalloc(job->task_count, sizeof *results);
    struct crew crew = {job,
                        .hiring_ns = saturating_add(clock_ns(CLOCK_MONOTONIC), job->patience_ns)};
    progress_bar_begin(job->label, (int64_t)job->task_count * PROGRESS_OF_ONE);
    for (size_t task; (task = take_task(&crew)) < job->task_count;) {
        hire_if_due(&crew);
        results[task] = do_task(&crew, task);
    }
    crew.hiring_ns = INT64_MAX;
    if (crew.board)
        dismiss(&crew, results);
    for (size_t task = 0; task < job->task_count; task++)
        if (!results[task].is_whole)
            results[task] = do_task(&crew, task);
    progress_bar_end();
    return results;
}
