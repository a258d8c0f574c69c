/* The opcodes, by their names in Python's pickletools. */
#include "import/snapshot/pickle.h"

#include <inttypes.h>
#include <stdlib.h>

#define OLDEST_PROTOCOL 2
#define NEWEST_PROTOCOL 5
#define MAX_MARKS 256
#define MAX_STACK (1 << 24)
#define MAX_TEXT_SIZE (1 << 24)
#define MAX_CLASS_NAME 200
#define MAX_KEPT_BYTES (1ULL << 31)
/* A reference takes at least 2 bytes, and the dict of a frame that it names has 12 items or fewer.
 */
#define ITEMS_PER_BYTE 16

enum opcode {
    MARK = '(',
    EMPTY_TUPLE = ')',
    STOP = '.',
    POP = '0',
    POP_MARK = '1',
    DUP = '2',
    BINBYTES = 'B',
    SHORT_BINBYTES = 'C',
    BINFLOAT = 'G',
    BININT = 'J',
    BININT1 = 'K',
    BININT2 = 'M',
    NONE = 'N',
    BINPERSID = 'Q',
    REDUCE = 'R',
    BINSTRING = 'T',
    SHORT_BINSTRING = 'U',
    BINUNICODE = 'X',
    EMPTY_LIST = ']',
    APPEND = 'a',
    BUILD = 'b',
    GLOBAL = 'c',
    DICT = 'd',
    APPENDS = 'e',
    BINGET = 'h',
    LONG_BINGET = 'j',
    LIST = 'l',
    BINPUT = 'q',
    LONG_BINPUT = 'r',
    SETITEM = 's',
    TUPLE = 't',
    SETITEMS = 'u',
    EMPTY_DICT = '}',
    PROTO = 0x80,
    NEWOBJ,
    EXT1,
    EXT2,
    EXT4,
    TUPLE1,
    TUPLE2,
    TUPLE3,
    NEWTRUE,
    NEWFALSE,
    LONG1,
    LONG4,
    SHORT_BINUNICODE,
    BINUNICODE8,
    BINBYTES8,
    EMPTY_SET,
    ADDITEMS,
    FROZENSET,
    NEWOBJ_EX,
    STACK_GLOBAL,
    MEMOIZE,
    FRAME,
    BYTEARRAY8,
    NEXT_BUFFER,
    READONLY_BUFFER,
};

/* The size of the little-endian number that follows an opcode. */
static const uint8_t argument_sizes[256] = {
    [BININT1] = 1,
    [BINGET] = 1,
    [BINPUT] = 1,
    [PROTO] = 1,
    [EXT1] = 1,
    [LONG1] = 1,
    [SHORT_BINBYTES] = 1,
    [SHORT_BINSTRING] = 1,
    [SHORT_BINUNICODE] = 1,
    [BININT2] = 2,
    [EXT2] = 2,
    [BININT] = 4,
    [LONG_BINGET] = 4,
    [LONG_BINPUT] = 4,
    [EXT4] = 4,
    [LONG4] = 4,
    [BINBYTES] = 4,
    [BINSTRING] = 4,
    [BINUNICODE] = 4,
    [BINFLOAT] = 8,
    [FRAME] = 8,
    [BINUNICODE8] = 8,
    [BINBYTES8] = 8,
    [BYTEARRAY8] = 8,
};

struct machine {
    struct pickle *pickle;
    struct input *input;
    struct error *err;
    const char *fault;
    bool at_end, failed_to_read;
    size_t at, size;
    int64_t offset; /* of `bytes` */

    pickle_value *stack, *memo;
    uint32_t *memo_places; /* from 1, for each value on the stack that the memo has too */
    size_t depth, memo_count, stack_capacity, places_capacity, memo_capacity;
    size_t marks[MAX_MARKS], mark_count;
    struct buffer scratch;
    uint8_t bytes[1 << 16];
};

static bool refill(struct machine *machine)
{
    machine->offset += (int64_t)machine->size;
    ssize_t got = machine->at_end ? 0
                                  : input_read(machine->input, machine->bytes,
                                               sizeof machine->bytes, machine->err);
    machine->failed_to_read |= got < 0;
    machine->at_end = got <= 0;
    machine->at = 0;
    machine->size = (size_t)MAX(got, 0);
    const struct pickle *pickle = machine->pickle;
    if (pickle->texts.bytes.size + pickle->batches.bytes.size +
            machine->memo_count * sizeof *machine->memo >
        MAX_KEPT_BYTES)
        machine->fault = "it needs over 2 GiB of memory";
    return got > 0;
}

static inline uint8_t take_byte(struct machine *machine)
{
    return LIKELY(machine->at < machine->size) || refill(machine) ? machine->bytes[machine->at++]
                                                                  : 0;
}

static uint64_t take_number(struct machine *machine, size_t size)
{
    uint64_t number = 0;
    for (size_t i = 0; i < size; i++)
        number |= (uint64_t)take_byte(machine) << 8 * i;
    return number;
}

static struct text take_bytes(struct machine *machine, uint64_t size)
{
    machine->scratch.size = 0;
    if (size > MAX_TEXT_SIZE)
        machine->fault = "a text or number is longer than 16 MiB";
    while (size && !machine->fault && (machine->at < machine->size || refill(machine))) {
        size_t part = MIN(size, machine->size - machine->at);
        buffer_add(&machine->scratch, machine->bytes + machine->at, part);
        machine->at += part;
        size -= part;
    }
    return (struct text){buffer_string(&machine->scratch), machine->scratch.size};
}

static void push(struct machine *machine, pickle_value value)
{
    if (machine->depth == MAX_STACK)
        machine->fault = "too many values are open at once";
    if (machine->fault || machine->at_end)
        return;
    ARRAY_RESERVE(machine->stack, machine->stack_capacity, machine->depth + 1);
    ARRAY_RESERVE(machine->memo_places, machine->places_capacity, machine->depth + 1);
    machine->memo_places[machine->depth] = 0;
    machine->stack[machine->depth++] = value;
}

static bool has_values(struct machine *machine, size_t count)
{
    size_t floor = machine->mark_count ? machine->marks[machine->mark_count - 1] : 0;
    if (machine->depth - floor < count)
        machine->fault = "an opcode lacks its values";
    return !machine->fault;
}

static void drop(struct machine *machine, size_t count)
{
    if (has_values(machine, count))
        machine->depth -= count;
}

/* Gives the number of values above it. */
static size_t take_mark(struct machine *machine)
{
    if (machine->mark_count)
        return machine->depth - machine->marks[--machine->mark_count];
    machine->fault = "an opcode lacks its mark";
    return 0;
}

static void add_mark(struct machine *machine)
{
    if (machine->mark_count == MAX_MARKS)
        machine->fault = "it is nested over 256 deep";
    else
        machine->marks[machine->mark_count++] = machine->depth;
}

static void push_container(struct machine *machine, enum pickle_kind kind, size_t count)
{
    if (!has_values(machine, count))
        return;
    machine->depth -= count;
    push(machine, count ? pickle_extend(machine->pickle, pickle_make(kind, 0),
                                        machine->stack + machine->depth, count, &machine->scratch)
                        : pickle_make(kind, 0));
}

static void extend(struct machine *machine, enum pickle_kind kind, size_t count)
{
    if (!has_values(machine, count + 1))
        return;
    machine->depth -= count;
    pickle_value *top = &machine->stack[machine->depth - 1];
    /* An OrderedDict or the like gets its items as a dict does. */
    if (pickle_kind(*top) == PICKLE_OTHER)
        *top = pickle_make(kind, 0);
    if (pickle_kind(*top) != kind || (kind == PICKLE_DICT && count % 2)) {
        machine->fault = "items are added to what cannot hold them";
        return;
    }
    *top = pickle_extend(machine->pickle, *top, top + 1, count, &machine->scratch);
    if (machine->memo_places[machine->depth - 1])
        machine->memo[machine->memo_places[machine->depth - 1] - 1] = *top;
}

static void remember(struct machine *machine, uint64_t index)
{
    /* Each takes at least a byte. */
    if (index > (uint64_t)machine->offset + machine->at || index >= UINT32_MAX)
        machine->fault = "a value has an absurd number in the memo";
    if (!has_values(machine, 1))
        return;
    ARRAY_RESERVE(machine->memo, machine->memo_capacity, index + 1);
    machine->memo_count = MAX(machine->memo_count, index + 1);
    machine->memo[index] = machine->stack[machine->depth - 1];
    machine->memo_places[machine->depth - 1] = (uint32_t)index + 1;
}

static void recall(struct machine *machine, uint64_t index)
{
    if (index < machine->memo_count)
        push(machine, machine->memo[index]);
    else
        machine->fault = "it refers to a value that it does not hold";
}

static void push_long(struct machine *machine, struct text bytes)
{
    const uint8_t *digits = (const uint8_t *)bytes.data;
    if (bytes.size > 9 || (bytes.size == 9 && digits[8]))
        return push(machine, PICKLE_OTHER);
    uint64_t number = bytes.size && digits[bytes.size - 1] & 0x80 ? UINT64_MAX : 0;
    for (size_t i = MIN(bytes.size, 8); i-- > 0;)
        number = number << 8 | digits[i];
    push(machine, pickle_make_integer(machine->pickle, (int64_t)number));
}

static void replace_by_object(struct machine *machine, size_t count)
{
    drop(machine, count);
    push(machine, PICKLE_OTHER);
}

static void skip_class_in_lines(struct machine *machine)
{
    struct buffer *name = &machine->pickle->skipped_class;
    bool is_first = !name->size;
    for (int lines = 0; !machine->at_end;) {
        char letter = (char)take_byte(machine);
        if (letter == '\n' && ++lines == 2)
            break;
        if (is_first && name->size < MAX_CLASS_NAME)
            buffer_add(name, letter == '\n' ? "." : &letter, 1);
    }
    push(machine, PICKLE_OTHER);
}

static void skip_class_on_stack(struct machine *machine)
{
    struct pickle *pickle = machine->pickle;
    if (has_values(machine, 2) && !pickle->skipped_class.size) {
        struct text module = pickle_text(pickle, machine->stack[machine->depth - 2]);
        struct text name = pickle_text(pickle, machine->stack[machine->depth - 1]);
        buffer_printf(&pickle->skipped_class, "%.*s.%.*s", (int)MIN(module.size, MAX_CLASS_NAME),
                      module.data, (int)MIN(name.size, MAX_CLASS_NAME), name.data);
    }
    replace_by_object(machine, 2);
}

static void run(struct machine *machine, enum opcode opcode, uint64_t argument)
{
    switch (opcode) {
    case PROTO:
        if (argument > NEWEST_PROTOCOL)
            machine->fault = "its protocol is newer than 5";
        return;
    case FRAME:
    case READONLY_BUFFER:
    case STOP:
        return;
    case MARK:
        return add_mark(machine);
    case POP:
    case BUILD:
        return drop(machine, 1);
    case POP_MARK:
        return drop(machine, take_mark(machine));
    case DUP:
        if (has_values(machine, 1))
            push(machine, machine->stack[machine->depth - 1]);
        return;
    case MEMOIZE:
        return remember(machine, machine->memo_count);
    case BINPUT:
    case LONG_BINPUT:
        return remember(machine, argument);
    case BINGET:
    case LONG_BINGET:
        return recall(machine, argument);

    case NONE:
        return push(machine, PICKLE_NONE);
    case NEWTRUE:
    case NEWFALSE:
        return push(machine, pickle_make(PICKLE_INTEGER, opcode == NEWTRUE));
    case BININT1:
    case BININT2:
    case BININT:
        return push(machine, pickle_make_integer(machine->pickle, (int32_t)argument));
    case LONG1:
    case LONG4:
        return push_long(machine, take_bytes(machine, argument));
    case SHORT_BINUNICODE:
    case BINUNICODE:
    case BINUNICODE8:
    case SHORT_BINSTRING:
    case BINSTRING:
    case SHORT_BINBYTES:
    case BINBYTES:
    case BINBYTES8:
    case BYTEARRAY8:
        return push(machine, pickle_make_text(machine->pickle, take_bytes(machine, argument)));

    case EMPTY_LIST:
    case EMPTY_TUPLE:
    case EMPTY_SET:
        return push_container(machine, PICKLE_LIST, 0);
    case TUPLE1:
    case TUPLE2:
    case TUPLE3:
        return push_container(machine, PICKLE_LIST, opcode - TUPLE1 + 1);
    case LIST:
    case TUPLE:
    case FROZENSET:
        return push_container(machine, PICKLE_LIST, take_mark(machine));
    case APPEND:
        return extend(machine, PICKLE_LIST, 1);
    case APPENDS:
    case ADDITEMS:
        return extend(machine, PICKLE_LIST, take_mark(machine));
    case EMPTY_DICT:
        return push_container(machine, PICKLE_DICT, 0);
    case DICT:
        return push_container(machine, PICKLE_DICT, take_mark(machine));
    case SETITEM:
        return extend(machine, PICKLE_DICT, 2);
    case SETITEMS:
        return extend(machine, PICKLE_DICT, take_mark(machine));

    case GLOBAL:
        return skip_class_in_lines(machine);
    case STACK_GLOBAL:
        return skip_class_on_stack(machine);
    case BINFLOAT:
    case EXT1:
    case EXT2:
    case EXT4:
    case NEXT_BUFFER:
        return push(machine, PICKLE_OTHER);
    case BINPERSID:
        return replace_by_object(machine, 1);
    case REDUCE:
    case NEWOBJ:
        return replace_by_object(machine, 2);
    case NEWOBJ_EX:
        return replace_by_object(machine, 3);
    }
    machine->fault = "an opcode is unknown";
}

/* A value of the outermost dict is complete if the next key has come. */
static bool keep_complete_entries(struct machine *machine)
{
    if (!machine->mark_count || machine->marks[0] != 1 ||
        pickle_kind(machine->stack[0]) != PICKLE_DICT)
        return false;
    size_t end = machine->mark_count > 1 ? machine->marks[1] : machine->depth, count = 0;
    while (count + 3 < end && pickle_kind(machine->stack[count + 3]) == PICKLE_TEXT)
        count += 2;
    machine->pickle->root = pickle_extend(machine->pickle, machine->stack[0], machine->stack + 1,
                                          count, &machine->scratch);
    machine->pickle->was_cut = true;
    return count > 0;
}

static int run_all(struct machine *machine)
{
    const char *path = input_path(machine->input);
    for (enum opcode opcode = PROTO; opcode != STOP;) {
        int64_t offset = machine->offset + (int64_t)machine->at;
        opcode = take_byte(machine);
        uint64_t argument = take_number(machine, argument_sizes[opcode]);
        if (!machine->at_end)
            run(machine, opcode, argument);
        if (machine->failed_to_read)
            return -1;
        if (machine->fault || (opcode == STOP && !has_values(machine, 1)))
            return error_set(machine->err, "%s, byte %" PRId64 ": the pickle cannot be read: %s",
                             path, offset, machine->fault);
        if (machine->at_end)
            return keep_complete_entries(machine)
                       ? 0
                       : error_set(machine->err, "%s, byte %" PRId64 ": the pickle is cut off",
                                   path, machine->offset);
    }
    machine->pickle->root = machine->stack[machine->depth - 1];
    return 0;
}

bool pickle_is_head(struct text head)
{
    const uint8_t *bytes = (const uint8_t *)head.data;
    return head.size > 2 && bytes[0] == PROTO && bytes[1] >= OLDEST_PROTOCOL && bytes[1] < ' ';
}

int pickle_read(struct pickle *pickle, struct input *input, struct error *err)
{
    *pickle = (struct pickle){0};
    struct machine *machine = xcalloc(1, sizeof *machine);
    machine->pickle = pickle;
    machine->input = input;
    machine->err = err;
    int result = run_all(machine);
    pickle->items_left = ITEMS_PER_BYTE * (machine->offset + (int64_t)machine->at);
    free(machine->stack);
    free(machine->memo);
    free(machine->memo_places);
    buffer_free(&machine->scratch);
    free(machine);
    return result;
}
