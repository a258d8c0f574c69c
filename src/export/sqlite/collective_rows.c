#include "export/sqlite/collective_rows.h"

#include <stdlib.h>

#include "model/tasks.h"

/* Keeps memory bounded when calls never finish. */
#define MAX_OPEN_CALLS 65536

struct open_collective {
    struct event issue; /* its texts are in `texts` */
    struct buffer texts;
    int64_t begin_ns;
};

/* `end` is NULL for a call that has not finished. */
static void write_call(struct filling *filling, struct open_collective *open,
                       const struct event *end)
{
    const struct event *issue = &open->issue;
    /* Only its end tells whom a receive was from. */
    const struct collective *call = end ? &end->collective : &issue->collective;
    row_begin_owned(filling, SQL_COLLECTIVES);
    cell_integer(filling, issue->thread);
    cell_optional(filling, collective_step(issue));
    cell_text(filling, call->operation);
    cell_text(filling, call->group);
    cell_text(filling, call->members);
    cell_optional(filling, call->sequence);
    cell_optional(filling, call->peer);
    cell_optional(filling, call->tag);
    cell_optional(filling, call->bytes);
    cell_string(filling, device_label(call->device).text);
    cell_time(filling, issue->time_ns);
    cells_interval(filling, open->begin_ns, end && !call->time_is_doubtful ? end->time_ns : -1);
    cell_integer(filling, end != NULL);
    cell_integer(filling, end && call->failed);
    cell_stack(filling, issue->collective.stack);
    row_end(filling);
    buffer_free(&open->texts);
}

static void keep_texts(struct open_collective *open)
{
    struct text *texts[MAX_EVENT_TEXTS];
    size_t count = event_texts(&open->issue, texts);
    for (size_t i = 0; i < count; i++)
        buffer_add(&open->texts, texts[i]->data, texts[i]->size);
    const char *kept = buffer_string(&open->texts);
    for (size_t i = 0; i < count; kept += texts[i++]->size)
        texts[i]->data = kept;
}

static void close_call(struct collective_rows *rows, struct filling *filling, size_t index,
                       const struct event *end)
{
    struct open_collective *open = &rows->open[index];
    write_call(filling, open, end);
    map_remove(&rows->index_by_call, open->issue.collective.call);
    *open = rows->open[--rows->count];
    if (index < rows->count)
        *map_at(&rows->index_by_call, open->issue.collective.call) = index;
}

static void open_call(struct collective_rows *rows, struct filling *filling,
                      const struct event *event)
{
    if (rows->count == MAX_OPEN_CALLS)
        collective_rows_finish(rows, filling);
    ARRAY_RESERVE(rows->open, rows->capacity, rows->count + 1);
    *map_at(&rows->index_by_call, event->collective.call) = rows->count;
    struct open_collective *open = &rows->open[rows->count++];
    *open = (struct open_collective){
        *event, .begin_ns = collective_is_on_device(&event->collective) ? -1 : event->time_ns};
    keep_texts(open);
}

void collective_rows_take(struct collective_rows *rows, struct filling *filling,
                          const struct event *event)
{
    const struct collective *call = &event->collective;
    const uint64_t *index = map_find(&rows->index_by_call, call->call);
    if (call->stage == COLLECTIVE_ISSUED) {
        if (index)
            close_call(rows, filling, *index, NULL);
        if (filling_takes(filling, collective_step(event), event->time_ns, event->time_ns))
            open_call(rows, filling, event);
    } else if (index && call->stage == COLLECTIVE_STARTED) {
        rows->open[*index].begin_ns = call->time_is_doubtful ? -1 : event->time_ns;
    } else if (index) {
        close_call(rows, filling, *index, event);
    }
}

void collective_rows_finish(struct collective_rows *rows, struct filling *filling)
{
    for (size_t i = 0; i < rows->count; i++)
        write_call(filling, &rows->open[i], NULL);
    free(rows->open);
    map_free(&rows->index_by_call);
    *rows = (struct collective_rows){0};
}
