/* Pairs the rows that begin and end operators, ranges and steps. They come in order of time. */
#include <stdlib.h>

#include "base/number_list.h"
#include "import/msleaks/attributes.h"
#include "import/msleaks/dump.h"

#define STEP_RANGE "step start"
#define RANGE_END_PREFIX "Range end from id "
#define MAX_OPEN_ROWS 1024

static void feed_open_row(const struct dump *dump, const struct lane *lane,
                          const struct open_row *open, int64_t end_ns, uint32_t flags)
{
    struct span span = {.kind = open->kind == ROW_OPERATOR_BEGIN ? SPAN_OPERATOR
                                : open->kind == ROW_CALL_BEGIN   ? SPAN_DEVICE_API
                                                                 : SPAN_RANGE,
                        .flags = flags,
                        .name = table_text(&dump->names, open->name),
                        .begin_ns = open->time_ns};
    feed_span(lane->feed, open->thread, &span, end_ns);
}

static void remove_open(struct lane *lane, size_t at)
{
    memmove(&lane->open[at], &lane->open[at + 1], (--lane->open_count - at) * sizeof *lane->open);
}

/* An operator that raised has no end, and must not swallow what follows. */
static void abandon(const struct dump *dump, struct lane *lane, size_t at)
{
    const struct open_row *open = &lane->open[at];
    if (open->kind == ROW_RANGE_BEGIN)
        feed_open_row(dump, lane, open, END_UNKNOWN, 0);
    else
        feed_open_row(dump, lane, open, open->time_ns, SPAN_END_LOST);
    remove_open(lane, at);
}

static void add_step(struct lane *first, int64_t number, int64_t begin_ns, int64_t end_ns)
{
    for (const struct lane *lane = first; lane; lane = lane->next)
        feed_step(lane->feed, number, begin_ns, end_ns);
    first->step_end_ns = end_ns;
}

static void close_open(const struct dump *dump, struct lane *lane, size_t at, int64_t end_ns)
{
    const struct open_row *open = &lane->open[at];
    if (open->step == NO_STEP)
        feed_open_row(dump, lane, open, end_ns, 0);
    else
        add_step(lane, open->step, open->time_ns, end_ns);
    remove_open(lane, at);
}

static int64_t begin_step(const struct dump *dump, struct lane *lane, const struct row *row)
{
    /* Some jobs never end the range, and only begin the next. */
    for (size_t at = lane->open_count; at-- > 0;)
        if (lane->open[at].step != NO_STEP)
            close_open(dump, lane, at, row->time_ns);
    int64_t number = attribute_integer(row->attributes, "step", -1);
    return lane->step_count = number >= 0 && number <= NUMBER_MAX ? number : lane->step_count + 1;
}

void dump_begin_span(struct dump *dump, const struct row *row)
{
    bool is_range = row->kind == ROW_RANGE_BEGIN;
    struct lane *lane = dump_lane(dump, row, is_range ? -1 : row->device);
    struct text name = is_range && !row->name.size ? text_of("mstx range") : row->name;
    struct open_row open = {row->kind, row->thread, table_add(&dump->names, name), row->time_ns,
                            .step = NO_STEP};
    if (is_range)
        open.range_id = ++lane->range_count;
    if (is_range && text_equal(name, text_of(STEP_RANGE)))
        open.step = begin_step(dump, lane, row);
    if (lane->open_count == MAX_OPEN_ROWS)
        abandon(dump, lane, 0);
    ARRAY_RESERVE(lane->open, lane->open_capacity, lane->open_count + 1);
    lane->open[lane->open_count++] = open;
}

void dump_end_span(struct dump *dump, const struct row *row)
{
    struct lane *lane = dump_lane(dump, row, row->device);
    struct open_row alone = {row->kind == ROW_OPERATOR_END ? ROW_OPERATOR_BEGIN : ROW_CALL_BEGIN,
                             row->thread, table_add(&dump->names, row->name), row->time_ns};
    for (size_t at = lane->open_count; at-- > 0;) {
        const struct open_row *open = &lane->open[at];
        if (open->kind == alone.kind && open->thread == alone.thread && open->name == alone.name &&
            open->time_ns <= row->time_ns)
            return close_open(dump, lane, at, row->time_ns);
    }
    feed_open_row(dump, lane, &alone, row->time_ns, 0);
}

/* Only the end has an id: the count of ranges begun, of which the dump may lack some. */
void dump_end_range(struct dump *dump, const struct row *row)
{
    struct lane *lane = dump_lane(dump, row, -1);
    size_t skipped = strlen(RANGE_END_PREFIX), best = SIZE_MAX;
    uint64_t id = 0;
    if (text_starts_with(row->name, RANGE_END_PREFIX))
        attribute_number((struct text){row->name.data + skipped, row->name.size - skipped}, &id);
    lane->range_ids_are_off |= !id || id > (uint64_t)lane->range_count;
    for (size_t at = 0; at < lane->open_count; at++) {
        const struct open_row *open = &lane->open[at];
        if (open->kind == ROW_RANGE_BEGIN &&
            (lane->range_ids_are_off ? open->thread == row->thread
                                     : (uint64_t)open->range_id == id))
            best = at;
    }
    if (best != SIZE_MAX)
        close_open(dump, lane, best, row->time_ns);
}

/* From msmemscope.step(). Its name is the number of the step that it ends. */
void dump_end_step(struct dump *dump, const struct row *row)
{
    struct lane *lane = dump_lane(dump, row, -1);
    uint64_t number;
    if (!attribute_number(row->name, &number) || number > NUMBER_MAX)
        number = (uint64_t)lane->step_count + 1;
    lane->step_count = (int64_t)number;
    add_step(lane, lane->step_count, lane->step_end_ns ?: lane->begin_ns, row->time_ns);
}

void dump_finish_spans(struct dump *dump, struct lane *lane)
{
    while (lane->open_count)
        abandon(dump, lane, lane->open_count - 1);
    free(lane->open);
}
