#include "analysis/collective_totals.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "model/tasks.h"

/* These keep memory bounded when a job makes groups without end, or its calls never finish. */
#define MAX_ROWS_PER_RANK 1000
#define MAX_OPEN_CALLS 65536
#define NOT_BEGUN UINT64_MAX
#define OTHERS "(others)"

static struct collective_row *row_of(struct collective_pass *pass, const struct collective *call)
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
        totals->rows[totals->row_count++] =
            (struct collective_row){pass->process->rank, ids[0], ids[1], ids[2],
                                    .on_device = collective_is_on_device(call)};
    }
    return &totals->rows[pass->first_row + index];
}

static void cover_step(struct collective_totals *totals, int64_t step)
{
    if (totals->first_step == NO_STEP || (step != NO_STEP && step < totals->first_step))
        totals->first_step = step;
    totals->last_step = MAX(totals->last_step, step);
}

static void issue(struct collective_pass *pass, const struct event *event)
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
    cover_step(totals, step);
}

void collective_pass_take(struct collective_pass *pass, const struct event *event)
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
void collective_pass_read(struct collective_pass *pass, struct source *source)
{
    struct selection onwards = SELECT_EVERYTHING;
    onwards.from_ns = pass->selection->from_ns;
    onwards.skips_detail = true;
    struct cursor *cursor = source->read(source, pass->process, &onwards);
    for (struct event event; cursor->next(cursor, &event);) {
        if (event.kind != EVENT_COLLECTIVE)
            continue;
        if (!pass->began_ns.count && is_past(pass->selection, &event))
            break;
        collective_pass_take(pass, &event);
    }
    cursor->close(cursor);
}

static int by_time(const void *left, const void *right)
{
    const struct collective_row *a = left, *b = right;
    return (a->total_ns < b->total_ns) - (a->total_ns > b->total_ns);
}

struct collective_pass collective_pass_begin(struct collective_totals *totals,
                                             const struct selection *selection,
                                             const struct process *process)
{
    return (struct collective_pass){totals, selection, process, totals->row_count};
}

void collective_pass_end(struct collective_pass *pass)
{
    struct collective_row *rows = pass->totals->rows;
    if (pass->row_keys.count)
        qsort(rows + pass->first_row, pass->row_keys.count, sizeof *rows, by_time);
    table_free(&pass->row_keys);
    map_free(&pass->began_ns);
}

void collective_totals_make(struct collective_totals *totals, struct source *source,
                            const struct selection *selection)
{
    *totals = NO_COLLECTIVES;
    for (size_t i = 0; i < source->process_count; i++) {
        const struct process *process = &source->processes[i];
        if (process->role != ROLE_RANK || !selection_has_rank(selection, process->rank))
            continue;
        struct collective_pass pass = collective_pass_begin(totals, selection, process);
        collective_pass_read(&pass, source);
        collective_pass_end(&pass);
    }
}

void collective_totals_free(struct collective_totals *totals)
{
    table_free(&totals->texts);
    free(totals->rows);
}

void collective_totals_pack(const struct collective_totals *totals, struct buffer *out)
{
    buffer_add_varint(out, (uint64_t)totals->first_step);
    buffer_add_varint(out, (uint64_t)totals->last_step);
    for (size_t i = 0; i < totals->row_count; i++) {
        const struct collective_row *row = &totals->rows[i];
        buffer_add_text(out, (struct text){(const char *)row, sizeof *row});
        buffer_add_text(out, table_text(&totals->texts, row->operation));
        buffer_add_text(out, table_text(&totals->texts, row->group));
        buffer_add_text(out, table_text(&totals->texts, row->members));
    }
}

void collective_totals_add_packed(struct collective_totals *totals, struct text packed)
{
    struct scanner in = scanner_over(packed);
    cover_step(totals, (int64_t)scan_varint(&in));
    cover_step(totals, (int64_t)scan_varint(&in));
    while (!scanner_done(&in)) {
        ARRAY_RESERVE(totals->rows, totals->row_capacity, totals->row_count + 1);
        struct collective_row *row = &totals->rows[totals->row_count++];
        memcpy(row, scan_text(&in).data, sizeof *row);
        row->operation = table_add(&totals->texts, scan_text(&in));
        row->group = table_add(&totals->texts, scan_text(&in));
        row->members = table_add(&totals->texts, scan_text(&in));
    }
}

void collective_event_pack(const struct event *event, struct buffer *out)
{
    const struct collective *call = &event->collective;
    buffer_add_varint(out, (uint64_t)event->time_ns);
    buffer_add_varint(out, (uint64_t)collective_step(event));
    buffer_add_varint(out, call->call);
    buffer_add_varint(out, (uint64_t)call->bytes);
    buffer_add_varint(out, call->stage);
    buffer_add_varint(out, call->failed);
    buffer_add_varint(out, call->time_is_doubtful);
    buffer_add_varint(out, call->device.kind);
    buffer_add_text(out, call->operation);
    buffer_add_text(out, call->group);
    buffer_add_text(out, call->members);
}

void collective_event_scan(struct event *event, struct scanner *in)
{
    struct collective *call = &event->collective;
    event->kind = EVENT_COLLECTIVE;
    event->time_ns = (int64_t)scan_varint(in);
    event->step = call->issuing_step = (int64_t)scan_varint(in);
    call->call = scan_varint(in);
    call->bytes = (int64_t)scan_varint(in);
    call->stage = (uint32_t)scan_varint(in);
    call->failed = (uint32_t)scan_varint(in);
    call->time_is_doubtful = (uint32_t)scan_varint(in);
    call->device.kind = (uint32_t)scan_varint(in);
    call->operation = scan_text(in);
    call->group = scan_text(in);
    call->members = scan_text(in);
}
