/*
 * The memory that one process shares with the collector: a pool of chunks. A thread takes a
 * free chunk, appends records to it, and seals it; the collector reads along and frees it.
 */
#pragma once

#include <stdatomic.h>

#include "model/process.h"
#include "model/small_totals.h"
#include "ring/control_words.h"
#include "ring/link.h"
#include "ring/python_map.h"

/* Part of the collector's address, so that builds which differ here never meet. */
#define RING_PROTOCOL 8

#define RING_CHUNK_SIZE 8192
#define RECORD_MAX_NAME 1024
#define RECORD_MAX_SHAPES 1024
#define THREAD_NAME_SIZE 16

/* A priority may use the chunks below its limit, which keeps the rest for higher ones. */
static inline unsigned ring_chunk_limit(enum priority priority)
{
    return priority == PRIORITY_DETAIL ? 768 : priority == PRIORITY_NORMAL ? 960 : RING_CHUNKS;
}

struct chunk {
    _Atomic uint32_t used, sealed;
    uint32_t thread;
    uint64_t ticket; /* orders the chunks of one thread */
    char thread_name[THREAD_NAME_SIZE];
    _Alignas(64) uint8_t records[RING_CHUNK_SIZE - 64];
};

/* In place of a chunk's thread: threads take turns at it, and each record ends with its author. */
#define SHARED_CHUNK UINT32_MAX
/* So many threads may have a chunk to themselves. */
#define RING_MAX_OWNERS 256

struct record_author {
    _Alignas(8) uint32_t thread;
    char thread_name[THREAD_NAME_SIZE];
};

#define NATIVE_LINE UINT32_MAX
#define RING_STACKS (1U << 17)

/* Only ever appended to, so that no drop can lose a stack. A stack's number is its place. */
struct stack_table {
    struct shared_frame {
        uint32_t caller, line;
        union {
            struct {
                uint32_t function, file; /* offsets in `texts`, each after a 16-bit size */
            };
            uint64_t address; /* with NATIVE_LINE */
        };
    } frames[RING_STACKS];
    char texts[1 << 20];
};

static inline struct text stack_table_text(const struct stack_table *table, uint32_t offset)
{
    uint16_t size;
    if (offset < sizeof size || offset > sizeof table->texts)
        return text_of("");
    memcpy(&size, table->texts + offset - sizeof size, sizeof size);
    return (struct text){table->texts + offset,
                         MIN(MIN(size, RECORD_MAX_NAME), sizeof table->texts - offset)};
}

/* In a request, whose other bits count the requests. */
#define SAMPLING_PAUSED 1

struct ring {
    uint32_t cycle_counter;
    _Atomic uint32_t facts_version; /* odd while the job changes `facts` */
    struct process_facts facts;
    struct python_map python;
    _Atomic uint32_t sampling_request, sampling_answer; /* for benchmarks */
    struct control_words control;
    _Alignas(64) _Atomic uint64_t taken[RING_CHUNKS / 64];
    _Atomic uint64_t tickets, lost_events;
    _Atomic uint64_t owners, on_offer[RING_CHUNKS / 64]; /* shared chunks that nobody writes to */
    _Alignas(64) struct ring_link link;
    _Alignas(64) struct ring_bookmark bookmark;
    _Alignas(4096) struct chunk chunks[RING_CHUNKS];
    struct stack_table stacks;
};

/* The other side may be at work on them; `facts_version` then tells the reader to try again. */
static inline void facts_copy(struct process_facts *to, const struct process_facts *from)
{
    typedef uint64_t __attribute__((may_alias)) part;
    for (size_t i = 0; i < sizeof *to / sizeof(part); i++)
        __atomic_store_n((part *)to + i, __atomic_load_n((const part *)from + i, __ATOMIC_RELAXED),
                         __ATOMIC_RELAXED);
}

enum record_type {
    RECORD_OPERATOR_BEGIN, /* record_span, matched by nesting; `id` is the link */
    RECORD_OPERATOR_END,   /* `small`: flags; `value`: how many later operators stay open */
    RECORD_SPAN_BEGIN,     /* record_span, matched by `id`; may end on any thread */
    RECORD_SPAN_END,       /* record_span without text */
    RECORD_MARK,           /* record_span */
    RECORD_STEP,
    RECORD_GAP,
    RECORD_DETAIL_SWITCH, /* inside a step; `small`: on or off */
    RECORD_ALLOCATE,      /* record_block, as are those below */
    RECORD_FREE,
    RECORD_OUT_OF_MEMORY,
    RECORD_WEIGHTS,
    RECORD_SYSTEM_CALL,
    RECORD_COLLECTIVE, /* see ring/collective_record.h */
    RECORD_FAILURE,
    RECORD_RESERVE,     /* record_block */
    RECORD_DEVICE_TASK, /* see ring/device_record.h, as for the next */
    RECORD_DEVICE_CALL,
    RECORD_ACCESSES, /* the blocks' addresses follow the head */
    RECORD_SMALL_BLOCKS,
    RECORD_SMALL_FREE, /* record_block, with the size, of one of those */
};

/* Records are padded to 8 bytes. */
struct record {
    uint16_t size;
    uint8_t type, small;
    uint32_t value;
    uint64_t ticks;
};

/* `small` packs kind and phase, `value` the sizes of the name and the shapes that follow. */
struct record_span {
    struct record head;
    uint64_t id;
    char text[];
};

/* What a RECORD_SPAN_BEGIN may have in place of shapes. A RECORD_SPAN_END may have a gc_result. */
struct span_origin {
    uint32_t activity, stack;
};

/* `small`: the activity; `value`: the sizes of the name and the file that follow. */
struct record_system_call {
    struct record head;
    int64_t duration_ns, bytes;
    uint64_t stack;
    char text[];
};

/* `small`: the pool; `value`: the stack and device. Where there is no size, the record ends before
 * it. */
struct record_block {
    struct record head;
    uint64_t address, bytes;
};

/* Tensors on the CPU that the job has folded. `value`: the stack that stands for all of them. */
struct record_small_blocks {
    struct record head;
    struct small_totals totals;
};

enum boundary_flag {
    BOUNDARY_RESTARTS = 1, /* the steps before it are withdrawn */
    BOUNDARY_NEXT_DETAILED = 2,
    BOUNDARY_PROVISIONAL = 4,
    BOUNDARY_NEXT_FOLLOWS_ANOMALY = 8,
};

/* `small`: boundary flags; `value`: the step source. */
struct record_step {
    struct record head;
    int64_t ended, next;
    uint64_t lost_events;         /* in the whole process so far */
    uint64_t cost_ns[COST_COUNT]; /* likewise */
};

/* An uncaught exception, a call to exit, or both. `value`: the stack. */
struct record_failure {
    struct record head;
    int64_t exit_code; /* -1 if it is not known */
    char exception[EXCEPTION_SIZE];
};

/* `small`: the highest priority lost. */
struct record_gap {
    struct record head;
    uint64_t begin_ticks, count;
};
