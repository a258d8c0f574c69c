/* Hands each row to its part, and makes processes and ranks of the rows' ids. */
#include "import/msleaks/dump.h"

#include <stdlib.h>

#include "import/msleaks/attributes.h"

#define MAX_LANES 4096

uint64_t dump_key(int64_t a, int64_t b, uint64_t c, uint64_t d)
{
    uint64_t parts[] = {(uint64_t)a, (uint64_t)b, c, d};
    return text_hash((struct text){(const char *)parts, sizeof parts});
}

static struct lane *add_lane(struct dump *dump, int64_t pid, struct lane *first)
{
    char *key = xasprintf("msleaks %zu", dump->lane_count);
    struct lane *lane = xcalloc(1, sizeof *lane);
    *lane = (struct lane){intake_feed(dump->intake, text_of(key)),
                          first ? first : lane,
                          .pid = pid,
                          .device = -1,
                          .rank = -1,
                          first ? first->kind : DEVICE_NPU,
                          INT64_MAX};
    free(key);
    feed_process(lane->feed)->id.pid = pid;
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): it holds pointers */
    ARRAY_RESERVE(dump->lanes, dump->lane_capacity, dump->lane_count + 1);
    return dump->lanes[dump->lane_count++] = lane;
}

struct lane *dump_lane(struct dump *dump, const struct row *row, int64_t device)
{
    uint64_t *index = map_at(&dump->first_lanes, (uint64_t)row->pid);
    if (!*index) {
        add_lane(dump, row->pid, NULL);
        *index = dump->lane_count;
    }
    struct lane *lane = dump->lanes[*index - 1];
    lane->begin_ns = MIN(lane->begin_ns, row->time_ns);
    if (device < 0 || !map_find(&dump->working, dump_key(row->pid, device, 0, 0)))
        return lane;
    while (lane->device >= 0 && lane->device != device) {
        if (!lane->next)
            lane->next = add_lane(dump, row->pid, lane->first);
        lane = lane->next;
    }
    lane->device = device;
    return lane;
}

struct device lane_device(const struct lane *lane, int64_t number)
{
    if (number == HOST_DEVICE || lane->kind == DEVICE_CPU)
        return (struct device){DEVICE_CPU};
    return (struct device){lane->kind, (uint32_t)MAX(number < 0 ? lane->device : number, 0)};
}

/* Our own dumps say what stands behind their device numbers. */
static void take_system(struct dump *dump, const struct row *row)
{
    struct lane *lane = dump_lane(dump, row, -1);
    struct text kind = attribute_find(row->attributes, "device");
    if (text_equal(kind, text_of("cpu")))
        lane->kind = DEVICE_CPU;
    else if (text_equal(kind, text_of("cuda")))
        lane->kind = DEVICE_CUDA;
    lane->rank = attribute_integer(row->attributes, "rank", lane->rank);
}

static void take_mark(struct dump *dump, const struct row *row)
{
    struct event mark = {EVENT_MARK, row->thread, .time_ns = row->time_ns,
                         .mark = {row->name.size ? row->name : text_of("mstx mark")}};
    feed_event(dump_lane(dump, row, -1)->feed, &mark);
}

static int check_size(const struct dump *dump, const struct records *records, struct error *err)
{
    return dump->lane_count > MAX_LANES
               ? records_fail(records, err, "there are too many processes for one dump")
               : 0;
}

void dump_scan(struct dump *dump, struct records *records, int64_t *begin_ns, int64_t *end_ns)
{
    struct error ignored;
    for (struct row row;
         records_next(records, &ignored) > 0 && row_read(&row, records, &ignored) == 0;) {
        if (row.kind <= ROW_IGNORED)
            continue;
        *begin_ns = MIN(*begin_ns, row.time_ns);
        *end_ns = MAX(*end_ns, row.time_ns);
        if (row.kind >= ROW_OPERATOR_BEGIN && row.kind <= ROW_LAUNCH &&
            dump->working.count <= MAX_LANES)
            map_at(&dump->working, dump_key(row.pid, row.device, 0, 0));
    }
}

int dump_read(struct dump *dump, struct records *records, struct error *err)
{
    static void (*const takers[])(struct dump *, const struct row *) = {
        [ROW_ALLOCATE] = dump_take_block,       [ROW_FREE] = dump_take_block,
        [ROW_ACCESS] = dump_take_access,        [ROW_OUT_OF_MEMORY] = dump_take_failure,
        [ROW_OPERATOR_BEGIN] = dump_begin_span, [ROW_OPERATOR_END] = dump_end_span,
        [ROW_CALL_BEGIN] = dump_begin_span,     [ROW_CALL_END] = dump_end_span,
        [ROW_LAUNCH] = dump_take_launch,        [ROW_KERNEL_BEGIN] = dump_take_execution,
        [ROW_KERNEL_END] = dump_take_execution, [ROW_MARK] = take_mark,
        [ROW_RANGE_BEGIN] = dump_begin_span,    [ROW_RANGE_END] = dump_end_range,
        [ROW_STEP_END] = dump_end_step,         [ROW_SYSTEM] = take_system,
    };
    struct error first_unknown;
    int64_t unknown = 0;
    int status;
    while ((status = records_next(records, err)) > 0) {
        struct row row;
        if (row_read(&row, records, err) < 0 || check_size(dump, records, err) < 0)
            return -1;
        if (takers[row.kind])
            takers[row.kind](dump, &row);
        else if (row.kind == ROW_UNKNOWN && !unknown++)
            records_fail(records, &first_unknown, "unknown Event or Event Type");
    }
    if (unknown)
        notes_add(intake_notes(dump->intake), "%s row%s left out, from %s.",
                  count_label(unknown).text, unknown == 1 ? " is" : "s are", first_unknown.message);
    return status;
}

int dump_read_python_calls(struct dump *dump, struct records *records, struct error *err)
{
    int status;
    while ((status = records_next(records, err)) > 0) {
        struct row row;
        int64_t end_ns;
        if (row_read_python_call(&row, &end_ns, records, err) < 0 ||
            check_size(dump, records, err) < 0)
            return -1;
        /* A call that began before the trace has no length. */
        if (row.time_ns >= 0)
            feed_span(
                dump_lane(dump, &row, -1)->feed, row.thread,
                &(struct span){.kind = SPAN_FUNCTION, .name = row.name, .begin_ns = row.time_ns},
                end_ns < 0 ? END_UNKNOWN : end_ns);
    }
    return status;
}

static int by_device(const void *left, const void *right)
{
    const struct lane *a = *(struct lane *const *)left, *b = *(struct lane *const *)right;
    if (a->device != b->device)
        return (uint64_t)a->device < (uint64_t)b->device ? -1 : 1;
    return COMPARE(a->pid, b->pid);
}

/* A dump names no ranks. One that stands alone is left to be numbered among other files. */
static void number_ranks(struct dump *dump)
{
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): it holds pointers */
    qsort(dump->lanes, dump->lane_count, sizeof *dump->lanes, by_device);
    int64_t next = 0;
    for (size_t i = 0; i < dump->lane_count; i++) {
        const struct lane *lane = dump->lanes[i];
        struct process *process = feed_process(lane->feed);
        if (lane->device >= 0)
            STRING_COPY(process->device, device_label(lane_device(lane, lane->device)).text);
        if (lane->rank >= 0 && lane->rank <= INT32_MAX)
            process->facts.rank = lane->rank;
        else if (dump->lane_count > 1 && (lane->device >= 0 || lane->has_blocks))
            process->facts.rank = next++;
    }
}

void dump_finish(struct dump *dump)
{
    dump_finish_launches(dump);
    for (size_t i = 0; i < dump->lane_count; i++) {
        dump_finish_spans(dump, dump->lanes[i]);
        dump_finish_blocks(dump->lanes[i]);
    }
    if (dump->lane_count)
        number_ranks(dump);
    for (size_t i = 0; i < dump->lane_count; i++)
        free(dump->lanes[i]);
    free(dump->lanes);
    map_free(&dump->first_lanes);
    map_free(&dump->working);
    table_free(&dump->names);
    map_free(&dump->blocks);
    map_free(&dump->block_addresses);
}
