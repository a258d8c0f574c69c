#include "export/perfetto.h"

#include <stdlib.h>

#include "base/table.h"
#include "export/perfetto_fields.h"
#include "export/protobuf.h"
#include "export/timeline.h"

#define ONLY_SEQUENCE 1
/* With more text than this in one dictionary, all start afresh. */
#define DICTIONARY_SIZE_LIMIT (1 << 20)

enum dictionary { CATEGORIES, NAMES, ARGUMENT_NAMES, ARGUMENT_TEXTS, DICTIONARY_COUNT };

struct perfetto {
    struct sink sink;
    struct buffer *out;
    struct table dictionaries[DICTIONARY_COUNT];
    struct buffer definitions; /* of the texts that the current packet is the first to use */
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
    size_t packet = begin_packet(perfetto->out);
    protobuf_integer(perfetto->out, PACKET_SEQUENCE_FLAGS, SEQUENCE_STATE_CLEARED);
    protobuf_end(perfetto->out, packet);
}

static void bound_dictionaries(struct perfetto *perfetto)
{
    for (size_t i = 0; i < DICTIONARY_COUNT; i++)
        if (perfetto->dictionaries[i].bytes.size > DICTIONARY_SIZE_LIMIT)
            clear_dictionaries(perfetto);
}

static uint64_t intern(struct perfetto *perfetto, enum dictionary dictionary, struct text text)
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
    }
    return id;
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

static void write_argument(struct perfetto *perfetto, const struct slice_argument *argument)
{
    struct buffer *out = perfetto->out;
    size_t annotation = protobuf_begin(out, TRACK_EVENT_ANNOTATIONS);
    protobuf_integer(out, ANNOTATION_NAME_IID,
                     intern(perfetto, ARGUMENT_NAMES, text_of(argument->name)));
    if (argument->text.size)
        protobuf_integer(out, ANNOTATION_STRING_VALUE_IID,
                         intern(perfetto, ARGUMENT_TEXTS, argument->text));
    else
        protobuf_integer(out, ANNOTATION_INT_VALUE, (uint64_t)argument->number);
    protobuf_end(out, annotation);
}

static void write_details(struct perfetto *perfetto, const struct slice *slice)
{
    struct buffer *out = perfetto->out;
    protobuf_integer(out, TRACK_EVENT_NAME_IID, intern(perfetto, NAMES, slice->name));
    protobuf_integer(out, TRACK_EVENT_CATEGORY_IIDS,
                     intern(perfetto, CATEGORIES, text_of(slice->category)));
    for (size_t i = 0; i < slice->argument_count; i++)
        write_argument(perfetto, &slice->arguments[i]);
    if (slice->flow_out || slice->chain)
        protobuf_fixed64(out, TRACK_EVENT_FLOW_IDS, slice->flow_out | slice->chain);
    if (slice->flow_in)
        protobuf_fixed64(out, TRACK_EVENT_TERMINATING_FLOW_IDS, slice->flow_in);
}

static void write_event(struct perfetto *perfetto, enum track_event_type type,
                        const struct slice *slice)
{
    struct buffer *out = perfetto->out;
    size_t packet = begin_packet(out);
    protobuf_integer(out, PACKET_TIMESTAMP,
                     (uint64_t)(type == TYPE_SLICE_END ? slice->end_ns : slice->begin_ns));
    if (type != TYPE_SLICE_END)
        protobuf_integer(out, PACKET_SEQUENCE_FLAGS, SEQUENCE_NEEDS_STATE);
    size_t event = protobuf_begin(out, PACKET_TRACK_EVENT);
    protobuf_integer(out, TRACK_EVENT_TYPE, type);
    protobuf_integer(out, TRACK_EVENT_TRACK_UUID, slice->track);
    if (type != TYPE_SLICE_END)
        write_details(perfetto, slice);
    protobuf_end(out, event);
    if (perfetto->definitions.size) {
        size_t interned = protobuf_begin(out, PACKET_INTERNED_DATA);
        buffer_add(out, perfetto->definitions.data, perfetto->definitions.size);
        protobuf_end(out, interned);
        perfetto->definitions.size = 0;
    }
    protobuf_end(out, packet);
}

/* Children come before their parent. The importer sorts by time, and keeps ties in file order. */
static void write_slice(struct sink *sink, const struct slice *slice)
{
    struct perfetto *perfetto = (struct perfetto *)sink;
    bound_dictionaries(perfetto);
    write_event(perfetto, slice->instant ? TYPE_INSTANT : TYPE_SLICE_BEGIN, slice);
    if (!slice->instant)
        write_event(perfetto, TYPE_SLICE_END, slice);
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
    size_t packet = begin_packet(out);
    protobuf_integer(out, PACKET_TIMESTAMP, (uint64_t)point->time_ns);
    size_t event = protobuf_begin(out, PACKET_TRACK_EVENT);
    protobuf_integer(out, TRACK_EVENT_TYPE, TYPE_COUNTER);
    protobuf_integer(out, TRACK_EVENT_TRACK_UUID, point->track);
    union {
        double value;
        uint64_t bits;
    } fraction = {(double)point->value / 1000};
    if (point->in_thousandths)
        protobuf_fixed64(out, TRACK_EVENT_DOUBLE_COUNTER_VALUE, fraction.bits);
    else
        protobuf_integer(out, TRACK_EVENT_COUNTER_VALUE, (uint64_t)point->value);
    protobuf_end(out, event);
    protobuf_end(out, packet);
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
