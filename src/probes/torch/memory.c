#include "probes/torch/memory.h"

#include "probes/python/frames.h"
#include "probes/torch/phases.h"
#include "recorder/blocks.h"
#include "recorder/cost.h"
#include "recorder/detail.h"
#include "recorder/recorder.h"
#include "recorder/small_blocks.h"
#include "recorder/stacks.h"
#include "recorder/symbols.h"

#define ALLOCATE "_ZN3c109alloc_cpuEm"
#define FREE "_ZN3c108free_cpuEPv"
#define OUT_OF_MEMORY "_ZN3c1025ProfiledCPUMemoryReporter11OutOfMemoryEm"

#define TENSORS HOST_POOL(POOL_TENSOR)

__thread bool torch_is_allocating;
static HOT_DATA void *_Atomic real_allocate, *_Atomic real_free, *_Atomic real_out_of_memory;
static HOT_DATA _Atomic bool started, is_quick;

static bool is_recording(void)
{
    if (!atomic_load_explicit(&started, memory_order_relaxed) || recorder_is_paused())
        return false;
    return LIKELY(recorder_attachment->ring) || (!torch_is_loading() && recorder_attach());
}

static inline bool may_fold(void)
{
    const struct ring *ring = recorder_attachment->ring;
    return ring && atomic_load_explicit(&ring->control.may_fold, memory_order_relaxed);
}

static inline __attribute__((always_inline)) bool record_if_solo(void *block, size_t bytes)
{
    if (UNLIKELY(!pen_is_solo() || !atomic_load_explicit(&is_quick, memory_order_relaxed)))
        return false;
    record_solo_block(RECORD_ALLOCATE, TENSORS, (uintptr_t)block, bytes, python_stack_quickly());
    return true;
}

static __attribute__((noinline)) void take_allocation(void *block, size_t bytes)
{
    if (!is_recording())
        return;
    detail_poll();
    if ((is_quick && small_blocks_take(block, bytes)) || source_is_off(SOURCE_MEMORY))
        return;
    int64_t began_ns = cost_begin(COST_ALWAYS);
    if (!record_if_solo(block, bytes))
        record_allocation(TENSORS, (uintptr_t)block, bytes, stack_current());
    cost_end(COST_ALWAYS, began_ns);
}

/* It throws on failure, and its caller then reports that. */
static inline void *allocate(size_t bytes)
{
    void *(*real)(size_t) = symbol_cached(&real_allocate, ALLOCATE);
    return LIKELY(real) ? real(bytes) : NULL;
}

static __attribute__((noinline, hot)) void *allocate_unfolded(size_t bytes)
{
    torch_is_allocating = true;
    void *block = allocate(bytes);
    torch_is_allocating = false;
    if (UNLIKELY(!block))
        return NULL;
    if (LIKELY(!cost_is_due(COST_ALWAYS) && !may_fold() && record_if_solo(block, bytes)))
        cost_pass(COST_ALWAYS);
    else
        take_allocation(block, bytes);
    return block;
}

EXPORTED __attribute__((hot)) void *on_allocate(size_t bytes) __asm__(ALLOCATE);
void *on_allocate(size_t bytes)
{
    if (UNLIKELY(!small_blocks_are_folded_here()))
        return allocate_unfolded(bytes);
    void *block = allocate(bytes);
    if (LIKELY(block) && UNLIKELY(!small_blocks_take_quickly(block, bytes)))
        take_allocation(block, bytes);
    return block;
}

static inline void release(void *block)
{
    void (*real)(void *) = symbol_cached(&real_free, FREE);
    if (LIKELY(real))
        real(block);
}

static __attribute__((noinline)) void take_free(void *block)
{
    if (!block || recorder_is_paused())
        return;
    /* What the job still held at its end is the answer, and shutdown would wipe it. */
    if (python_is_shutting_down())
        small_blocks_settle();
    else if (!small_blocks_release(block))
        record_free(TENSORS, (uintptr_t)block);
}

static __attribute__((noinline, hot)) void free_unfolded(void *block)
{
    if (LIKELY(block && !cost_is_due(COST_ALWAYS) && !small_blocks_were_folded() && pen_is_solo() &&
               atomic_load_explicit(&python_lasts, memory_order_relaxed))) {
        cost_pass(COST_ALWAYS);
        record_solo_block(RECORD_FREE, TENSORS, (uintptr_t)block, 0, NO_STACK);
    } else {
        take_free(block);
    }
    release(block);
}

EXPORTED __attribute__((hot)) void on_free(void *block) __asm__(FREE);
void on_free(void *block)
{
    if (LIKELY(small_blocks_are_folded_here() &&
               atomic_load_explicit(&python_lasts, memory_order_relaxed) &&
               small_blocks_release_quickly(block)))
        release(block);
    else
        free_unfolded(block);
}

EXPORTED void on_out_of_memory(void *reporter, size_t bytes) __asm__(OUT_OF_MEMORY);
void on_out_of_memory(void *reporter, size_t bytes)
{
    void (*report)(void *, size_t) = symbol_cached(&real_out_of_memory, OUT_OF_MEMORY);
    torch_is_allocating = false;
    small_blocks_settle();
    if (is_recording())
        record_out_of_memory(TENSORS, bytes, stack_current());
    if (report)
        report(reporter, bytes);
}

void torch_memory_start(void)
{
    started = symbol_cached(&real_allocate, ALLOCATE) && symbol_cached(&real_free, FREE);
    const struct settings *settings = recorder_settings();
    is_quick =
        started && python_frames_are_read() && !settings->native_stacks && !settings->host_heap;
    if (!started)
        recorder_note("Tensor memory is not recorded: this PyTorch's allocator was not found.");
    else if (!symbol_cached(&real_out_of_memory, OUT_OF_MEMORY))
        recorder_note("Failed allocations are not recorded: this PyTorch does not report them.");
}
