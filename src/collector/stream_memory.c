#include "collector/stream_memory.h"

#include <stddef.h>

#include "collector/stream_devices.h"
#include "ring/device_record.h"

#define HOST_TENSORS ((struct pool_id){{DEVICE_CPU}, POOL_TENSOR})

static void write_now(void *context, const struct event *figures)
{
    struct stream_memory *memory = context;
    watched_write(memory->watched, figures);
}

static void write_totals(struct stream_memory *memory, enum fold_span span)
{
    struct fold_output output = {write_now, memory,
                                 trace_writer_generation(memory->watched->writer),
                                 trace_writer_lost_generation(memory->watched->writer)};
    memory_fold_write(&memory->fold, span, &output);
}

void stream_memory_end_step(struct stream_memory *memory, enum fold_span span)
{
    write_totals(memory, span);
    memory_fold_start_step(&memory->fold);
}

void stream_memory_sample(struct stream_memory *memory, int64_t now_ns, enum urgency urgency)
{
    int64_t tensor_bytes = memory_fold_live_bytes(&memory->fold, HOST_TENSORS);
    unsigned changed = memory_sampler_update(&memory->sampler, &memory->watched->process,
                                             tensor_bytes, now_ns, urgency);
    for (int i = 0; i < MEMORY_COUNTER_COUNT; i++) {
        struct counter counter = {text_of(memory_counter_name(i)), text_of("bytes"),
                                  memory->sampler.values[i]};
        if (changed & 1U << i)
            write_now(memory, &(struct event){EVENT_COUNTER, .counter = counter});
    }
}

static void take_device_block(struct stream_memory *memory, struct allocation *block,
                              enum phase phase)
{
    /* The runtime may touch another device first, so tensors have the last word. */
    bool is_tensor = block->pool.kind == POOL_TENSOR;
    stream_devices_notice(memory->watched, block->pool.device,
                          is_tensor && !memory->has_device_tensors);
    memory->has_device_tensors |= is_tensor;
    /* Autograd runs a device's backward pass on a thread that has no Python frames. */
    if (is_tensor && phase == PHASE_BACKWARD && block->stack == NO_STACK)
        block->stack = memory->backward_stack;
    struct allocation *denied = &memory->denied;
    if (pool_id_equal(denied->pool, block->pool) && block->bytes >= denied->bytes) {
        denied->address = block->address;
        write_now(memory, &(struct event){EVENT_OUT_OF_MEMORY, .allocation = *denied});
        *denied = (struct allocation){0};
    }
}

bool stream_memory_take(struct stream_memory *memory, const struct drained *record,
                        enum phase phase, bool in_detail)
{
    struct record_block stored = {0};
    uint32_t stack = record->head.value % (1U << BLOCK_STACK_BITS);
    struct device device = device_unpack(record->head.value >> BLOCK_STACK_BITS);
    if (record->head.small >= POOL_COUNT || stack >= RING_STACKS ||
        device.kind >= DEVICE_KIND_COUNT ||
        record->head.size < offsetof(struct record_block, bytes))
        return false;
    memcpy(&stored, record->data, MIN(record->head.size, sizeof stored));
    /* Most are only folded, and clearing a whole event takes as long as that. */
    struct allocation block = {{device, record->head.small},
                               watched_job_stack(memory->watched, stack),
                               stored.address,
                               (int64_t)MIN(stored.bytes, INT64_MAX - 1)};
    enum event_kind kind = EVENT_FREE;
    if (pool_id_equal(block.pool, HOST_TENSORS))
        fold_permit_take_block(&memory->permit, record->thread, block.bytes);
    switch (record->head.type) {
    case RECORD_ALLOCATE:
        kind = EVENT_ALLOCATE;
        if (device.kind != DEVICE_CPU)
            take_device_block(memory, &block, phase);
        memory_fold_allocate(&memory->fold, &block, phase);
        break;
    case RECORD_FREE:
        in_detail &= memory_fold_free(&memory->fold, &block);
        break;
    case RECORD_SMALL_FREE:
        memory_fold_free_small(&memory->fold, &block);
        break;
    case RECORD_OUT_OF_MEMORY:
        kind = EVENT_OUT_OF_MEMORY;
        block.address = 0;
        memory->denied = block;
        stream_memory_sample(memory, memory->watched->now.time_ns + NS_PER_MS, SAMPLE_EVERYTHING);
        write_totals(memory, FOLD_THIS_STEP);
        in_detail = true;
        break;
    case RECORD_RESERVE:
        memory_fold_reserve(&memory->fold, &block);
        in_detail = false;
        break;
    default:
        memory_fold_mark_weights(&memory->fold, &block);
        in_detail = false;
    }
    if (in_detail)
        write_now(memory, &(struct event){kind, .allocation = block});
    return true;
}

bool stream_memory_take_small(struct stream_memory *memory, const struct drained *record)
{
    struct record_small_blocks small;
    if (record->head.size < sizeof small || record->head.value >= RING_STACKS)
        return false;
    memcpy(&small, record->data, sizeof small);
    struct site_id id = {HOST_TENSORS, watched_job_stack(memory->watched, record->head.value)};
    fold_permit_take_block(&memory->permit, record->thread, 0);
    memory_fold_take_small(&memory->fold, id, &small.totals);
    return true;
}

void stream_memory_review_folding(struct stream_memory *memory)
{
    struct watched *watched = memory->watched;
    fold_permit_end_step(&memory->permit, &watched->ring->control, watched->now.thread,
                         memory_fold_live_bytes(&memory->fold, HOST_TENSORS), watched->now.time_ns);
}

void stream_memory_take_accesses(struct stream_memory *memory, const struct drained *record)
{
    struct event event = {EVENT_ACCESS};
    size_t size = sizeof event.access.address;
    for (size_t at = sizeof record->head; at + size <= record->head.size; at += size) {
        memcpy(&event.access.address, (const char *)record->data + at, size);
        write_now(memory, &event);
    }
}

void stream_memory_free(struct stream_memory *memory)
{
    memory_fold_free_all(&memory->fold);
}
