#include "export/perfetto.h"

#include <stdlib.h>

#include "base/table_memo.h"
#include "export/perfetto_fields.h"
#include "export/protobuf.h"
#include "export/timeline.h"

#define ONLY_SEQUENCE 1
/* With more text than this in one dictionary, all start afresh. */
#define DICTIONARY_SIZE_LIMIT (1 << 20)
#define CONSTANTS_KEPT 64
/* For the packets of a slice or a point, without their definitions. */
#define PACKETS_ROOM ((size_t)(24 + 4 * MAX_SLICE_ARGUMENTS) * PROTOBUF_ROOM)

enum dictionary { CATEGORIES, NAMES, ARGUMENT_NAMES, ARGUMENT_TEXTS, DICTIONARY_COUNT };

struct perfetto {
    struct sink sink;
    struct buffer *out;
    struct table dictionaries[DICTIONARY_COUNT];
    struct buffer definitions; /* of the texts that the current packet is the first to use */
    bool is_full;
    struct table_memo memos[DICTIONARY_COUNT];
    struct constant {
        const char *string;
        uint64_t id;
    } constants[DICTIONARY_COUNT][CONSTANTS_KEPT];
};

static size_t begin_packet(struct buffer *out)
{
    size_t packet = protobuf_begin(out, TRACE_PACKET);
    protobuf_integer(out, PACKET_SEQUENCE_ID, ONLY_SEQUENCE);
    return packet;
}

static void clear_dictionaries(struct perfetto *perfetto)
{
    for (size_t i = 0; i < DICTIONARY_COUNT; i++)
        table_clear(&perfetto->dictionaries[i]);
    memset(perfetto->constants, 0, sizeof perfetto->constants);
    perfetto->is_full = false;
    size_t packet = begin_packet(perfetto->out);
    protobuf_integer(perfetto->out, PACKET_SEQUENCE_FLAGS, SEQUENCE_STATE_CLEARED);
    protobuf_end(perfetto->out, packet);
}

static uint64_t define(struct perfetto *perfetto, enum dictionary dictionary, struct text text)
{
    static const uint32_t fields[DICTIONARY_COUNT] = {
        [CATEGORIES] = INTERNED_CATEGORIES,
        [NAMES] = INTERNED_EVENT_NAMES,
        [ARGUMENT_NAMES] = INTERNED_ANNOTATION_NAMES,
        [ARGUMENT_TEXTS] = INTERNED_ANNOTATION_STRINGS,
    };
    struct table *table = &perfetto->dictionaries[dictionary];
    size_t known = table->count;
    uint64_t id = (uint64_t)table_add(table, text) + 1;
    if (id > known) {
        size_t entry = protobuf_begin(&perfetto->definitions, fields[dictionary]);
        protobuf_integer(&perfetto->definitions, INTERNED_IID, id);
        protobuf_string(&perfetto->definitions, INTERNED_TEXT, text);
        protobuf_end(&perfetto->definitions, entry);
        perfetto->is_full |= table->bytes.size > DICTIONARY_SIZE_LIMIT;
    }
    return id;
}

static ALWAYS_INLINE uint64_t intern(struct perfetto *perfetto, enum dictionary dictionary,
                                     struct text text)
{
    uint32_t *guess = table_memo_guess(&perfetto->memos[dictionary], text);
    if (UNLIKELY(!table_has_at(&perfetto->dictionaries[dictionary], *guess, text)))
        *guess = (uint32_t)define(perfetto, dictionary, text) - 1;
    return (uint64_t)*guess + 1;
}

static ALWAYS_INLINE uint64_t intern_constant(struct perfetto *perfetto, enum dictionary dictionary,
                                              const char *string)
{
    struct constant *kept = &perfetto->constants[dictionary][(uintptr_t)string % CONSTANTS_KEPT];
    if (UNLIKELY(kept->string != string))
        *kept = (struct constant){string, define(perfetto, dictionary, text_of(string))};
    return kept->id;
}

/* A main thread has the number of its process, so their tracks need telling apart. */
static uint64_t process_uuid(uint32_t pid)
{
    return (uint64_t)pid << 32;
}

static void write_process(struct sink *sink, uint32_t pid, uint32_t order, struct text name)
{
    struct buffer *out = ((struct perfetto *)sink)->out;
    size_t packet = begin_packet(out);
    size_t descriptor = protobuf_begin(out, PACKET_TRACK_DESCRIPTOR);
    protobuf_integer(out, DESCRIPTOR_UUID, process_uuid(pid));
    size_t process = protobuf_begin(out, DESCRIPTOR_PROCESS);
    protobuf_integer(out, PROCESS_PID, pid);
    protobuf_integer(out, PROCESS_SORT_INDEX, order);
    protobuf_string(out, PROCESS_NAME, name);
    protobuf_end(out, process);
    protobuf_end(out, descriptor);
    protobuf_end(out, packet);
}

static void write_track(struct sink *sink, const struct track *track)
{
    struct buffer *out = ((struct perfetto *)sink)->out;
    size_t packet = begin_packet(out);
    size_t descriptor = protobuf_begin(out, PACKET_TRACK_DESCRIPTOR);
    protobuf_integer(out, DESCRIPTOR_UUID, track->id);
    if (track->beside) {
        protobuf_integer(out, DESCRIPTOR_PARENT_UUID, track->beside);
        protobuf_string(out, DESCRIPTOR_NAME, track->name);
    } else {
        size_t thread = protobuf_begin(out, DESCRIPTOR_THREAD);
        protobuf_integer(out, THREAD_PID, track->pid);
        protobuf_integer(out, THREAD_TID, track->id);
        protobuf_string(out, THREAD_NAME, track->name);
        protobuf_end(out, thread);
    }
    protobuf_end(out, descriptor);
    protobuf_end(out, packet);
}

static ALWAYS_INLINE uint8_t *put_argument(struct perfetto *perfetto, uint8_t *at,
                                           const struct slice_argument *argument)
{
    uint8_t *annotation = protobuf_put_begin(at, TRACK_EVENT_ANNOTATIONS);
    at = protobuf_put_integer(annotation, ANNOTATION_NAME_IID,
                              intern_constant(perfetto, ARGUMENT_NAMES, argument->name));
    if (argument->text.size)
        at = protobuf_put_integer(at, ANNOTATION_STRING_VALUE_IID,
                                  intern(perfetto, ARGUMENT_TEXTS, argument->text));
    else
        at = protobuf_put_integer(at, ANNOTATION_INT_VALUE, (uint64_t)argument->number);
    return protobuf_put_end(at, annotation);
}

static ALWAYS_INLINE uint8_t *put_details(struct perfetto *perfetto, uint8_t *at,
                                          const struct slice *slice)
{
    at = protobuf_put_integer(at, TRACK_EVENT_NAME_IID, intern(perfetto, NAMES, slice->name));
    at = protobuf_put_integer(at, TRACK_EVENT_CATEGORY_IIDS,
                              intern_constant(perfetto, CATEGORIES, slice->category));
    for (size_t i = 0; i < slice->argument_count; i++)
        at = put_argument(perfetto, at, &slice->arguments[i]);
    if (slice->flow_out || slice->chain)
        at = protobuf_put_fixed64(at, TRACK_EVENT_FLOW_IDS, slice->flow_out | slice->chain);
    if (slice->flow_in)
        at = protobuf_put_fixed64(at, TRACK_EVENT_TERMINATING_FLOW_IDS, slice->flow_in);
    return at;
}

/* The starts of a packet and of the event in it, and the end of what they have so far. */
struct open_packet {
    uint8_t *packet, *event, *at;
};

static ALWAYS_INLINE struct open_packet begin_event(struct buffer *out, enum track_event_type type,
                                                    uint32_t track, int64_t time_ns)
{
    uint8_t *packet = protobuf_put_begin(buffer_room(out, PACKETS_ROOM), TRACE_PACKET);
    uint8_t *at = protobuf_put_integer(packet, PACKET_SEQUENCE_ID, ONLY_SEQUENCE);
    at = protobuf_put_large(at, PACKET_TIMESTAMP, (uint64_t)time_ns);
    if (type == TYPE_SLICE_BEGIN || type == TYPE_INSTANT)
        at = protobuf_put_integer(at, PACKET_SEQUENCE_FLAGS, SEQUENCE_NEEDS_STATE);
    uint8_t *event = protobuf_put_begin(at, PACKET_TRACK_EVENT);
    at = protobuf_put_integer(event, TRACK_EVENT_TYPE, type);
    return (struct open_packet){packet, event,
                                protobuf_put_integer(at, TRACK_EVENT_TRACK_UUID, track)};
}

static ALWAYS_INLINE void end_event(struct buffer *out, struct open_packet open)
{
    protobuf_written_up_to(out,
                           protobuf_put_end(protobuf_put_end(open.at, open.event), open.packet));
}

static void end_with_definitions(struct perfetto *perfetto, struct open_packet open)
{
    struct buffer *out = perfetto->out;
    size_t packet = (size_t)(open.packet - out->data);
    protobuf_written_up_to(out, protobuf_put_end(open.at, open.event));
    size_t interned = protobuf_begin(out, PACKET_INTERNED_DATA);
    buffer_add(out, perfetto->definitions.data, perfetto->definitions.size);
    protobuf_end(out, interned);
    protobuf_end(out, packet);
    perfetto->definitions.size = 0;
}

/* Children come before their parent. The importer sorts by time, and keeps ties in file order. */
static void write_slice(struct sink *sink, const struct slice *slice)
{
    struct perfetto *perfetto = (struct perfetto *)sink;
    struct buffer *out = perfetto->out;
    if (UNLIKELY(perfetto->is_full))
        clear_dictionaries(perfetto);
    struct open_packet open = begin_event(out, slice->instant ? TYPE_INSTANT : TYPE_SLICE_BEGIN,
                                          slice->track, slice->begin_ns);
    open.at = put_details(perfetto, open.at, slice);
    if (UNLIKELY(perfetto->definitions.size))
        end_with_definitions(perfetto, open);
    else
        end_event(out, open);
    if (!slice->instant)
        end_event(out, begin_event(out, TYPE_SLICE_END, slice->track, slice->end_ns));
}

static void write_counter(struct sink *sink, const struct point *first)
{
    struct buffer *out = ((struct perfetto *)sink)->out;
    /* The name that the importer gives the same track in JSON. */
    char *name = xasprintf("%.*s %s", (int)first->name.size, first->name.data, first->unit);
    size_t packet = begin_packet(out);
    size_t descriptor = protobuf_begin(out, PACKET_TRACK_DESCRIPTOR);
    protobuf_integer(out, DESCRIPTOR_UUID, first->track);
    protobuf_integer(out, DESCRIPTOR_PARENT_UUID, process_uuid(first->pid));
    protobuf_string(out, DESCRIPTOR_NAME, text_of(name));
    size_t counter = protobuf_begin(out, DESCRIPTOR_COUNTER);
    if (strcmp(first->unit, "bytes") == 0)
        protobuf_integer(out, COUNTER_UNIT, UNIT_SIZE_BYTES);
    else
        protobuf_string(out, COUNTER_UNIT_NAME, text_of(first->unit));
    protobuf_end(out, counter);
    protobuf_end(out, descriptor);
    protobuf_end(out, packet);
    free(name);
}

static void write_point(struct sink *sink, const struct point *point)
{
    struct buffer *out = ((struct perfetto *)sink)->out;
    struct open_packet open = begin_event(out, TYPE_COUNTER, point->track, point->time_ns);
    union {
        double value;
        uint64_t bits;
    } fraction = {(double)point->value / 1000};
    open.at =
        point->in_thousandths
            ? protobuf_put_fixed64(open.at, TRACK_EVENT_DOUBLE_COUNTER_VALUE, fraction.bits)
            : protobuf_put_integer(open.at, TRACK_EVENT_COUNTER_VALUE, (uint64_t)point->value);
    end_event(out, open);
}

int perfetto_write(const struct export_request *request, struct output *out, struct error *err)
{
    (void)err;
    struct perfetto perfetto = {
        {write_process, write_track, write_slice, write_counter, write_point}, &out->pending};
    clear_dictionaries(&perfetto);
    timeline_walk(request->run.source, request->run.selection, &perfetto.sink, out);
    for (size_t i = 0; i < DICTIONARY_COUNT; i++)
        table_free(&perfetto.dictionaries[i]);
    buffer_free(&perfetto.definitions);
    return 0;
}
