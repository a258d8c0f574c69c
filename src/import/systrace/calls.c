#include "import/systrace/calls.h"

#include <stdlib.h>

#include "base/map.h"
#include "base/number_list.h"
#include "import/csv.h"

/* A device's rows may come this many calls after the host's. */
#define MAX_OPEN_CALLS 65536

enum { FLAG, ID, NAME, SOURCE_KIND, TIMESTAMP, OWNER, LANE };
static const struct csv_column marker_columns[] = {
    {"Flag"},
    {"Id"},
    {"Name", CSV_HOLDS_COMMAS},
    {"SourceKind"},
    {"Timestamp"},
    /* The pair for processes and threads has the same values. */
    {"msptiObjectId_Ds_DeviceId|msptiObjecId_Ds_DeviceId", CSV_OPTIONAL},
    {"msptiObjectId_Ds_StreamId|msptiObjecId_Ds_StreamId", CSV_OPTIONAL},
    {0},
};

enum { START, END, WORK_OWNER, WORK_LANE, CORRELATION, WORK_NAME, WORK_TYPE };
static const struct csv_column kernel_columns[] = {
    {"Start"}, {"End"}, {"DevId"}, {"StrmId"}, {"CorrId"}, {"Name", CSV_HOLDS_COMMAS},
    {"Type"},  {0},
};
static const struct csv_column api_columns[] = {
    {"Start"}, {"End"}, {"Pid"}, {"Tid"}, {"CorrId"}, {"Name", CSV_HOLDS_COMMAS}, {0},
};

/* mspti's flags. Each has a twin, three bits up, for a marker with a device's side. */
enum { IS_INSTANT = 1 | 8, IS_START = 2 | 16, IS_END = 4 | 32 };

static const struct systrace_call no_call = {.host = {-1, -1}, .device = {-1, -1}, .count = -1};

/* Calls wait in a ring, and leave in the order of their first rows. */
struct joiner {
    systrace_call_taker *take;
    void *context;
    struct open_call {
        struct systrace_call call;
        char *name;
        bool is_closed;
    } * ring;
    size_t capacity;
    uint64_t first, next;
    struct map places; /* by id */
};

enum systrace_kind systrace_calls_kind(struct text head)
{
    return csv_head_has(head, marker_columns)   ? SYSTRACE_MARKERS
           : csv_head_has(head, kernel_columns) ? SYSTRACE_KERNELS
           : csv_head_has(head, api_columns)    ? SYSTRACE_APIS
                                                : SYSTRACE_NONE;
}

const char *systrace_calls_lack_column(struct text head)
{
    return csv_head_lacks(head, marker_columns) ?: csv_head_lacks(head, kernel_columns) ?: csv_head_lacks(head, api_columns);
}

static struct text take_part(const char **at)
{
    struct text part = {*at, strcspn(*at, "!,")};
    *at += part.size + ((*at)[part.size] != '\0');
    return part;
}

/* Newer torch_npu names a call by a JSON object, whose quotes may have backslashes. */
static struct text value_in(const char *name, const char *key)
{
    const char *at = strstr(name, key);
    if (!at)
        return text_of("");
    at += strlen(key);
    at += strspn(at, "\\\": ");
    return (struct text){at, strcspn(at, "\\\"!,}")};
}

static void take_name_apart(struct systrace_call *call, const char *name)
{
    struct text count = {0};
    call->name = text_of(name);
    if (text_starts_with(call->name, "comm:")) {
        name += strlen("comm:");
        call->operation = take_part(&name);
        call->group = take_part(&name);
        call->data_type = take_part(&name);
        count = take_part(&name);
    } else if (*name == '{' && strstr(name, "groupName")) {
        call->operation = value_in(name, "opName");
        call->group = value_in(name, "groupName");
        call->data_type = value_in(name, "dataType");
        count = value_in(name, "count");
    }
    char digits[24] = "";
    if (count.size)
        text_copy(digits, sizeof digits, count);
    call->count = number_parse(digits);
}

static void close_call(struct joiner *joiner, struct open_call *open)
{
    if (!open->is_closed)
        map_remove(&joiner->places, (uint64_t)open->call.id);
    open->is_closed = true;
}

static void pass_on(struct joiner *joiner, uint64_t most_left)
{
    for (; joiner->first < joiner->next; joiner->first++) {
        struct open_call *open = &joiner->ring[joiner->first % MAX_OPEN_CALLS];
        if (!open->is_closed && joiner->next - joiner->first <= most_left)
            return;
        close_call(joiner, open);
        take_name_apart(&open->call, open->name ?: "");
        joiner->take(joiner->context, &open->call);
        free(open->name);
    }
    /* The ring then stays as small as the file allows. */
    joiner->first = joiner->next = 0;
}

/* A job that starts again appends to the same file, and counts its ids from the start. */
static struct open_call *find_call(struct joiner *joiner, int64_t id, bool on_device, bool ends)
{
    const uint64_t *place = map_find(&joiner->places, (uint64_t)id);
    if (place && joiner->ring) {
        struct open_call *open = &joiner->ring[*place];
        const struct call_side *side = on_device ? &open->call.device : &open->call.host;
        if ((ends ? side->end_ns : side->begin_ns) < 0)
            return open;
        close_call(joiner, open);
    }
    size_t index = joiner->next++ % MAX_OPEN_CALLS;
    ARRAY_RESERVE(joiner->ring, joiner->capacity, index + 1);
    joiner->ring[index] = (struct open_call){no_call};
    joiner->ring[index].call.id = id;
    *map_at(&joiner->places, (uint64_t)id) = index;
    return &joiner->ring[index];
}

static int take_marker(struct joiner *joiner, struct csv *csv, struct error *err)
{
    int64_t flag, id, on_device, time_ns, owner = 0, lane = 0;
    if (csv_integer(csv, FLAG, &flag, err) < 0 || csv_integer(csv, ID, &id, err) < 0 ||
        csv_integer(csv, SOURCE_KIND, &on_device, err) < 0 ||
        csv_time(csv, TIMESTAMP, 1, &time_ns, err) < 0 ||
        csv_integer(csv, OWNER, &owner, err) < 0 || csv_integer(csv, LANE, &lane, err) < 0)
        return -1;
    if (on_device != 0 && on_device != 1)
        return csv_fail(csv, err, "SourceKind is neither 0, for the host, nor 1, for a device");
    if (!(flag & (IS_INSTANT | IS_START | IS_END)))
        return csv_fail(csv, err, "Flag marks neither a start, an end nor an instant");
    struct open_call *open = find_call(joiner, id, on_device, flag & IS_END);
    struct call_side *side = on_device ? &open->call.device : &open->call.host;
    if (!(flag & IS_END) || side->begin_ns < 0)
        *side = (struct call_side){side->begin_ns, side->end_ns, (uint32_t)owner, (uint32_t)lane};
    if (!(flag & IS_END))
        side->begin_ns = time_ns;
    if (!(flag & IS_START))
        side->end_ns = time_ns;
    if (!open->name && csv_text(csv, NAME).size)
        open->name = xstrdup(csv_text(csv, NAME).data);
    if (call_side_is_whole(&open->call.host) && call_side_is_whole(&open->call.device))
        close_call(joiner, open);
    pass_on(joiner, MAX_OPEN_CALLS - 1);
    return 0;
}

static int take_work(struct joiner *joiner, struct csv *csv, bool on_device, struct error *err)
{
    struct systrace_call call = no_call;
    struct call_side *side = on_device ? &call.device : &call.host;
    int64_t owner, lane;
    /* mspti's way to say that it has no times. */
    if (text_equal(csv_text(csv, START), text_of("0")))
        return 0;
    if (csv_time(csv, START, 1, &side->begin_ns, err) < 0 ||
        csv_time(csv, END, 1, &side->end_ns, err) < 0 ||
        csv_integer(csv, WORK_OWNER, &owner, err) < 0 ||
        csv_integer(csv, WORK_LANE, &lane, err) < 0 ||
        csv_integer(csv, CORRELATION, &call.id, err) < 0)
        return -1;
    side->owner = (uint32_t)owner;
    side->lane = (uint32_t)lane;
    call.name = csv_text(csv, WORK_NAME);
    if (on_device && !text_equal(csv_text(csv, WORK_TYPE), text_of("NULL")))
        call.kernel_type = csv_text(csv, WORK_TYPE);
    joiner->take(joiner->context, &call);
    return 0;
}

int systrace_calls_read(const char *path, enum systrace_kind kind, systrace_call_taker *take,
                        void *context, struct notes *notes, struct error *err)
{
    const struct csv_column *columns = kind == SYSTRACE_MARKERS   ? marker_columns
                                       : kind == SYSTRACE_KERNELS ? kernel_columns
                                                                  : api_columns;
    struct csv *csv = csv_open(path, columns, notes, err);
    if (!csv)
        return -1;
    struct joiner joiner = {take, context};
    int result = 0;
    while (result == 0 && (result = csv_next(csv, err)) > 0)
        result = kind == SYSTRACE_MARKERS ? take_marker(&joiner, csv, err)
                                          : take_work(&joiner, csv, kind == SYSTRACE_KERNELS, err);
    pass_on(&joiner, 0);
    free(joiner.ring);
    map_free(&joiner.places);
    csv_close(csv);
    return result;
}
