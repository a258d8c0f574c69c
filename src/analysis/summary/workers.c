#include "analysis/summary/workers.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analysis/summary/packed_summary.h"
#include "base/clock.h"
#include "base/progress_bar.h"

/* Less work is not worth a fork. */
#define ALONE_NS (50 * NS_PER_MS)
#define PROGRESS_OF_ONE 1000

/* In memory that all workers share. */
struct board {
    atomic_size_t next;
    atomic_llong progress;
    struct summary_place places[]; /* by task */
};

struct crew {
    struct summaries *summaries;
    size_t *tasks, count; /* the first process of each family */
    struct board *board;
    size_t tape;   /* of this worker; 0 in the one that forks the others */
    int64_t told;  /* the progress of its task that is on the board */
    int64_t shown; /* the progress of all that is on the bar */
};

static void tell(void *context, double share)
{
    struct crew *crew = context;
    int64_t progress = (int64_t)(MAX(MIN(share, 1), 0) * PROGRESS_OF_ONE);
    int64_t more = progress - crew->told;
    int64_t all =
        (crew->board ? atomic_fetch_add(&crew->board->progress, more) : crew->shown) + more;
    crew->told = progress;
    if (!crew->tape)
        progress_bar_advance(all - crew->shown);
    crew->shown = all;
}

static struct summary_place do_task(struct crew *crew, size_t task)
{
    struct summaries *summaries = crew->summaries;
    struct tape *tape = &summaries->tapes[crew->tape];
    struct summary_place place = {crew->tape, tape_size(tape)};
    struct summary summary;
    struct buffer packed = {0};
    crew->told = 0;
    summary_make(&summary, summaries->source, crew->tasks[task], &summaries->selection, tape, tell,
                 crew);
    place.laps_end = tape_size(tape);
    summary_pack(&summary, &packed);
    tape_add(tape, buffer_text(&packed));
    place.end = tape_size(tape);
    buffer_free(&packed);
    summary_free(&summary);
    tell(crew, 1);
    return place;
}

static void work(struct crew *crew)
{
    for (size_t task; (task = crew->board->next++) < crew->count;) {
        struct summary_place place = do_task(crew, task);
        if (crew->tape && !tape_flush(&crew->summaries->tapes[crew->tape]))
            return;
        crew->board->places[task] = place;
    }
}

/* -1 if it cannot be started. */
static pid_t start_worker(struct crew *crew, size_t tape)
{
    pid_t parent = getpid();
    pid_t pid = tape_flush(&crew->summaries->tapes[tape]) ? fork() : -1;
    if (pid)
        return pid;
    progress_bar_disown();
    crew->tape = tape;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent)
        work(crew);
    _exit(EXIT_SUCCESS);
}

/* What a killed worker left on the board may be torn. */
static bool ended_well(pid_t pid)
{
    int status = 0;
    while (pid > 0 && waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    return pid > 0 && status == 0;
}

static void work_together(struct crew *crew, size_t first_task, size_t workers)
{
    size_t size = sizeof *crew->board + crew->count * sizeof *crew->board->places;
    void *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return;
    crew->board = shared;
    crew->board->next = first_task;
    crew->board->progress = crew->shown;
    pid_t pids[MAX_SUMMARY_WORKERS] = {0};
    bool is_sound[MAX_SUMMARY_WORKERS] = {true};
    for (size_t i = 1; i < workers; i++)
        pids[i] = start_worker(crew, i);
    work(crew);
    for (size_t i = 1; i < workers; i++) {
        is_sound[i] = ended_well(pids[i]);
        tape_catch_up(&crew->summaries->tapes[i]);
    }
    for (size_t task = first_task; task < crew->count; task++)
        if (is_sound[crew->board->places[task].tape])
            crew->summaries->places[crew->tasks[task]] = crew->board->places[task];
    munmap(shared, size);
    crew->board = NULL;
}

void summaries_make_missing(struct summaries *summaries, size_t workers)
{
    const struct source *source = summaries->source;
    struct crew crew = {summaries, xcalloc(source->process_count, sizeof *crew.tasks)};
    for (size_t i = 0; i < source->process_count; i += family_size(source, i))
        if (!summaries->places[i].end)
            crew.tasks[crew.count++] = i;
    progress_bar_begin("Reading ranks", (int64_t)crew.count * PROGRESS_OF_ONE);
    int64_t alone_until_ns = clock_ns(CLOCK_MONOTONIC) + ALONE_NS;
    for (size_t task = 0; task < crew.count; task++) {
        workers = MIN(MIN(workers, MAX_SUMMARY_WORKERS), crew.count - task);
        if (workers > 1 && clock_ns(CLOCK_MONOTONIC) >= alone_until_ns) {
            work_together(&crew, task, workers);
            workers = 1;
        }
        if (!summaries->places[crew.tasks[task]].end)
            summaries->places[crew.tasks[task]] = do_task(&crew, task);
    }
    progress_bar_end();
    free(crew.tasks);
}
