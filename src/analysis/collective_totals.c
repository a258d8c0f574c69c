#include "analysis/collective_totals.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/map.h"
#include "model/tasks.h"

/* These keep memory bounded when a job makes groups without end, or its calls never finish. */
#define MAX_ROWS_PER_RANK 1000
#define MAX_OPEN_CALLS 65536
#define NOT_BEGUN UINT64_MAX
#define OTHERS "(others)"

struct rank_pass {
    struct collective_totals *totals;
    const struct selection *selection;
    int64_t rank;
    size_t first_row;
    struct table row_keys;
    struct map began_ns; /* of the counted calls that are open */
};

static struct collective_row *row_of(struct rank_pass *pass, const struct collective *call)
{
    struct collective_totals *totals = pass->totals;
    struct text names[] = {call->operation, call->group, call->members};
    uint32_t ids[COUNT_OF(names)];
    struct text key = {(const char *)ids, sizeof ids};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        ids[i] = table_find(&totals->texts, names[i]);
    uint32_t index = table_find(&pass->row_keys, key);
    if (index == TABLE_MISSING) {
        bool is_full = pass->row_keys.count >= MAX_ROWS_PER_RANK;
        for (size_t i = 0; i < COUNT_OF(names); i++)
            ids[i] = table_add(&totals->texts, is_full ? text_of(OTHERS) : names[i]);
        index = table_add(&pass->row_keys, key);
    }
    if (pass->first_row + index == totals->row_count) {
        ARRAY_RESERVE(totals->rows, totals->row_capacity, totals->row_count + 1);
        totals->rows[totals->row_count++] = (struct collective_row){
            pass->rank, ids[0], ids[1], ids[2], .on_device = collective_is_on_device(call)};
    }
    return &totals->rows[pass->first_row + index];
}

static void issue(struct rank_pass *pass, const struct event *event)
{
    struct collective_totals *totals = pass->totals;
    int64_t step = collective_step(event);
    if (!selection_has_step(pass->selection, step) ||
        !selection_overlaps(pass->selection, event->time_ns, event->time_ns))
        return;
    row_of(pass, &event->collective)->count++;
    if (pass->began_ns.count >= MAX_OPEN_CALLS) {
        map_free(&pass->began_ns);
        pass->began_ns = (struct map){0};
    }
    *map_at(&pass->began_ns, event->collective.call) =
        collective_is_on_device(&event->collective) ? NOT_BEGUN : (uint64_t)event->time_ns;
    if (totals->first_step == NO_STEP || (step != NO_STEP && step < totals->first_step))
        totals->first_step = step;
    totals->last_step = MAX(totals->last_step, step);
}

static void take(struct rank_pass *pass, const struct event *event)
{
    const struct collective *call = &event->collective;
    uint64_t *began_ns = map_find(&pass->began_ns, call->call);
    if (call->stage == COLLECTIVE_ISSUED) {
        issue(pass, event);
    } else if (began_ns && call->stage == COLLECTIVE_STARTED) {
        *began_ns = call->time_is_doubtful ? NOT_BEGUN : (uint64_t)event->time_ns;
    } else if (began_ns) {
        struct collective_row *row = row_of(pass, call);
        row->finished++;
        row->failed += call->failed;
        if (*began_ns != NOT_BEGUN && !call->time_is_doubtful) {
            row->timed++;
            row->total_ns =
                saturating_add(row->total_ns, MAX(event->time_ns - (int64_t)*began_ns, 0));
        }
        if (!call->failed && row->bytes >= 0)
            row->bytes = call->bytes < 0 ? -1 : saturating_add(row->bytes, call->bytes);
        map_remove(&pass->began_ns, call->call);
    }
}

static bool is_past(const struct selection *selection, const struct event *event)
{
    return event->time_ns > selection->to_ns ||
           (selection->steps.count &&
            !number_list_overlaps(&selection->steps, collective_step(event), INT64_MAX));
}

/* A call may finish long after the chosen steps, so the reading goes on until it has. */
static void read_rank(struct rank_pass *pass, struct source *source, const struct process *process)
{
    struct selection onwards = SELECT_EVERYTHING;
    onwards.from_ns = pass->selection->from_ns;
    struct cursor *cursor = source->read(source, process, &onwards);
    for (struct event event; cursor->next(cursor, &event);) {
        if (event.kind != EVENT_COLLECTIVE)
            continue;
        if (!pass->began_ns.count && is_past(pass->selection, &event))
            break;
        take(pass, &event);
    }
    cursor->close(cursor);
}

static int by_time(const void *left, const void *right)
{
    const struct collective_row *a = left, *b = right;
    return (a->total_ns < b->total_ns) - (a->total_ns > b->total_ns);
}

void collective_totals_make(struct collective_totals *totals, struct source *source,
                            const struct selection *selection)
{
    *totals = (struct collective_totals){.first_step = NO_STEP, .last_step = NO_STEP};
    for (size_t i = 0; i < source->process_count; i++) {
        const struct process *process = &source->processes[i];
        if (process->role != ROLE_RANK || !selection_has_rank(selection, process->rank))
            continue;
        struct rank_pass pass = {totals, selection, process->rank, totals->row_count};
        read_rank(&pass, source, process);
        if (pass.row_keys.count)
            qsort(totals->rows + pass.first_row, pass.row_keys.count, sizeof *totals->rows,
                  by_time);
        table_free(&pass.row_keys);
        map_free(&pass.began_ns);
    }
}

void collective_totals_free(struct collective_totals *totals)
{
    table_free(&totals->texts);
    free(totals->rows);
}
