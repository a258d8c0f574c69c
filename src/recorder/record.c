#include "recorder/record.h"

#include "recorder/cost.h"
#include "recorder/detail.h"
#include "recorder/pen.h"
#include "recorder/stacks.h"

#define SPAN_IDS_PER_BATCH (1ULL << 16)

static __thread uint64_t next_span_id;
static _Atomic uint64_t span_id_batches;

/* For a size with a known bound GCC makes memcpy a string instruction, which is slow to start. */
static inline void copy_text(char *to, struct text text)
{
    size_t size = text.size;
    if (size >= 8) {
        for (size_t at = 0; at + 8 < size; at += 8)
            memcpy(to + at, text.data + at, 8);
        memcpy(to + size - 8, text.data + size - 8, 8);
    } else if (size >= 4) {
        memcpy(to, text.data, 4);
        memcpy(to + size - 4, text.data + size - 4, 4);
    } else if (size) {
        to[0] = text.data[0];
        to[size / 2] = text.data[size / 2];
        to[size - 1] = text.data[size - 1];
    }
}

static inline __attribute__((always_inline)) bool write_named(struct record head,
                                                              enum priority priority, uint64_t id,
                                                              struct text name, struct text shapes,
                                                              bool may_attach)
{
    name.size = MIN(name.size, RECORD_MAX_NAME);
    head.size = (uint16_t)record_padded(sizeof(struct record_span) + name.size + shapes.size);
    head.value = (uint32_t)(name.size | shapes.size << 16);
    struct record_span *record = pen_open(head.size, priority, may_attach);
    if (UNLIKELY(!record))
        return false;
    record->id = id;
    copy_text(record->text, name);
    copy_text(record->text + name.size, shapes);
    pen_close(head);
    return true;
}

void record_operator_begin(enum span_kind kind, struct text name, struct text shapes, uint64_t link)
{
    write_named((struct record){.type = RECORD_OPERATOR_BEGIN, .small = (uint8_t)kind},
                PRIORITY_DETAIL, link, name, shapes, true);
}

void record_operator_end(uint32_t span_flags, uint32_t still_open)
{
    if (pen_open(sizeof(struct record), PRIORITY_DETAIL, false))
        pen_close((struct record){sizeof(struct record), RECORD_OPERATOR_END, (uint8_t)span_flags,
                                  still_open});
}

static inline __attribute__((always_inline)) uint64_t
begin_span(enum span_kind kind, enum phase phase, struct text name, struct text origin)
{
    if (next_span_id % SPAN_IDS_PER_BATCH == 0)
        next_span_id = ++span_id_batches * SPAN_IDS_PER_BATCH;
    uint64_t id = next_span_id++;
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
    if (pen.busy || (!pen_is_current() && !recorder_attach()))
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
    if (pen.busy || !recorder_attachment->ring)
        return;
    uint32_t stack = stack_current();
    name.size = MIN(name.size, RECORD_MAX_NAME);
    file.size = MIN(file.size, RECORD_MAX_NAME);
    size_t size = record_padded(sizeof(struct record_system_call) + name.size + file.size);
    struct record_system_call *record = pen_open(size, PRIORITY_NORMAL, false);
    if (!record)
        return;
    record->duration_ns = duration_ns;
    record->bytes = bytes;
    record->stack = stack;
    memcpy(record->text, name.data, name.size);
    if (file.size)
        memcpy(record->text + name.size, file.data, file.size);
    pen_close((struct record){(uint16_t)size, RECORD_SYSTEM_CALL, (uint8_t)activity,
                              (uint32_t)(name.size | file.size << 16)});
}

bool record_whole(const struct record *whole, enum priority priority)
{
    int64_t began_ns = cost_begin(COST_ALWAYS);
    struct record *record = pen_open(whole->size, priority, true);
    if (record) {
        memcpy(record, whole, whole->size);
        pen_close(*whole);
    }
    cost_end(COST_ALWAYS, began_ns);
    return record != NULL;
}

void record_losses(uint64_t count)
{
    if (count && (pen_is_current() || pen_join(true)))
        ring_count_losses(&pen.writer, PRIORITY_DETAIL, count);
}

void record_span_end(uint64_t id)
{
    int64_t began_ns = cost_begin(COST_ALWAYS);
    /* Vital, so that what was begun is not left open. There are only as many as were begun. */
    struct record_span *record = id ? pen_open(sizeof *record, PRIORITY_VITAL, false) : NULL;
    if (record) {
        record->id = id;
        pen_close((struct record){sizeof *record, RECORD_SPAN_END});
    }
    cost_end(COST_ALWAYS, began_ns);
}

void record_detail_switch(bool on)
{
    if (pen_open(sizeof(struct record), PRIORITY_VITAL, false))
        pen_close((struct record){sizeof(struct record), RECORD_DETAIL_SWITCH, on});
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
    struct record_step *record = pen_open(sizeof *record, PRIORITY_VITAL, true);
    if (record) {
        recorder_check_collector();
        record->ended = ended;
        record->next = next;
        record->lost_events = pen.writer.ring->lost_events;
        for (size_t i = 0; i < COST_COUNT; i++)
            record->cost_ns[i] = pen.writer.ring->control.cost_ns[i];
        pen_close((struct record){sizeof *record, RECORD_STEP, (uint8_t)boundary_flags, source});
    }
}

void record_accesses(const uint64_t *addresses, size_t count)
{
    size_t size = sizeof(struct record) + count * sizeof *addresses;
    struct record *record = pen_open(size, PRIORITY_DETAIL, false);
    if (!record)
        return;
    memcpy(record + 1, addresses, count * sizeof *addresses);
    pen_close((struct record){(uint16_t)size, RECORD_ACCESSES});
}
