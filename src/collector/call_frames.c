#include "collector/call_frames.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "collector/libdw.h"
#include "collector/unwind_excerpt.h"

#define MAX_RULES 32768

enum {
    OP_DEREF = 0x06,
    OP_PLUS_UCONST = 0x23,
    OP_BREG0 = 0x70,
    OP_BREG31 = 0x8f,
    OP_REGX = 0x90,
    OP_BREGX = 0x92,
    OP_CALL_FRAME_CFA = 0x9c,
    OP_STACK_VALUE = 0x9f,
};

static const struct register_numbers registers[] = REGISTER_NUMBERS;

static struct location relative_to(uint64_t dwarf_register, uint64_t offset)
{
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        if (registers[i].dwarf == dwarf_register)
            return (struct location){(uint8_t)i, .offset = (int32_t)offset};
    return (struct location){BASE_UNKNOWN};
}

/* Compilers, signal frames and assembly that aligns its stack need no more than one read. */
static struct location simplify(const struct operation *operations, size_t count, bool is_address)
{
    struct location location = {BASE_UNKNOWN};
    for (const struct operation *op = operations; op < operations + count; op++) {
        bool adds_to_read =
            location.in_memory && op->code == OP_PLUS_UCONST && op->number <= INT8_MAX;
        if (location.in_memory && !adds_to_read && op->code != OP_STACK_VALUE)
            return (struct location){BASE_UNKNOWN};
        if (adds_to_read)
            location.addend = (int8_t)(location.addend + (int)op->number);
        else if (op->code == OP_CALL_FRAME_CFA)
            location = (struct location){BASE_FRAME};
        else if (op->code >= OP_BREG0 && op->code <= OP_BREG31)
            location = relative_to(op->code - OP_BREG0, op->number);
        else if (op->code == OP_BREGX)
            location = relative_to(op->number, op->second_number);
        else if (op->code == OP_REGX)
            return relative_to(op->number, 0);
        else if (op->code == OP_PLUS_UCONST)
            location.offset = (int32_t)((uint64_t)location.offset + op->number);
        else if (op->code == OP_DEREF)
            location.in_memory = true;
        else if (op->code == OP_STACK_VALUE)
            is_address = false;
        else
            return (struct location){BASE_UNKNOWN};
    }
    if (is_address && location.in_memory)
        return (struct location){BASE_UNKNOWN};
    location.in_memory |= is_address;
    return location;
}

static struct call_rule read_rule(void *tables, uint64_t address)
{
    struct call_rule rule = {{BASE_UNKNOWN}};
    void *frame;
    if (!tables || dw.dwarf_cfi_addrframe(tables, address, &frame) != 0)
        return rule;
    struct operation room[3], *operations;
    size_t count;
    dw.dwarf_frame_info(frame, NULL, NULL, &rule.is_signal);
    if (dw.dwarf_frame_cfa(frame, &operations, &count) == 0)
        rule.frame = simplify(operations, count, false);
    for (size_t i = 0; i < REGISTER_COUNT; i++) {
        if (dw.dwarf_frame_register(frame, registers[i].dwarf, room, &operations, &count) != 0) {
            rule.registers[i].base = BASE_UNKNOWN;
            continue;
        }
        /* libdw calls a register undefined if the function merely leaves it alone. */
        rule.registers[i] =
            count ? simplify(operations, count, true) : (struct location){BASE_UNCHANGED};
        rule.is_outermost |= i == REGISTER_RETURN && !count && operations;
    }
    free(frame);
    return rule;
}

static struct unwind_tables open_tables(void *elf)
{
    return (struct unwind_tables){elf, elf ? dw.dwarf_getcfi_elf(elf) : NULL};
}

static void close_tables(struct unwind_tables opened)
{
    if (opened.tables)
        dw.dwarf_cfi_end(opened.tables);
    if (opened.elf)
        dw.elf_end(opened.elf);
}

static struct call_rule find_rule(struct call_frames *frames, const struct elf_file *file,
                                  uint64_t address)
{
    if (file->fd < 0 || !libdw_load())
        return read_rule(NULL, address);
    if (!file->unwind_index) {
        if (!frames->whole.elf)
            frames->whole = open_tables(dw.elf_begin(file->fd, ELF_C_READ, NULL));
        return read_rule(frames->whole.tables, address);
    }
    struct buffer image = {0};
    struct unwind_tables excerpt = {0};
    if (unwind_excerpt(file, address, &image))
        excerpt = open_tables(dw.elf_memory(image.data, image.size));
    struct call_rule rule = read_rule(excerpt.tables, address);
    close_tables(excerpt);
    buffer_free(&image);
    return rule;
}

const struct call_rule *call_frames_rule(struct call_frames *frames, const struct elf_file *file,
                                         uint64_t address)
{
    const uint64_t *known = map_find(&frames->by_address, address);
    if (known)
        return &frames->rules[*known];
    if (frames->by_address.count == MAX_RULES)
        map_free(&frames->by_address);
    size_t index = frames->by_address.count;
    ARRAY_RESERVE(frames->rules, frames->capacity, index + 1);
    frames->rules[index] = find_rule(frames, file, address);
    *map_at(&frames->by_address, address) = index;
    return &frames->rules[index];
}

void call_frames_close(struct call_frames *frames)
{
    close_tables(frames->whole);
    map_free(&frames->by_address);
    free(frames->rules);
    *frames = (struct call_frames){0};
}
