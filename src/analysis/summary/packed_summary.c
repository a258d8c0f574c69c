#include "analysis/summary/packed_summary.h"

#include <stddef.h>

/* Plain numbers go as they lie in memory. */
#define RANK_NUMBERS(rank) \
    &(rank)->steps,        \
        offsetof(struct rank_overview, forward_inferred) - offsetof(struct rank_overview, steps)
#define DEVICE_NUMBERS(time) \
    &(time)->tasks, sizeof(struct device_time) - offsetof(struct device_time, tasks)

static void put_table(struct buffer *out, const struct table *table)
{
    buffer_add_text(out, buffer_text(&table->bytes));
}

static void scan_table(struct scanner *in, struct table *table)
{
    for (struct scanner texts = scanner_over(scan_text(in)); !scanner_done(&texts) && !in->failed;
         in->failed |= texts.failed)
        table_add(table, scan_text(&texts));
}

static void scan_bytes(struct scanner *in, void *to, size_t size)
{
    in->failed |= size > (size_t)(in->end - in->at);
    if (in->failed || !size)
        return;
    memcpy(to, in->at, size);
    in->at += size;
}

/* Of items that take at least `size` bytes each. */
static size_t scan_count(struct scanner *in, size_t size)
{
    return scan_below(in, (size_t)(in->end - in->at) / size + 1);
}

void summary_pack(const struct summary *summary, struct buffer *out)
{
    const struct rank_overview *rank = &summary->rank;
    buffer_add(out, RANK_NUMBERS(rank));
    buffer_add_varint(out, rank->forward_inferred);
    for (size_t i = 0; i < STEP_SOURCE_COUNT; i++)
        buffer_add_varint(out, rank->sources[i]);
    for (const struct number_set *list = summary->lists; list < summary->lists + STEP_LIST_COUNT;
         list++) {
        buffer_add_varint(out, list->count);
        buffer_add(out, list->ranges, list->count * sizeof *list->ranges);
    }
    buffer_add_varint(out, summary->devices.count);
    for (size_t i = 0; i < summary->devices.count; i++) {
        const struct device_time *time = &summary->devices.items[i];
        buffer_add_varint(out, time->device.kind);
        buffer_add_varint(out, time->device.index);
        buffer_add(out, DEVICE_NUMBERS(time));
    }
    buffer_add_varint(out, summary->claim_count);
    for (size_t i = 0; i < summary->claim_count; i++) {
        buffer_add_varint(out, summary->claims[i].kind);
        buffer_add_text(out, text_of(summary->claims[i].id));
        buffer_add(out, &summary->claims[i].weight, sizeof(double));
    }
    put_table(out, &summary->open.names);
    put_table(out, &summary->reading_notes.lines);
    put_table(out, &summary->memory_notes.lines);
    buffer_add_varint(out, summary->depends_on_ending);
}

bool summary_unpack(struct summary *summary, const struct process *head, struct text bytes)
{
    struct scanner in = scanner_over(bytes);
    *summary = (struct summary){{head}};
    struct rank_overview *rank = &summary->rank;
    scan_bytes(&in, RANK_NUMBERS(rank));
    rank->forward_inferred = scan_varint(&in);
    for (size_t i = 0; i < STEP_SOURCE_COUNT; i++)
        rank->sources[i] = scan_varint(&in);
    for (struct number_set *list = summary->lists; list < summary->lists + STEP_LIST_COUNT;
         list++) {
        list->count = scan_count(&in, sizeof *list->ranges);
        ARRAY_RESERVE(list->ranges, list->capacity, list->count);
        scan_bytes(&in, list->ranges, list->count * sizeof *list->ranges);
    }
    struct device_times *devices = &summary->devices;
    devices->count = scan_count(&in, sizeof(int64_t));
    ARRAY_RESERVE(devices->items, devices->capacity, devices->count);
    for (struct device_time *time = devices->items; time < devices->items + devices->count;
         time++) {
        time->rank = head;
        time->device.kind = (uint32_t)scan_below(&in, DEVICE_KIND_COUNT);
        time->device.index = (uint32_t)scan_varint(&in);
        scan_bytes(&in, DEVICE_NUMBERS(time));
    }
    summary->claim_count = scan_count(&in, sizeof(double));
    summary->claims = xcalloc(summary->claim_count, sizeof *summary->claims);
    for (struct claim *claim = summary->claims; claim < summary->claims + summary->claim_count;
         claim++) {
        claim->kind = scan_below(&in, FINDING_KIND_COUNT);
        text_copy(claim->id, sizeof claim->id, scan_text(&in));
        scan_bytes(&in, &claim->weight, sizeof claim->weight);
    }
    scan_table(&in, &summary->open.names);
    scan_table(&in, &summary->reading_notes.lines);
    scan_table(&in, &summary->memory_notes.lines);
    summary->depends_on_ending = scan_varint(&in);
    return !in.failed && scanner_done(&in);
}
