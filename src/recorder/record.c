#include "recorder/record.h"

#include <errno.h>
#include <pthread.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "recorder/cost.h"
#include "recorder/detail.h"
#include "recorder/recorder.h"
#include "recorder/stacks.h"
#include "ring/writer.h"

#define SPAN_IDS_PER_BATCH (1ULL << 16)

static __thread struct {
    struct ring_writer writer;
    uint64_t attachment; /* the serial that `writer` belongs to */
    uint64_t next_span_id;
    volatile bool busy; /* a signal handler must not write into a half-made record */
} self = {.attachment = UINT64_MAX};

static _Atomic uint64_t span_id_batches;
static pthread_key_t exit_key;
static bool has_exit_key;

static bool is_current(void)
{
    return self.attachment ==
           atomic_load_explicit(&recorder_attachment->serial, memory_order_relaxed);
}

static void leave_thread(void *unused)
{
    (void)unused;
    self.busy = true;
    if (is_current())
        ring_writer_seal(&self.writer);
    /* A later destructor that records joins again, and is then cleaned up after too. */
    self.attachment = UINT64_MAX;
    self.busy = false;
}

__attribute__((constructor)) static void create_exit_key(void)
{
    has_exit_key = pthread_key_create(&exit_key, leave_thread) == 0;
}

static __attribute__((noinline)) bool join_thread(bool may_attach)
{
    struct ring *ring = may_attach ? recorder_attach() : recorder_attachment->ring;
    if (!ring)
        return false;
    int saved_errno = errno;
    char name[THREAD_NAME_SIZE] = "";
    prctl(PR_GET_NAME, name);
    ring_writer_init(&self.writer, ring, (uint32_t)syscall(SYS_gettid), name);
    self.attachment = recorder_attachment->serial;
    if (has_exit_key)
        pthread_setspecific(exit_key, &self);
    errno = saved_errno;
    return true;
}

/* An end alone is no reason to attach: its begin was the parent's. */
static inline void *open_record(size_t size, enum priority priority, bool may_attach)
{
    if (UNLIKELY(self.busy))
        return NULL;
    self.busy = true;
    atomic_signal_fence(memory_order_seq_cst);
    struct record *record = NULL;
    if (LIKELY(is_current()) || join_thread(may_attach)) {
        if (UNLIKELY(!ring_has_room(&self.writer, size, priority)))
            recorder_check_collector();
        record = ring_reserve(&self.writer, size, priority);
    }
    if (UNLIKELY(!record))
        self.busy = false;
    return record;
}

static inline void close_record(struct record head)
{
    ring_commit(&self.writer, head);
    atomic_signal_fence(memory_order_seq_cst);
    self.busy = false;
}

static inline bool write_named(struct record head, enum priority priority, uint64_t id,
                               struct text name, struct text shapes, bool may_attach)
{
    name.size = MIN(name.size, RECORD_MAX_NAME);
    head.size = (uint16_t)record_padded(sizeof(struct record_span) + name.size + shapes.size);
    head.value = (uint32_t)(name.size | shapes.size << 16);
    struct record_span *record = open_record(head.size, priority, may_attach);
    if (!record)
        return false;
    record->id = id;
    memcpy(record->text, name.data, name.size);
    if (shapes.size)
        memcpy(record->text + name.size, shapes.data, shapes.size);
    close_record(head);
    return true;
}

void record_operator_begin(enum span_kind kind, struct text name, struct text shapes, uint64_t link)
{
    write_named((struct record){.type = RECORD_OPERATOR_BEGIN, .small = (uint8_t)kind},
                PRIORITY_DETAIL, link, name, shapes, true);
}

void record_operator_end(uint32_t span_flags, uint32_t still_open)
{
    if (open_record(sizeof(struct record), PRIORITY_DETAIL, false))
        close_record((struct record){sizeof(struct record), RECORD_OPERATOR_END,
                                     (uint8_t)span_flags, still_open});
}

static inline uint64_t begin_span(enum span_kind kind, enum phase phase, struct text name,
                                  struct text origin)
{
    if (self.next_span_id % SPAN_IDS_PER_BATCH == 0)
        self.next_span_id = ++span_id_batches * SPAN_IDS_PER_BATCH;
    uint64_t id = self.next_span_id++;
    struct record head = {.type = RECORD_SPAN_BEGIN, .small = (uint8_t)(kind | phase << 4)};
    enum priority priority = kind == SPAN_OPERATOR ? PRIORITY_DETAIL : PRIORITY_NORMAL;
    return write_named(head, priority, id, name, origin, true) ? id : 0;
}

uint64_t record_span_begin(enum span_kind kind, enum phase phase, struct text name)
{
    detail_poll();
    int64_t began_ns = cost_begin(COST_ALWAYS);
    uint64_t id = begin_span(kind, phase, name, (struct text){0});
    cost_end(COST_ALWAYS, began_ns);
    return id;
}

uint64_t record_call_begin(enum span_kind kind, enum phase phase, enum activity activity,
                           struct text name)
{
    if (self.busy || (!is_current() && !recorder_attach()))
        return 0;
    int64_t began_ns = cost_begin(COST_ALWAYS);
    struct span_origin origin = {activity, stack_current()};
    uint64_t id =
        begin_span(kind, phase, name, (struct text){(const char *)&origin, sizeof origin});
    cost_end(COST_ALWAYS, began_ns);
    return id;
}

void record_gc_end(uint64_t id, struct gc_result result)
{
    if (id)
        write_named((struct record){.type = RECORD_SPAN_END}, PRIORITY_VITAL, id, text_of(""),
                    (struct text){(const char *)&result, sizeof result}, false);
}

void record_system_call(struct text name, struct text file, enum activity activity,
                        int64_t duration_ns, int64_t bytes)
{
    if (self.busy || !recorder_attachment->ring)
        return;
    uint32_t stack = stack_current();
    name.size = MIN(name.size, RECORD_MAX_NAME);
    file.size = MIN(file.size, RECORD_MAX_NAME);
    size_t size = record_padded(sizeof(struct record_system_call) + name.size + file.size);
    struct record_system_call *record = open_record(size, PRIORITY_NORMAL, false);
    if (!record)
        return;
    record->duration_ns = duration_ns;
    record->bytes = bytes;
    record->stack = stack;
    memcpy(record->text, name.data, name.size);
    if (file.size)
        memcpy(record->text + name.size, file.data, file.size);
    close_record((struct record){(uint16_t)size, RECORD_SYSTEM_CALL, (uint8_t)activity,
                                 (uint32_t)(name.size | file.size << 16)});
}

bool record_whole(const struct record *whole, enum priority priority)
{
    int64_t began_ns = cost_begin(COST_ALWAYS);
    struct record *record = open_record(whole->size, priority, true);
    if (record) {
        memcpy(record, whole, whole->size);
        close_record(*whole);
    }
    cost_end(COST_ALWAYS, began_ns);
    return record != NULL;
}

void record_losses(uint64_t count)
{
    if (count && (is_current() || join_thread(true)))
        ring_count_losses(&self.writer, PRIORITY_DETAIL, count);
}

void record_span_end(uint64_t id)
{
    int64_t began_ns = cost_begin(COST_ALWAYS);
    /* Vital, so that what was begun is not left open. There are only as many as were begun. */
    struct record_span *record = id ? open_record(sizeof *record, PRIORITY_VITAL, false) : NULL;
    if (record) {
        record->id = id;
        close_record((struct record){sizeof *record, RECORD_SPAN_END});
    }
    cost_end(COST_ALWAYS, began_ns);
}

void record_detail_switch(bool on)
{
    if (open_record(sizeof(struct record), PRIORITY_VITAL, false))
        close_record((struct record){sizeof(struct record), RECORD_DETAIL_SWITCH, on});
}

void record_mark(struct text name)
{
    detail_poll();
    int64_t began_ns = cost_begin(COST_ALWAYS);
    write_named((struct record){.type = RECORD_MARK}, PRIORITY_NORMAL, 0, name, (struct text){0},
                true);
    cost_end(COST_ALWAYS, began_ns);
}

void record_step(enum step_source source, int64_t ended, int64_t next, unsigned boundary_flags)
{
    struct record_step *record = open_record(sizeof *record, PRIORITY_VITAL, true);
    if (record) {
        recorder_check_collector();
        record->ended = ended;
        record->next = next;
        record->lost_events = self.writer.ring->lost_events;
        for (size_t i = 0; i < COST_COUNT; i++)
            record->cost_ns[i] = self.writer.ring->control.cost_ns[i];
        close_record((struct record){sizeof *record, RECORD_STEP, (uint8_t)boundary_flags, source});
    }
}

static inline void write_block(struct record head, enum priority priority, const void *address,
                               uint64_t bytes)
{
    head.size = bytes ? sizeof(struct record_block) : offsetof(struct record_block, bytes);
    struct record_block *record = open_record(head.size, priority, bytes != 0);
    if (!record)
        return;
    record->address = (uintptr_t)address;
    if (bytes)
        record->bytes = bytes;
    close_record(head);
}

void record_allocation(enum pool pool, const void *address, uint64_t bytes, uint32_t stack)
{
    write_block((struct record){0, RECORD_ALLOCATE, pool, stack}, PRIORITY_NORMAL, address, bytes);
}

void record_free(enum pool pool, const void *address)
{
    int64_t began_ns = cost_begin(COST_ALWAYS);
    write_block((struct record){0, RECORD_FREE, pool}, PRIORITY_NORMAL, address, 0);
    cost_end(COST_ALWAYS, began_ns);
}

void record_out_of_memory(enum pool pool, uint64_t bytes, uint32_t stack)
{
    write_block((struct record){0, RECORD_OUT_OF_MEMORY, pool, stack}, PRIORITY_VITAL, NULL, bytes);
}

void record_accesses(const uint64_t *addresses, size_t count)
{
    size_t size = sizeof(struct record) + count * sizeof *addresses;
    struct record *record = open_record(size, PRIORITY_DETAIL, false);
    if (!record)
        return;
    memcpy(record + 1, addresses, count * sizeof *addresses);
    close_record((struct record){(uint16_t)size, RECORD_ACCESSES});
}

void record_weights(const void *address)
{
    write_block((struct record){0, RECORD_WEIGHTS, POOL_TENSOR}, PRIORITY_NORMAL, address, 0);
}
