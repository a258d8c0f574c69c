/*
 * The recorder's link to the collector. A process attaches when it first has something to
 * record, and a forked child starts afresh. Nothing here may fail the job or change errno.
 */
#pragma once

#include "ring/layout.h"
#include "ring/settings.h"

/* What every allocation's hook reads is kept together, as each page costs it a miss. */
#define HOT_DATA __attribute__((section("hot_data")))

#if defined(__x86_64__)
#define LARGEST_PAGE 4096
#else
#define LARGEST_PAGE 65536
#endif

/* Few, so that they stay in the cache: with 4,096, a slot cost as much as a stack. */
#define SMALL_BLOCK_SLOTS 496

/* Fills a page that every kind of fork empties, since the child has no ring mapped. */
struct attachment {
    _Alignas(LARGEST_PAGE) struct ring *_Atomic ring;
    _Atomic uint64_t serial; /* differs from every earlier attachment's, the parents' included */
    /* For recorder/small_blocks.h. The one thread that folds writes all but the slots alone. */
    const struct pen *_Atomic folder; /* NULL while none does */
    struct small_totals small_totals;
    _Alignas(64) _Atomic uint64_t small_slots[SMALL_BLOCK_SLOTS]; /* an address above a size */
    const struct pen *_Atomic only_folder;                        /* NULL until one has */
};

extern struct attachment recorder_attachment[1];
/* While set, every hook only passes through. For benchmarks. */
extern _Atomic bool recorder_paused;

const struct settings *recorder_settings(void);
/* NULL if recording is impossible, which has then been said once on standard error. */
struct ring *recorder_attach(void);
/* Call often. It only reads the clock unless the collector is silent, and replaces a dead one. */
void recorder_check_collector(void);
/* For this process's ring, now or once it attaches, and for those of its forks. */
void recorder_offer_python(const struct python_layout *layout);

/* The process's facts, which the collector gets on release. Neither call attaches. */
struct process_facts *recorder_edit_facts(void);
void recorder_release_facts(void);
/* Says in the report what cannot be traced, and why. */
void recorder_note(const char *format, ...) PRINTF_LIKE(1, 2);

static inline bool recorder_is_paused(void)
{
    return atomic_load_explicit(&recorder_paused, memory_order_relaxed);
}

/* By `steptrace ctl`. */
static inline bool source_is_off(enum control_source source)
{
    struct ring *ring = atomic_load_explicit(&recorder_attachment->ring, memory_order_relaxed);
    return ring &&
           atomic_load_explicit(&ring->control.sources_off, memory_order_relaxed) >> source & 1;
}
