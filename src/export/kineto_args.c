#include "export/kineto_args.h"

#include "model/members.h"
#include "model/shapes.h"
#include "model/torch_types.h"

/* As PyTorch does, so that a large job's files do not grow with its square. */
#define RANKS_LISTED 30

static void skip_sizes(struct scanner *in)
{
    for (uint64_t rank = scan_varint(in); rank && !in->failed; rank--)
        scan_varint(in);
}

static void put_dims(struct json *json, struct text shapes)
{
    int depth = 0;
    json_begin_array(json, "Input Dims");
    for (struct scanner in = scanner_over(shapes); !scanner_done(&in) && !in.failed;) {
        uint64_t tag = scan_varint(&in);
        if (tag == SHAPE_LEFT_OUT || (tag == SHAPE_LIST_END && !depth))
            continue;
        if (tag != SHAPE_LIST_END)
            json_begin_array(json, NULL);
        for (uint64_t rank = tag >= SHAPE_TENSOR ? scan_varint(&in) : 0; rank && !in.failed; rank--)
            json_integer(json, NULL, (int64_t)scan_varint(&in));
        if (tag != SHAPE_LIST_BEGIN)
            json_end_array(json);
        depth += (tag == SHAPE_LIST_BEGIN) - (tag == SHAPE_LIST_END);
    }
    for (; depth >= 0; depth--)
        json_end_array(json);
}

static void put_types(struct json *json, struct text shapes)
{
    int depth = 0;
    json_begin_array(json, "Input type");
    for (struct scanner in = scanner_over(shapes); !scanner_done(&in) && !in.failed;) {
        uint64_t tag = scan_varint(&in);
        const struct torch_type *type = NULL;
        if (tag >= SHAPE_TENSOR) {
            type = torch_type_numbered(tag - SHAPE_TENSOR);
            skip_sizes(&in);
        }
        if (!depth && tag != SHAPE_LEFT_OUT && tag != SHAPE_LIST_END)
            json_text(json, NULL,
                      text_of(type                      ? type->in_cpp
                              : tag == SHAPE_LIST_BEGIN ? "TensorList"
                                                        : ""));
        depth += (tag == SHAPE_LIST_BEGIN) - (tag == SHAPE_LIST_END && depth);
    }
    json_end_array(json);
}

void kineto_put_inputs(struct json *json, struct text shapes)
{
    if (!shapes.size)
        return;
    put_dims(json, shapes);
    put_types(json, shapes);
}

void kineto_put_task(struct json *json, const struct device_task *task, int64_t end_ns)
{
    json_integer(json, "device", task->device.index);
    json_integer(json, "stream", task->stream);
    if (task->link)
        json_integer(json, "correlation", (int64_t)(task->link & INT64_MAX));
    if (task->bytes < 0 || (task->kind != TASK_COPY && task->kind != TASK_SET))
        return;
    json_integer(json, "bytes", task->bytes);
    if (end_ns > task->begin_ns)
        json_thousandths(json, "memory bandwidth (GB/s)",
                         saturating_multiply(task->bytes, 1000) / (end_ns - task->begin_ns));
}

static void put_group(struct json *json, const struct collective *call)
{
    struct buffer ranks = {0};
    struct members_walk walk = members_walk(call->members);
    /* Ranks at uneven distances cannot be continued by a reader, so all of them are listed. */
    bool is_even = !memchr(call->members.data, ',', call->members.size);
    int64_t size = 0;
    buffer_add_string(&ranks, "[");
    for (int64_t rank; members_next(&walk, &rank); size++) {
        if (!is_even || size <= RANKS_LISTED)
            buffer_add_string(&ranks, size ? ", " : "");
        if (!is_even || size < RANKS_LISTED)
            buffer_add_decimal(&ranks, rank);
        else if (size == RANKS_LISTED)
            buffer_add_string(&ranks, "...");
    }
    buffer_add_string(&ranks, "]");
    json_text(json, "Process Group Name", call->group);
    json_text(json, "Process Group Ranks", buffer_text(&ranks));
    json_integer(json, "Group size", size);
    buffer_free(&ranks);
}

void kineto_put_collective(struct json *json, const struct collective *call)
{
    json_text(json, "Collective name", call->operation);
    if (call->bytes >= 0) {
        bool is_output =
            call->pattern == PATTERN_RECEIVE || text_equal(call->operation, text_of("scatter"));
        json_integer(json, is_output ? "Out msg nelems" : "In msg nelems", call->bytes);
        json_string(json, "dtype", "Byte");
    }
    if (collective_is_message(call) && call->peer >= 0)
        json_integer(json, call->pattern == PATTERN_SEND ? "Dst Rank" : "Src Rank", call->peer);
    if (!call->members.size)
        return;
    put_group(json, call);
    if (!collective_is_message(call) && call->sequence >= 0)
        json_integer(json, "Seq", call->sequence);
}

void kineto_put_memory(struct json *json, const struct event *event,
                       const struct pool_totals *totals)
{
    /* c10::DeviceType */
    static const int types[DEVICE_KIND_COUNT] = {[DEVICE_CUDA] = 1, [DEVICE_NPU] = 20};
    const struct allocation *block = &event->allocation;
    struct device device = block->pool.device;
    json_integer(json, "Total Reserved", MAX(totals->reserved_bytes, 0));
    json_integer(json, "Total Allocated", totals->live_bytes);
    json_integer(json, "Bytes", event->kind == EVENT_FREE ? -block->bytes : block->bytes);
    json_integer(json, "Addr", (int64_t)block->address);
    json_integer(json, "Device Id", device.kind == DEVICE_CPU ? -1 : (int64_t)device.index);
    json_integer(json, "Device Type", types[device.kind]);
}
