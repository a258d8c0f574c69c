#include "analysis/ranks/packed_laps.h"

#include <stddef.h>

enum { PHASE_SHIFT = 3, KIND_MASK = (1 << PHASE_SHIFT) - 1 };
enum { FAILED = 1, ON_DEVICE = 2, MAY_OVERLAP = 4, HAS_ISSUE = 8, PATTERN_SHIFT = 4 };
enum { IS_STEP = 1, IS_ON_DEVICE = 2, HAS_TASKS = 4, LACKS_TIMES = 8, IS_CHOSEN = 16 };

#define AT(member) offsetof(struct lap, member)

/* Lengths and counts. Of the step, only what the analyses across ranks use. */
static const struct {
    size_t offset, count;
} amounts[] = {
    {AT(step.count), 1},
    {AT(step.phase_ns[PHASE_COMPILE]), 1},
    {AT(step.on_cpu_ns), 1},
    {AT(step.throttled_ns), 1},
    {AT(step.cost_ns[COST_DETAIL]), 1},
    {AT(parts), PART_COUNT},
    {AT(work_ns), PHASE_COUNT},
    {AT(forwards), 1},
    {AT(backwards), 1},
    {AT(device_throttled_ns), 1},
    {AT(exposed_ns), 1},
};

/* These write into room that has been made for the whole lap. */
static ALWAYS_INLINE void put(uint8_t **out, uint64_t value)
{
    *out = varint_put(*out, value);
}

static ALWAYS_INLINE void put_difference(uint8_t **out, int64_t value, int64_t from)
{
    put(out, zigzag((uint64_t)value - (uint64_t)from));
}

static ALWAYS_INLINE int64_t scan_difference(struct scanner *in, int64_t from)
{
    return (int64_t)(unzigzag(scan_varint(in)) + (uint64_t)from);
}

static ALWAYS_INLINE int64_t scan_time(struct scanner *in, int64_t from_ns)
{
    int64_t ns = scan_difference(in, from_ns);
    in->failed |= !time_is_plausible(ns);
    return ns;
}

static ALWAYS_INLINE void pack_call(const struct beat *beat, uint8_t **out)
{
    put(out, (uint64_t)beat->pattern << PATTERN_SHIFT | (beat->failed ? FAILED : 0) |
                 (beat->is_on_device ? ON_DEVICE : 0) | (beat->may_overlap ? MAY_OVERLAP : 0) |
                 (beat->issued_ns > 0 ? HAS_ISSUE : 0));
    put(out, beat->group);
    put(out, beat->key);
    put(out, beat->peer + 1U);
    put_difference(out, beat->bytes, 0);
    if (beat->issued_ns > 0)
        put_difference(out, beat->issued_ns, beat->time_ns);
    if (beat->is_on_device)
        put_difference(out, beat->queued_ns, 0);
}

static ALWAYS_INLINE void unpack_call(struct beat *beat, struct scanner *in)
{
    uint64_t flags = scan_below(in, PATTERN_COUNT << PATTERN_SHIFT);
    beat->pattern = (uint8_t)(flags >> PATTERN_SHIFT);
    beat->failed = flags & FAILED;
    beat->is_on_device = flags & ON_DEVICE;
    beat->may_overlap = flags & MAY_OVERLAP;
    beat->group = (uint32_t)scan_varint(in);
    beat->key = scan_varint(in);
    beat->peer = (uint32_t)scan_varint(in) - 1U;
    beat->bytes = scan_difference(in, 0);
    beat->issued_ns = flags & HAS_ISSUE ? scan_time(in, beat->time_ns) : -1;
    if (beat->is_on_device)
        beat->queued_ns = scan_difference(in, 0);
}

static void pack_lap(const struct lap *lap, struct buffer *packed)
{
    /* No field takes more than twice its size. */
    uint8_t *end = buffer_room(packed, 2 * (sizeof *lap + lap->count * sizeof *lap->beats));
    uint8_t **out = &end;
    put_difference(out, lap->end_ns ? lap->number : NO_STEP, 0);
    put(out, (lap->is_step ? IS_STEP : 0) | (lap->is_on_device ? IS_ON_DEVICE : 0) |
                 (lap->has_tasks ? HAS_TASKS : 0) | (lap->lacks_times ? LACKS_TIMES : 0) |
                 (lap->is_chosen ? IS_CHOSEN : 0));
    put(out, lap->count);
    int64_t time_ns = 0;
    for (const struct beat *beat = lap->beats; beat < lap->beats + lap->count; beat++) {
        put(out, (uint64_t)beat->phase << PHASE_SHIFT | beat->kind);
        put_difference(out, beat->time_ns, time_ns);
        time_ns = beat->time_ns;
        if (beat->kind >= BEAT_ISSUE)
            pack_call(beat, out);
    }
    put(out, lap->step.flags);
    put(out, lap->step.stands_for);
    put_difference(out, lap->step.begin_ns, lap->beats[0].time_ns);
    put_difference(out, lap->end_ns, time_ns);
    for (size_t i = 0; i < COUNT_OF(amounts); i++)
        for (size_t k = 0; k < amounts[i].count; k++)
            put_difference(out, ((const int64_t *)((const char *)lap + amounts[i].offset))[k], 0);
    packed->size = (size_t)(end - packed->data);
}

/* A beat that tells of an issue is kept, whatever its kind. */
static void unpack_beats(struct lap *lap, uint32_t kinds, struct scanner *from)
{
    struct scanner in = *from;
    size_t count = scan_below(&in, (uint64_t)(in.end - in.at) / 2);
    ARRAY_RESERVE(lap->beats, lap->capacity, count);
    struct beat *beat = lap->beats;
    for (int64_t time_ns = 0; count--;) {
        uint64_t head = scan_below(&in, PHASE_COUNT << PHASE_SHIFT);
        time_ns = scan_time(&in, time_ns);
        if (!(kinds & 1U << (head & KIND_MASK)) && (head & KIND_MASK) < BEAT_ISSUE)
            continue;
        *beat = (struct beat){time_ns, head & KIND_MASK, (uint8_t)(head >> PHASE_SHIFT)};
        if (beat->kind >= BEAT_ISSUE)
            unpack_call(beat, &in);
        beat += kinds >> beat->kind & 1 || beat->issued_ns > 0;
    }
    lap->count = (size_t)(beat - lap->beats);
    *from = in;
}

static bool unpack_amounts(struct lap *lap, struct scanner in)
{
    lap->step.flags = (uint32_t)scan_varint(&in);
    lap->step.stands_for = (uint32_t)scan_varint(&in);
    lap->step.begin_ns = scan_time(&in, lap->beats[0].time_ns);
    lap->end_ns = scan_time(&in, lap->beats[lap->count - 1].time_ns);
#pragma GCC unroll 16
    for (size_t i = 0; i < COUNT_OF(amounts); i++)
        for (size_t k = 0; k < amounts[i].count; k++)
            ((int64_t *)((char *)lap + amounts[i].offset))[k] = scan_difference(&in, 0);
    return !in.failed && (lap->number >= 0 || !lap->is_step);
}

void lap_unpack_number(struct lap *lap, struct scanner *in)
{
    lap->number = scan_difference(in, 0);
    in->failed |= !step_is_plausible(lap->number);
}

bool lap_unpack(struct lap *lap, enum lap_extent extent, struct scanner *in)
{
    uint64_t flags = scan_varint(in);
    lap->is_step = flags & IS_STEP;
    lap->is_on_device = flags & IS_ON_DEVICE;
    lap->has_tasks = flags & HAS_TASKS;
    lap->lacks_times = flags & LACKS_TIMES;
    lap->is_chosen = flags & IS_CHOSEN;
    uint32_t left_out = 0;
    if (extent == LAP_CALLS)
        left_out =
            1U << BEAT_PHASE | 1U << BEAT_WAIT_BEGIN | 1U << BEAT_WAIT_END | 1U << BEAT_START;
    /* On a device, they decide which beats move with a finish line. */
    else if (extent == LAP_WITHOUT_PHASES && !lap->is_on_device)
        left_out = 1U << BEAT_PHASE;
    unpack_beats(lap, ~left_out, in);
    return !in->failed && lap->count >= 2 && (extent == LAP_CALLS || unpack_amounts(lap, *in));
}

static void add_record(struct tape *tape, enum lap_record kind, struct text rest)
{
    uint8_t head[VARINT_MAX_SIZE + 1];
    uint8_t *end = varint_put(varint_put(head, rest.size + 1), kind);
    tape_add(tape, (struct text){(const char *)head, (size_t)(end - head)});
    tape_add(tape, rest);
}

void laps_pack(struct laps *laps, struct tape *tape)
{
    struct buffer packed = {0};
    for (uint32_t known = 0; laps_next(laps); packed.size = 0) {
        while (known < laps->call_kinds.count)
            add_record(tape, RECORD_CALL_KIND, table_text(&laps->call_kinds, known++));
        pack_lap(&laps->lap, &packed);
        add_record(tape, RECORD_LAP, buffer_text(&packed));
    }
    buffer_add_varint(&packed, laps->timing);
    add_record(tape, RECORD_TIMING, buffer_text(&packed));
    buffer_free(&packed);
}
