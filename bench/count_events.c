/* Prints how many events, operators and allocations a run's ranks hold. Usage: count_events RUN */
#include <inttypes.h>
#include <stdio.h>

#include "trace/run.h"

struct counts {
    int64_t events, operators, allocations;
};

static void count_process(struct source *source, const struct process *process,
                          struct counts *counts)
{
    struct selection everything = SELECT_EVERYTHING;
    struct cursor *cursor = source->read(source, process, &everything);
    for (struct event event; cursor->next(cursor, &event);) {
        counts->events++;
        counts->allocations += event.kind == EVENT_ALLOCATE;
        counts->operators +=
            event.kind == EVENT_SPAN_BEGIN &&
            (event.span.kind == SPAN_OPERATOR || event.span.kind == SPAN_BACKWARD_NODE);
    }
    cursor->close(cursor);
}

int main(int count, char **words)
{
    struct error err = {"usage: count_events RUN"};
    struct source *source =
        count == 2 ? run_open(words[1], (struct attempt_choice){0}, &err) : NULL;
    if (!source) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    struct counts counts = {0};
    for (size_t i = 0; i < source->process_count; i++)
        if (source->processes[i].role == ROLE_RANK)
            count_process(source, &source->processes[i], &counts);
    printf("%" PRId64 " %" PRId64 " %" PRId64 "\n", counts.events, counts.operators,
           counts.allocations);
    source_close(source);
    return 0;
}
