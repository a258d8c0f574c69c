#include "analysis/ranks/lap_reader.h"

#include <stdlib.h>

#include "analysis/ranks/aligned.h"
#include "analysis/ranks/packed_laps.h"
#include "analysis/summary/summaries.h"

#define KEY_SEED 0x2545f4914f6cdd1dULL
#define READ_SIZE 3072
#define STRAIGHT_NS (1LL << 31)

void lap_reader_open(struct lap_reader *reader, struct team *team, uint32_t member)
{
    const struct process *rank = team->ranks[member];
    const struct summaries *summaries = source_summaries(team->source, &team->selection);
    const struct summary_place *place = &summaries->places[rank - team->source->processes];
    *reader = (struct lap_reader){
        .choice = EVERY_LAP,
        .team = team,
        .member = member,
        .tape = &summaries->tapes[place->tape],
        .offset = place->begin,
        .end = place->laps_end,
        .ahead = summaries->is_on_own_clocks ? source_clock_ahead(team->source, rank->host) : NULL,
        .straight.begin_ns = -1,
    };
}

/* The next `size` bytes, or all that are left. */
static struct scanner peek(struct lap_reader *reader, uint64_t size)
{
    struct buffer *bytes = &reader->bytes;
    size_t held = bytes->size - reader->at;
    if (held < size && reader->offset < reader->end) {
        if (held)
            memmove(bytes->data, bytes->data + reader->at, held);
        bytes->size = held;
        reader->at = 0;
        size_t more = MIN(MAX(size, READ_SIZE) - held, (uint64_t)(reader->end - reader->offset));
        tape_read(reader->tape, reader->offset, more, bytes);
        reader->offset += (int64_t)more;
        held += more;
    }
    return scanner_over(
        (struct text){held ? (const char *)bytes->data + reader->at : NULL, MIN(held, size)});
}

static bool next_record(struct lap_reader *reader, struct scanner *record)
{
    struct scanner head = peek(reader, VARINT_MAX_SIZE);
    const uint8_t *start = head.at;
    uint64_t size = scan_varint(&head);
    reader->at += (size_t)(head.at - start);
    *record = peek(reader, size);
    reader->at += (size_t)(record->end - record->at);
    return !scanner_done(record);
}

static void add_kind(struct lap_reader *reader, struct scanner *in)
{
    struct text name = scan_text(in);
    struct text members = scan_text(in);
    ARRAY_RESERVE(reader->kinds, reader->kind_capacity, reader->kind_count + 1);
    reader->kinds[reader->kind_count++] =
        (struct call_kind){team_group(reader->team, name, members),
                           table_add(&reader->team->operations, scan_text(in))};
}

static void straighten(struct lap_reader *reader, int64_t begin_ns)
{
    int64_t first_ns = clock_curve_correct(reader->ahead, begin_ns);
    int64_t gain_ns =
        clock_curve_correct(reader->ahead, begin_ns + STRAIGHT_NS) - first_ns - STRAIGHT_NS;
    reader->straight =
        (struct straight){begin_ns, first_ns, MAX(MIN(gain_ns, STRAIGHT_NS), -STRAIGHT_NS)};
}

static ALWAYS_INLINE void correct(struct lap_reader *reader, int64_t *ns)
{
    const struct straight *line = &reader->straight;
    int64_t into_ns = *ns & (STRAIGHT_NS - 1);
    if (UNLIKELY(*ns - into_ns != line->begin_ns))
        straighten(reader, *ns - into_ns);
    *ns = line->corrected_ns + into_ns + into_ns * line->gain_ns / STRAIGHT_NS;
}

static void correct_times(struct lap_reader *reader)
{
    struct lap *lap = &reader->lap;
    for (struct beat *beat = lap->beats; beat < lap->beats + lap->count; beat++) {
        correct(reader, &beat->time_ns);
        if (beat->issued_ns > 0)
            correct(reader, &beat->issued_ns);
    }
    if (lap->end_ns) {
        correct(reader, &lap->step.begin_ns);
        correct(reader, &lap->end_ns);
    }
}

static bool name_call(const struct lap_reader *reader, struct beat *beat)
{
    if (beat->group >= reader->kind_count)
        return false;
    struct call_kind kind = reader->kinds[beat->group];
    beat->group = kind.group;
    beat->operation = kind.operation;
    beat->peer = beat->peer == NO_MEMBER ? NO_MEMBER : team_member(reader->team, beat->peer);
    uint64_t pair = beat->pattern == PATTERN_SEND      ? (uint64_t)reader->member << 32 | beat->peer
                    : beat->pattern == PATTERN_RECEIVE ? (uint64_t)beat->peer << 32 | reader->member
                                                       : UINT64_MAX;
    beat->key = hash_mix(hash_mix(hash_mix(KEY_SEED, kind.group), beat->key), pair);
    return true;
}

static bool take_lap(struct lap_reader *reader, struct scanner *in)
{
    struct lap *lap = &reader->lap;
    if (!lap_unpack(lap, reader->extent, in))
        return false;
    for (struct beat *beat = lap->beats; beat < lap->beats + lap->count; beat++)
        if (beat->kind >= BEAT_ISSUE && !name_call(reader, beat))
            return false;
    if (reader->ahead)
        correct_times(reader);
    return true;
}

static bool is_chosen(const struct lap_choice *choice, int64_t step)
{
    return step == NO_STEP ||
           (step >= choice->first && step <= choice->last &&
            (choice->stride == 1 || step / LAPS_IN_A_BURST % choice->stride == 0));
}

bool lap_reader_next(struct lap_reader *reader)
{
    for (struct scanner in; next_record(reader, &in);) {
        enum lap_record kind = scan_below(&in, RECORD_COUNT);
        if (kind == RECORD_CALL_KIND) {
            add_kind(reader, &in);
        } else if (kind == RECORD_TIMING) {
            reader->timing = scan_below(&in, DEVICE_TIMED + 1);
        } else {
            lap_unpack_number(&reader->lap, &in);
            if (is_chosen(&reader->choice, reader->lap.number))
                return take_lap(reader, &in);
        }
    }
    return false;
}

void lap_reader_close(struct lap_reader *reader)
{
    free(reader->lap.beats);
    free(reader->kinds);
    buffer_free(&reader->bytes);
}
