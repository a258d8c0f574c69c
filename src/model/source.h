/* The one interface through which analyses and exporters get events. */
#pragma once

#include "model/notes.h"
#include "model/process.h"
#include "model/selection.h"

#define MAX_WHOLE_OPERATORS 256

/* Operators of one thread, in the order of their begins. Each comes with all that lie in it. */
struct whole_operators {
    uint32_t thread;
    size_t count;
    struct whole_operator {
        const struct text *name;
        int64_t ns, children_ns;
        uint16_t children; /* directly in it; the first is the next item */
        uint8_t kind;
        bool is_outermost; /* among these */
    } items[MAX_WHOLE_OPERATORS];
};

/* Walks one process's events in time order. Any number may be open at once. */
struct cursor {
    /* False at the end. What cannot be read becomes a note of the source. */
    bool (*next)(struct cursor *cursor, struct event *event);
    void (*close)(struct cursor *cursor);
    /*
     * May be NULL. A shortcut over the next events, if they are operators and single blocks in the
     * step of the last. False if it has no operator; next() goes on either way.
     */
    bool (*next_operators)(struct cursor *cursor, struct whole_operators *operators);
};

struct attempt {
    int64_t begin_ns, end_ns;
    int64_t exit_code, exit_signal; /* of the launched command */
    bool ended;
};

/* The end of a step, and roughly its time. */
struct cut {
    int64_t step, time_ns;
};

struct source {
    /* Those of the chosen attempt. Each rank comes in order, followed by those that serve it. */
    struct process *processes;
    size_t process_count;
    /* They hold only counters, and are kept apart so that nothing takes them for processes. */
    struct process *machines;
    size_t machine_count;
    struct attempt *attempts; /* oldest first */
    size_t attempt_count, attempt;
    struct notes notes;
    const char *imported_from;       /* the formats, in words; NULL for a run of our own */
    struct alignment *alignment;     /* once the nodes' clocks have been aligned */
    struct summary_cache *summaries; /* once an analysis has needed them */

    /*
     * `wanted` lets the cursor skip, and must outlive it. Events outside it may still come.
     * A span or step that it touches comes with its true end.
     */
    struct cursor *(*read)(struct source *source, const struct process *process,
                           const struct selection *wanted);
    void (*close)(struct source *source);
    /*
     * May be NULL. Gives up to `most` rising steps from 1, which part what is wanted into like
     * pieces of `least_events` or more. A cursor can skip to each quickly.
     */
    size_t (*cut)(struct source *source, const struct process *process,
                  const struct selection *wanted, int64_t least_events, struct cut *cuts,
                  size_t most);
};

static inline const struct attempt *source_attempt(const struct source *source)
{
    return &source->attempts[source->attempt];
}

/* False if any process has only the order of its events. */
bool source_has_clock(const struct source *source);
/* Of an import that marks none. A run of our own always counts something. */
static inline bool source_lacks_steps(const struct source *source, const struct process *process)
{
    return source->imported_from && process->step_source <= STEPS_BY_TIME;
}
/* The rank that a process is or serves, or a machine's first, among the chosen. NULL for none. */
const struct process *source_chosen_rank_of(const struct source *source,
                                            const struct selection *selection,
                                            const struct process *process);
/* Whether the chosen ranks take in this process or machine. */
bool source_is_chosen(const struct source *source, const struct selection *selection,
                      const struct process *process);
/* Fails, and lists what was recorded, if the selection names only ranks or steps that were not. */
int source_check_selection(struct source *source, const struct selection *selection,
                           struct error *err);
/* Accepts NULL. */
void source_close(struct source *source);
