#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/compat/systrace/converter.h"
#include "export/call_slices.h"
#include "import/systrace/matching.h"
#include "model/tasks.h"

/* Where one member's slice of a call begins. */
struct arrival {
    uint64_t call;
    int64_t time_ns;
    int32_t rank;
    bool on_device;
    uint8_t lane;
};

struct calls {
    struct chart *chart;
    struct buffer *arrivals;
    struct matching matching;
    uint32_t file;
    int64_t rank;
};

static const char *const tracks[] = {"Host", "Device"};

static void set_track(struct chart *chart, const struct arrival *at)
{
    char process[32];
    snprintf(process, sizeof process, "rank_%" PRId32, at->rank);
    json_string(&chart->json, "pid", process);
    chart_set_lane(chart, tracks[at->on_device], at->lane);
}

/* The colours are those of Chrome's own viewer. */
static const char *colour_of(struct text operation)
{
    static const char *const colours[][2] = {
        {"HcclAllreduce", "good"},   {"HcclAllReduce", "good"},
        {"HcclSend", "good"},        {"HcclReceive", "good"},
        {"HcclAllGather", "bad"},    {"HcclReduceScatter", "olive"},
        {"HcclBroadcast", "yellow"}, {"HcclBatchSendRecv", "thread_state_runnable"}};
    for (size_t i = 0; i < COUNT_OF(colours); i++)
        if (text_equal(operation, text_of(colours[i][0])))
            return colours[i][1];
    return NULL;
}

/* `whole` is NULL for a call that was matched with no other. */
static void write_call(struct calls *calls, const struct systrace_call *call,
                       const struct collective *whole)
{
    for (int on_device = 0; on_device < 2; on_device++) {
        const struct call_side *side = on_device ? &call->device : &call->host;
        int64_t begin_ns = side->begin_ns >= 0 ? side->begin_ns : side->end_ns;
        if (begin_ns < 0)
            continue;
        int64_t end_ns = MAX(side->end_ns, begin_ns);
        struct arrival arrival = {
            whole ? collective_key(whole, calls->rank) : 0, begin_ns, (int32_t)calls->rank,
            on_device,
            chart_take_lane(calls->chart, calls->rank, tracks[on_device], begin_ns, end_ns)};
        struct json *json = chart_begin(
            calls->chart, "X", call->operation.size ? call->operation : call->name, "hccl");
        set_track(calls->chart, &arrival);
        if (colour_of(call->operation))
            json_string(json, "cname", colour_of(call->operation));
        chart_set_times(calls->chart, begin_ns, end_ns);
        char count[24] = "";
        if (call->count >= 0)
            snprintf(count, sizeof count, "%" PRId64, call->count);
        json_integer(json, "id", call->id);
        json_text(json, "comm_group", call->group);
        json_string(json, "count", count);
        json_text(json, "comm_name", call->name);
        json_optional(json, "bytes", whole ? whole->bytes : -1);
        chart_end(calls->chart);
        if (whole && whole->sequence >= 0)
            buffer_add(calls->arrivals, &arrival, sizeof arrival);
    }
}

static int by_call(const void *left, const void *right)
{
    const struct arrival *a = left, *b = right;
    return COMPARE(a->call, b->call) ?: COMPARE(a->on_device, b->on_device) ?: COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->rank, b->rank);
}

static void write_arrow_end(struct chart *chart, const char *type, size_t id,
                            const struct arrival *at)
{
    struct json *json = chart_begin(chart, type, text_of("flow"), "flow");
    json_integer(json, "id", (int64_t)id);
    json_string(json, "bp", "e");
    set_track(chart, at);
    chart_set_times(chart, at->time_ns, -1);
    chart_end(chart);
}

/* From each member to the next to arrive: along the hosts, and on along the devices. */
static void write_arrows(struct conversion *conversion)
{
    struct arrival *arrivals = (struct arrival *)conversion->kept.data;
    size_t count = conversion->kept.size / sizeof *arrivals;
    if (count)
        qsort(arrivals, count, sizeof *arrivals, by_call);
    for (size_t i = 1; i < count; i++) {
        const struct arrival *from = &arrivals[i - 1], *to = from + 1;
        if (from->call != to->call ||
            (from->on_device != to->on_device && from->time_ns >= to->time_ns))
            continue;
        write_arrow_end(&conversion->chart, "s", i, from);
        write_arrow_end(&conversion->chart, "f", i, to);
    }
}

static void match_marker(void *context, const struct systrace_call *call)
{
    struct calls *calls = context;
    if (systrace_call_is_timed_collective(call))
        matching_add(&calls->matching, calls->file, calls->rank, call);
}

static void write_marker(void *context, const struct systrace_call *call)
{
    struct calls *calls = context;
    if (!systrace_call_is_timed_collective(call))
        return write_call(calls, call, NULL);
    struct collective whole = matching_describe(&calls->matching, calls->file, call);
    write_call(calls, call, &whole);
}

static int read_files(struct conversion *conversion, struct calls *calls, systrace_call_taker *take,
                      struct error *err)
{
    for (calls->file = 0; calls->file < conversion->files.count; calls->file++) {
        const struct systrace_file *file = &conversion->files.items[calls->file];
        calls->rank = file->rank;
        if (systrace_calls_read(file->path, file->kind, take, calls, conversion->notes, err) < 0)
            return -1;
    }
    return 0;
}

static int from_files(struct conversion *conversion, struct error *err)
{
    struct calls calls = {&conversion->chart, &conversion->kept};
    int result = read_files(conversion, &calls, match_marker, err);
    matching_solve(&calls.matching);
    if (result == 0)
        result = read_files(conversion, &calls, write_marker, err);
    matching_free(&calls.matching);
    return result;
}

/* A call on a CPU has only a host's side. On a device, the host's is the moment of its issue. */
static void write_whole_call(struct calls *calls, const struct whole_call *whole, int64_t end_ns)
{
    const struct collective *call = &whole->call;
    bool on_device = collective_is_on_device(call), is_timed = on_device && whole->started_ns >= 0;
    write_call(calls,
               &(struct systrace_call){call->sequence,
                                       call->operation,
                                       {whole->issued_ns, on_device ? whole->issued_ns : end_ns},
                                       {is_timed ? whole->started_ns : -1, is_timed ? end_ns : -1},
                                       call->operation,
                                       call->group,
                                       .count = -1},
               call);
}

static void write_rank(struct conversion *conversion, const struct process *process,
                       struct cursor *cursor)
{
    struct calls calls = {&conversion->chart, &conversion->kept, .rank = process->rank};
    struct call_slices slices = {0};
    struct whole_call whole;
    for (struct event event; cursor->next(cursor, &event);)
        if (event.kind == EVENT_COLLECTIVE && call_slices_take(&slices, &event, &whole) &&
            selection_has_step(conversion->selection, whole.step))
            write_whole_call(&calls, &whole, event.time_ns);
    while (call_slices_take_open(&slices, &whole))
        if (selection_has_step(conversion->selection, whole.step))
            write_whole_call(&calls, &whole, process->end_ns);
}

const struct converter mspti_converter = {
    "convert_mspti_timeline",
    "Write every rank's collectives as a timeline, by default to IN/mspti_comm_ops_timeline.json",
    "\"stackFrames\":{}",
    "The run has no collectives.",
    SYSTRACE_MARKERS,
    .from_files = from_files,
    .from_rank = write_rank,
    .finish = write_arrows,
};
