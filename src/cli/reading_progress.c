#include "cli/reading_progress.h"

#include <stdlib.h>

#include "base/progress_bar.h"

/* No command has more open at once. */
#define MAX_WATCHED 2
#define EVENTS_BETWEEN_LOOKS 16384

static struct watched {
    struct source *source; /* NULL while the place is free */
    struct cursor *(*read)(struct source *, const struct process *, const struct selection *);
    void (*close)(struct source *);
    double *shares; /* by process: how far it has been read in this round */
    double done, ranks;
    bool is_repeated;
} all_watched[MAX_WATCHED];

struct counting_cursor {
    struct cursor cursor, *inner;
    struct watched *watched;
    const struct process *rank;
    uint64_t events; /* since the last look */
};

static struct watched *find(const struct source *source)
{
    for (struct watched *watched = all_watched; watched < all_watched + MAX_WATCHED; watched++)
        if (watched->source == source)
            return watched;
    return NULL;
}

static void reach(const struct counting_cursor *counting, double share)
{
    struct watched *watched = counting->watched;
    double *known = &watched->shares[counting->rank - watched->source->processes];
    watched->done += MAX(MIN(share, 1) - *known, 0);
    *known = MAX(MIN(share, 1), *known);
    progress_bar_offer(watched->is_repeated ? "Reading again" : "Reading",
                       watched->done / watched->ranks);
}

static bool next_counted(struct cursor *cursor, struct event *event)
{
    struct counting_cursor *counting = (struct counting_cursor *)cursor;
    const struct process *rank = counting->rank;
    if (!counting->inner->next(counting->inner, event))
        return false;
    if (++counting->events < EVENTS_BETWEEN_LOOKS)
        return true;
    counting->events = 0;
    reach(counting, (double)(event->time_ns - rank->begin_ns) /
                        (double)MAX(rank->end_ns - rank->begin_ns, 1));
    return true;
}

static bool next_operators_counted(struct cursor *cursor, struct whole_operators *operators)
{
    struct counting_cursor *counting = (struct counting_cursor *)cursor;
    struct cursor *inner = counting->inner;
    if (!inner->next_operators || !inner->next_operators(inner, operators))
        return false;
    counting->events += operators->count;
    return true;
}

static void close_counted(struct cursor *cursor)
{
    struct counting_cursor *counting = (struct counting_cursor *)cursor;
    reach(counting, 1);
    counting->inner->close(counting->inner);
    free(counting);
}

static struct cursor *read_counted(struct source *source, const struct process *process,
                                   const struct selection *wanted)
{
    struct watched *watched = find(source);
    struct cursor *inner = watched->read(source, process, wanted);
    if (process->role != ROLE_RANK || process < source->processes ||
        process >= source->processes + source->process_count)
        return inner;
    if (watched->done > watched->ranks - 1e-3) {
        memset(watched->shares, 0, source->process_count * sizeof *watched->shares);
        watched->done = 0;
        watched->is_repeated = true;
    }
    struct counting_cursor *counting = xcalloc(1, sizeof *counting);
    *counting = (struct counting_cursor){
        {next_counted, close_counted, next_operators_counted}, inner, watched, process};
    return &counting->cursor;
}

static void close_source(struct source *source)
{
    struct watched *watched = find(source);
    progress_bar_wipe();
    watched->close(source);
    free(watched->shares);
    *watched = (struct watched){0};
}

void reading_progress_show(struct source *source, const struct selection *selection)
{
    struct watched *watched = find(NULL);
    if (!watched || !progress_bar_is_allowed())
        return;
    *watched = (struct watched){source, source->read, source->close,
                                xcalloc(source->process_count, sizeof *watched->shares)};
    for (size_t i = 0; i < source->process_count; i++)
        watched->ranks += source->processes[i].role == ROLE_RANK &&
                          selection_has_rank(selection, source->processes[i].rank);
    watched->ranks = MAX(watched->ranks, 1);
    source->read = read_counted;
    source->close = close_source;
}
