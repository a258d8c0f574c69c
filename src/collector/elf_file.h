/* The function symbols of a library. It is read and never mapped, as it may change under us. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct elf_file {
    int fd;
    uint64_t debug_bytes; /* its DWARF sections, once inflated */
    uint64_t names_at;
    uint16_t machine;
    uint64_t unwind_index; /* the address of .eh_frame_hdr; 0 without one */
    struct elf_segment *segments;
    size_t segment_count, segment_capacity;
    struct elf_function *functions; /* by address */
    size_t function_count;
};

/* Borrows the descriptor. A file that is damaged, or is no ELF file, has no symbols. */
void elf_file_read(struct elf_file *file, int fd);
/* The address that symbols and DWARF use for this place in the file. */
uint64_t elf_file_address(const struct elf_file *file, uint64_t offset);
/* Reads what is loaded at such an address. */
bool elf_file_read_loaded(const struct elf_file *file, uint64_t address, void *to, size_t size);
/* 0 if no symbol covers the address. */
uint64_t elf_file_function_start(const struct elf_file *file, uint64_t address);
/* False if no symbol covers the address. A long name is cut. */
bool elf_file_function(const struct elf_file *file, uint64_t address, char *name, size_t capacity);
void elf_file_free(struct elf_file *file);
