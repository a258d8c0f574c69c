#include "recorder/small_blocks.h"

#include <pthread.h>

#include "recorder/blocks.h"
#include "recorder/stacks.h"

/* What outlives so many steps is taken to be usual. */
#define STEPS_TO_LEARN 3
/* A block's allocation and free are too brief to time. This is by the benchmark. */
#define NS_PER_BLOCK 40

static uint32_t label;
static struct small_totals recorded;
static int64_t steps_folded, usual_bytes, unpaid_blocks;
/* What was freed while its thread did not fold, and is therefore still in the totals. */
static _Atomic int64_t late_bytes, late_blocks;

static pthread_key_t exit_key;
static bool has_exit_key;

static bool prepare(void)
{
    const struct pen *first = NULL;
    if (!atomic_compare_exchange_strong(&recorder_attachment->only_folder, &first, &pen))
        return first == &pen;
    /* A forked child has its parent's. */
    label = stack_push(NO_STACK, text_of(SMALL_BLOCKS_LABEL), text_of(""), 0);
    recorded = (struct small_totals){0};
    late_bytes = late_blocks = steps_folded = unpaid_blocks = 0;
    return true;
}

/* What does not fit into the ring stays for the next time. */
static void record_totals(bool goes_solo)
{
    struct small_totals *totals = &recorder_attachment->small_totals;
    struct record head = {sizeof(struct record_small_blocks), RECORD_SMALL_BLOCKS, 0, label};
    struct record_small_blocks *record = pen_open(head.size, PRIORITY_NORMAL, false);
    if (!record)
        return;
    record->totals = *totals;
    record->totals.live_bytes -= late_bytes;
    record->totals.peak_bytes -= late_bytes;
    record->totals.live_blocks -= late_blocks;
    if (goes_solo)
        block_close_and_go_solo(head);
    else if (pen_is_solo())
        block_close_unstamped(head);
    else
        pen_close(head);
    unpaid_blocks += totals->allocated_blocks;
    totals->allocated_bytes = totals->allocated_blocks = 0;
    totals->peak_bytes = totals->live_bytes;
    recorded = *totals;
}

void small_blocks_settle(void)
{
    if (small_blocks_are_folded_here() &&
        memcmp(&recorder_attachment->small_totals, &recorded, sizeof recorded) != 0)
        record_totals(false);
}

static void stop(void)
{
    if (!small_blocks_are_folded_here())
        return;
    small_blocks_settle();
    recorder_attachment->folder = NULL;
}

static void leave_thread(void *unused)
{
    (void)unused;
    stop();
}

__attribute__((constructor)) static void create_exit_key(void)
{
    has_exit_key = pthread_key_create(&exit_key, leave_thread) == 0;
}

static bool start(void)
{
    if (!has_exit_key || !prepare() || pthread_setspecific(exit_key, &pen) != 0)
        return false;
    recorder_attachment->folder = &pen;
    return true;
}

bool small_blocks_take(const void *block, size_t bytes)
{
    struct ring *ring = recorder_attachment->ring;
    if (!ring->control.may_fold || !blocks_need_only_order(ring)) {
        stop();
        return false;
    }
    if (small_block_fits(block, bytes) && (small_blocks_are_folded_here() || start())) {
        if (!pen_is_solo())
            record_totals(true);
        if (pen_is_solo() && small_blocks_put(block, bytes))
            return true;
    }
    small_blocks_settle();
    return false;
}

bool small_blocks_release(const void *block)
{
    if (LIKELY(!small_blocks_were_folded()))
        return false;
    _Atomic uint64_t *slot = small_block_slot(block, block);
    if (!slot) {
        small_blocks_settle();
        return false;
    }
    if (small_blocks_are_folded_here())
        return small_blocks_release_quickly(block);
    int64_t bytes = small_block_vacate(slot);
    late_bytes += bytes;
    late_blocks++;
    record_stamped_block(block_head(RECORD_SMALL_FREE, HOST_POOL(POOL_TENSOR), label),
                         (uintptr_t)block, (uint64_t)bytes);
    return true;
}

void small_blocks_end_step(bool next_is_detailed)
{
    if (!small_blocks_are_folded_here())
        return;
    struct control_words *words = &recorder_attachment->ring->control;
    int64_t live_bytes = recorder_attachment->small_totals.live_bytes - late_bytes;
    if (steps_folded++ < STEPS_TO_LEARN) {
        usual_bytes = steps_folded == 1 ? live_bytes : MAX(usual_bytes, live_bytes);
    } else if (live_bytes > usual_bytes) {
        words->may_fold = false;
        steps_folded = 0;
    }
    small_blocks_settle();
    words->cost_ns[COST_ALWAYS] += (uint64_t)unpaid_blocks * NS_PER_BLOCK;
    unpaid_blocks = 0;
    if (next_is_detailed || !words->may_fold)
        recorder_attachment->folder = NULL;
}

void small_blocks_forget(void)
{
    if (recorder_attachment->only_folder != &pen)
        return;
    for (size_t i = 0; i < SMALL_BLOCK_SLOTS; i++)
        atomic_store_explicit(&recorder_attachment->small_slots[i], 0, memory_order_relaxed);
    recorder_attachment->small_totals.live_bytes = late_bytes;
    recorder_attachment->small_totals.live_blocks = late_blocks;
    recorder_attachment->folder = &pen;
    stop();
}
