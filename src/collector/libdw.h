/*
 * libdw, if it is installed. Declaring the little that is used keeps it out of what a build
 * needs. That is only its lowest layer, which never asks a debuginfod server.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ELF_C_READ 1
#define DWARF_C_READ 0

/* Dwarf_Die */
struct die {
    void *words[4];
};

/* Dwarf_Op */
struct operation {
    uint8_t code;
    uint64_t number, second_number, offset;
};

struct libdw {
    unsigned (*elf_version)(unsigned version);
    void *(*elf_begin)(int fd, int command, void *parent);
    void *(*elf_memory)(void *image, size_t size);
    int (*elf_end)(void *elf);
    void *(*dwarf_begin_elf)(void *elf, int command, void *group);
    int (*dwarf_end)(void *dwarf);
    struct die *(*dwarf_addrdie)(void *dwarf, uint64_t address, struct die *unit);
    int (*dwarf_nextcu)(void *dwarf, uint64_t at, uint64_t *next, size_t *header_size,
                        uint64_t *abbreviations, uint8_t *address_size, uint8_t *offset_size);
    struct die *(*dwarf_offdie)(void *dwarf, uint64_t at, struct die *unit);
    int (*dwarf_haspc)(struct die *unit, uint64_t address);
    void *(*dwarf_getsrc_die)(struct die *unit, uint64_t address);
    int (*dwarf_lineno)(void *row, int *line);
    const char *(*dwarf_linesrc)(void *row, uint64_t *modified, uint64_t *size);
    void *(*dwarf_getcfi_elf)(void *elf);
    int (*dwarf_cfi_end)(void *tables);
    int (*dwarf_cfi_addrframe)(void *tables, uint64_t address, void **frame);
    int (*dwarf_frame_info)(void *frame, uint64_t *begin, uint64_t *end, bool *is_signal);
    int (*dwarf_frame_cfa)(void *frame, struct operation **operations, size_t *count);
    int (*dwarf_frame_register)(void *frame, int number, struct operation room[3],
                                struct operation **operations, size_t *count);
};

extern struct libdw dw;

/* Whether `dw` can be used. */
bool libdw_load(void);
