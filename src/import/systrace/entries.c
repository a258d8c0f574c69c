#include "import/systrace/entries.h"

#include <inttypes.h>

#include "import/input.h"
#include "model/event.h"

#define READ_SIZE 65536
#define LARGEST_ENTRY (1 << 20)
#define ENTRIES_TO_RECOGNISE 16
#define FIELD_COUNT 10
#define FRAMES_FIELD 5
#define LARGEST_US (INT64_MAX / 2 / NS_PER_US)
#define LARGEST_BLOCK (1ULL << 56)
#define BIT(number) (1U << (number))

enum wire_type { WIRE_VARINT, WIRE_FIXED64, WIRE_BYTES, WIRE_FIXED32 = 5 };

struct field {
    uint64_t number, value;
    enum wire_type type;
    struct text bytes;
};

/* The last value of each field. One that a writer left out is zero. */
struct message {
    uint64_t values[FIELD_COUNT];
    struct text texts[FIELD_COUNT];
    uint32_t has_value, has_text; /* bit 0 is for any other field */
};

enum outcome { WHOLE, INCOMPLETE, DAMAGED };

static enum outcome scan_field(struct scanner *in, struct field *field)
{
    uint64_t tag = scan_varint(in), size = 0;
    *field = (struct field){tag >> 3, .type = tag & 7};
    if (!in->failed && (!field->number || tag > UINT32_MAX))
        return DAMAGED;
    if (field->type == WIRE_VARINT)
        field->value = scan_varint(in);
    else if (field->type == WIRE_BYTES)
        size = scan_varint(in);
    else if (field->type == WIRE_FIXED64 || field->type == WIRE_FIXED32)
        size = field->type == WIRE_FIXED64 ? 8 : 4;
    else
        return DAMAGED;
    if (in->failed)
        return scanner_done(in) ? INCOMPLETE : DAMAGED;
    if (size > (uint64_t)(in->end - in->at))
        return size > LARGEST_ENTRY ? DAMAGED : INCOMPLETE;
    field->bytes = (struct text){(const char *)in->at, size};
    in->at += size;
    return WHOLE;
}

/* `entry` gets the frames, and may be NULL. */
static bool scan_message(struct text bytes, struct message *message, struct systrace_entry *entry)
{
    *message = (struct message){.has_value = 0};
    struct field field;
    for (struct scanner in = scanner_over(bytes); !scanner_done(&in);) {
        if (scan_field(&in, &field) != WHOLE)
            return false;
        size_t place = field.number < FIELD_COUNT ? field.number : 0;
        if (field.type == WIRE_BYTES) {
            message->texts[place] = field.bytes;
            message->has_text |= BIT(place);
        } else {
            message->values[place] = field.value;
            message->has_value |= BIT(field.type == WIRE_VARINT ? place : 0);
        }
        if (entry && place == FRAMES_FIELD && field.type == WIRE_BYTES &&
            entry->frame_count < SYSTRACE_MAX_FRAMES)
            entry->frames[entry->frame_count++] = (struct systrace_frame){field.bytes};
    }
    return true;
}

/* A bit for each kind that the entry can be of. A time in microseconds needs over 32 bits. */
static uint32_t kinds_of(const struct field *field)
{
    static const struct {
        enum systrace_kind kind;
        uint32_t outer, values, texts, large_field;
        uint64_t least;
    } shapes[] = {
        {SYSTRACE_TIMELINE, 1, BIT(1) | BIT(3) | BIT(4), BIT(2) | BIT(5) | BIT(6), 3, UINT32_MAX},
        {SYSTRACE_IO, 1, BIT(7) - BIT(1), BIT(7), 1, UINT32_MAX},
        {SYSTRACE_OS, 1, (BIT(7) - BIT(1)) | BIT(9), BIT(7) | BIT(8), 2, UINT32_MAX},
        {SYSTRACE_MEMORY, 2, BIT(5) - BIT(1), BIT(5), 1, 4096},
        {SYSTRACE_MEMORY, 3, BIT(4) - BIT(1), 0, 1, 4096},
    };
    struct message message;
    uint32_t kinds = 0;
    if (!scan_message(field->bytes, &message, NULL))
        return 0;
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        if (field->number == shapes[i].outer && !(message.has_value & ~shapes[i].values) &&
            !(message.has_text & ~shapes[i].texts) &&
            message.values[shapes[i].large_field] >= shapes[i].least)
            kinds |= BIT(shapes[i].kind);
    return message.has_text & BIT(2) ? kinds : kinds & ~BIT(SYSTRACE_TIMELINE);
}

enum systrace_kind systrace_entries_kind(struct text head)
{
    struct scanner in = scanner_over(head);
    struct field field;
    uint32_t kinds = UINT32_MAX;
    for (int i = 0; i < ENTRIES_TO_RECOGNISE && scan_field(&in, &field) == WHOLE; i++) {
        if (field.number > 4 || (field.type != WIRE_VARINT && field.type != WIRE_BYTES))
            break;
        if (field.type == WIRE_BYTES && field.number < 4)
            kinds &= kinds_of(&field);
    }
    return __builtin_popcount(kinds) == 1 ? __builtin_ctz(kinds) : SYSTRACE_NONE;
}

static bool set_times(struct systrace_entry *entry, uint64_t begin_us, uint64_t length_us)
{
    if (begin_us >= LARGEST_US || length_us >= LARGEST_US - begin_us)
        return false;
    entry->begin_ns = (int64_t)begin_us * NS_PER_US;
    entry->end_ns = (int64_t)(begin_us + length_us) * NS_PER_US;
    return true;
}

static uint32_t stage_of(uint64_t value)
{
    return value < STAGE_COUNT ? (uint32_t)value : STAGE_UNKNOWN;
}

static bool decode_function(const struct message *message, struct systrace_entry *entry)
{
    struct message gc;
    bool has_gc = scan_message(message->texts[6], &gc, NULL) && message->has_text & BIT(6);
    entry->function.name = message->texts[2];
    entry->function.earlier_calls = (uint32_t)message->values[1];
    entry->function.is_gc = has_gc || text_equal(message->texts[2], text_of("GC"));
    /* -1 is the writer's word for a count that Python did not give. */
    entry->function.has_gc_result =
        has_gc && gc.values[1] < UINT32_MAX && gc.values[2] < UINT32_MAX;
    entry->function.collected = entry->function.has_gc_result ? (uint32_t)gc.values[1] : 0;
    entry->function.uncollectable = entry->function.has_gc_result ? (uint32_t)gc.values[2] : 0;
    return set_times(entry, message->values[3], message->values[4] - message->values[3]);
}

static bool decode_block(const struct message *message, bool is_free, struct systrace_entry *entry)
{
    for (size_t i = 0; i < entry->frame_count; i++) {
        struct message frame;
        if (!scan_message(entry->frames[i].name, &frame, NULL))
            return false;
        entry->frames[i] = (struct systrace_frame){frame.texts[2], frame.values[1]};
    }
    entry->block.is_free = is_free;
    entry->block.address = message->values[1];
    entry->block.step = (uint32_t)message->values[2];
    entry->block.stage = stage_of(message->values[3]);
    entry->block.bytes = (int64_t)message->values[4];
    return message->values[4] < LARGEST_BLOCK;
}

static bool decode_io(const struct message *message, struct systrace_entry *entry)
{
    static const char *const calls[] = {
        "unknown", "read", "write", "fread", "fwrite", "fopen", "fclose", "fflush",  "remove",
        "rename",  "open", "close", "fsync", "mkdir",  "rmdir", "unlink", "opendir", "closedir"};
    entry->io.step = (uint32_t)message->values[3];
    entry->io.stage = stage_of(message->values[4]);
    entry->io.call = calls[message->values[5] < COUNT_OF(calls) ? message->values[5] : 0];
    entry->io.file = message->texts[7];
    return set_times(entry, message->values[1], message->values[2]);
}

static bool decode_os(const struct message *message, struct systrace_entry *entry)
{
    entry->os.key = (uint32_t)message->values[1];
    entry->os.run_delay_ns = (int64_t)MIN(message->values[4], INT64_MAX);
    entry->os.type = (uint32_t)MIN(message->values[5], OS_UNKNOWN);
    entry->os.thread_name = message->texts[7];
    entry->os.next_name = message->texts[8];
    entry->os.next_thread = (uint32_t)message->values[9];
    return set_times(entry, message->values[2], message->values[3]);
}

struct reader {
    enum systrace_kind kind;
    void (*take)(void *context, const struct systrace_entry *entry);
    void *context;
    struct systrace_origin origin;
    int64_t entries, absurd;
    struct systrace_entry entry;
};

static void take_rank(struct reader *reader, uint64_t rank)
{
    if (rank <= INT32_MAX)
        reader->origin.rank = (int64_t)rank;
}

/* False if it is damaged. Appended messages have no frame, so a file is one row of fields. */
static bool take_field(struct reader *reader, const struct field *field)
{
    bool is_timeline = reader->kind == SYSTRACE_TIMELINE,
         is_memory = reader->kind == SYSTRACE_MEMORY;
    /* The memory file's `pid` holds the rank. */
    if (field->type == WIRE_VARINT && field->number == (is_timeline ? 2 : is_memory ? 1 : 0))
        take_rank(reader, field->value);
    if (field->type != WIRE_BYTES)
        return true;
    if (is_timeline && field->number == 4)
        text_copy(reader->origin.job, sizeof reader->origin.job, field->bytes);
    if (is_memory ? field->number != 2 && field->number != 3 : field->number != 1)
        return true;

    struct message message;
    struct systrace_entry *entry = &reader->entry;
    entry->frame_count = 0;
    if (!scan_message(field->bytes, &message, entry))
        return false;
    if (!is_timeline && !is_memory && message.has_value & BIT(6))
        take_rank(reader, message.values[6]);
    bool is_sound = is_timeline ? decode_function(&message, entry)
                    : is_memory ? decode_block(&message, field->number == 3, entry)
                    : reader->kind == SYSTRACE_IO ? decode_io(&message, entry)
                                                  : decode_os(&message, entry);
    reader->entries++;
    reader->absurd += !is_sound;
    if (is_sound && reader->take)
        reader->take(reader->context, entry);
    return true;
}

/* Leaves in `pending` what it did not take. */
static enum outcome take_fields(struct reader *reader, struct buffer *pending, int64_t *offset)
{
    struct scanner in = scanner_over(buffer_text(pending));
    const uint8_t *start = in.at, *taken = in.at;
    enum outcome outcome = WHOLE;
    for (struct field field; outcome == WHOLE && !scanner_done(&in);) {
        outcome = scan_field(&in, &field);
        if (outcome == WHOLE && !take_field(reader, &field))
            outcome = DAMAGED;
        if (outcome == WHOLE)
            taken = in.at;
    }
    *offset += taken - start;
    pending->size -= (size_t)(taken - start);
    memmove(pending->data, taken, pending->size);
    return outcome;
}

static int explain_end(const struct reader *reader, const char *path, enum outcome outcome,
                       int64_t offset, struct notes *notes, struct error *err)
{
    if (outcome == DAMAGED && !reader->entries)
        return error_set(err,
                         "%s, byte %" PRId64 ": this is not sysTrace's protobuf. It is damaged, or "
                         "from a sysTrace that was built to write JSON",
                         path, offset);
    if (outcome == DAMAGED)
        notes_add(notes, "%s is damaged at byte %" PRId64 ", and only what comes before was read.",
                  path, offset);
    else if (outcome == INCOMPLETE)
        notes_add(notes, "%s is cut off at byte %" PRId64 ", and its whole entries were read.",
                  path, offset);
    else if (!offset)
        notes_add(notes, "%s is empty.", path);
    if (reader->absurd)
        notes_add(notes, "%s: entries with impossible times or sizes are left out (%s).", path,
                  count_label(reader->absurd).text);
    return 0;
}

int systrace_entries_read(const char *path, enum systrace_kind kind,
                          void (*take)(void *context, const struct systrace_entry *entry),
                          void *context, struct systrace_origin *origin, struct notes *notes,
                          struct error *err)
{
    struct input *input = input_open(path, err);
    if (!input)
        return -1;
    struct reader reader = {kind, take, context, {-1}};
    struct buffer pending = {0};
    enum outcome outcome = WHOLE;
    int64_t offset = 0;
    ssize_t size = 0;
    while (outcome != DAMAGED &&
           (size = input_read(input, buffer_room(&pending, READ_SIZE), READ_SIZE, err)) > 0) {
        pending.size += (size_t)size;
        outcome = take_fields(&reader, &pending, &offset);
    }
    if (outcome == WHOLE && input_was_cut(input))
        outcome = INCOMPLETE;
    buffer_free(&pending);
    input_close(input);
    if (origin)
        *origin = reader.origin;
    return size < 0 ? -1 : explain_end(&reader, path, outcome, offset, notes, err);
}

const char *systrace_stage_name(enum systrace_stage stage)
{
    static const char *const names[STAGE_COUNT] = {"UNKNOWN",  "DATALOADER",      "FORWARD",
                                                   "BACKWARD", "SYNCHRONIZATION", "GC"};
    return names[stage];
}

const char *systrace_os_name(enum systrace_os_type type)
{
    static const char *const names[] = {"mm_fault", "swap_page", "compaction",
                                        "vmscan",   "offcpu",    "unknown"};
    return names[type];
}
