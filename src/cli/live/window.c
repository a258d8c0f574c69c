#include "cli/live/window.h"

#include <stdlib.h>

struct window_cursor {
    struct cursor cursor, *inner; /* NULL for nothing */
    struct window *window;
    struct selection wanted;
    bool has_stepped;
};

struct selection window_whole_files(int64_t from_ns)
{
    /* With a list of steps, the time chooses only the files. */
    return (struct selection){.steps = {{{NO_STEP, INT64_MAX}}, 1},
                              .from_ns = from_ns,
                              .to_ns = INT64_MAX,
                              .skips_old_files = true};
}

int64_t window_last_work_ns(const struct process *process)
{
    return process->stall.since_ns ? MIN(process->stall.since_ns, process->end_ns)
                                   : process->end_ns;
}

static bool next_in_window(struct cursor *cursor, struct event *event)
{
    struct window_cursor *own = (struct window_cursor *)cursor;
    struct window *window = own->window;
    if (!own->inner || *window->is_cut || !own->inner->next(own->inner, event))
        return false;
    if (event->kind == EVENT_STEP && !own->has_stepped) {
        own->has_stepped = true;
        window->first_step_read = MAX(window->first_step_read, first_step_of(event));
    }
    return true;
}

static void close_cursor(struct cursor *cursor)
{
    struct window_cursor *own = (struct window_cursor *)cursor;
    if (own->inner)
        own->inner->close(own->inner);
    free(own);
}

static struct cursor *read_window(struct source *source, const struct process *process,
                                  const struct selection *wanted)
{
    struct window *window = (struct window *)source;
    struct window_cursor *own = xcalloc(1, sizeof *own);
    *own = (struct window_cursor){
        {next_in_window, close_cursor}, NULL, window, *wanted, process->role != ROLE_RANK};
    int64_t from_ns = process->role == ROLE_MACHINE ? process->end_ns - window->length_ns
                                                    : window->from_ns[process - source->processes];
    own->wanted.from_ns = MAX(wanted->from_ns, from_ns);
    own->wanted.skips_old_files = true;
    if (window->has_whole_files)
        own->wanted = window_whole_files(from_ns);
    else if (process->role == ROLE_RANK && !wanted->steps.count)
        own->wanted.steps = (struct number_list){{{window->first_step, INT64_MAX}}, 1};
    if (from_ns != INT64_MAX && !*window->is_cut)
        own->inner = window->run->read(window->run, process, &own->wanted);
    return &own->cursor;
}

static void close_window(struct source *source)
{
    struct window *window = (struct window *)source;
    notes_free(&source->notes);
    free(window->from_ns);
    free(window);
}

struct window *window_open(struct source *run, int64_t first_step, int64_t length_ns,
                           const _Atomic bool *is_cut)
{
    struct window *window = xcalloc(1, sizeof *window);
    *window = (struct window){*run,
                              run,
                              first_step,
                              length_ns,
                              xcalloc(run->process_count, sizeof *window->from_ns),
                              is_cut,
                              .first_step_read = NO_STEP};
    window->source.notes = (struct notes){0};
    window->source.read = read_window;
    window->source.close = close_window;
    window->source.cut = NULL;
    /* A loader's workers are new in each epoch, and most are long gone. */
    int64_t rank_from_ns = source_attempt(run)->end_ns - length_ns;
    for (size_t i = 0; i < run->process_count; i++) {
        const struct process *process = &run->processes[i];
        int64_t from_ns = window_last_work_ns(process) - length_ns;
        if (process->role == ROLE_RANK)
            rank_from_ns = from_ns;
        window->from_ns[i] = process->ended && process->end_ns < rank_from_ns ? INT64_MAX : from_ns;
    }
    return window;
}
