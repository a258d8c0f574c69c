#include "collector/elf_file.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/files.h"

#define MAX_SYMBOLS (8U << 20)
#define SYMBOLS_PER_READ 2048

struct elf_segment {
    uint64_t offset, size, address;
};

struct elf_function {
    uint64_t address;
    uint32_t size, name;
};

static bool read_exactly(int fd, void *to, size_t size, uint64_t at)
{
    return at < INT64_MAX / 2 && files_read_at(fd, to, size, (off_t)at) == (ssize_t)size;
}

static bool read_section(int fd, const Elf64_Ehdr *header, size_t index, Elf64_Shdr *section)
{
    return index < header->e_shnum &&
           read_exactly(fd, section, sizeof *section, header->e_shoff + index * sizeof *section);
}

static void read_segments(struct elf_file *file, const Elf64_Ehdr *header)
{
    Elf64_Phdr segment;
    for (size_t i = 0; i < header->e_phnum; i++) {
        if (!read_exactly(file->fd, &segment, sizeof segment, header->e_phoff + i * sizeof segment))
            return;
        if (segment.p_type == PT_GNU_EH_FRAME)
            file->unwind_index = segment.p_vaddr;
        if (segment.p_type != PT_LOAD)
            continue;
        ARRAY_RESERVE(file->segments, file->segment_capacity, file->segment_count + 1);
        file->segments[file->segment_count++] =
            (struct elf_segment){segment.p_offset, segment.p_filesz, segment.p_vaddr};
    }
}

static int by_address(const void *left, const void *right)
{
    const struct elf_function *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

/* The names stay in the file: libtorch_cpu.so has over 70 MB of them. */
static void read_functions(struct elf_file *file, const Elf64_Shdr *table)
{
    Elf64_Sym symbols[SYMBOLS_PER_READ];
    size_t total = MIN(table->sh_size / sizeof *symbols, MAX_SYMBOLS);
    /* Pages that stay untouched cost nothing, whereas growing would zero twice what is needed. */
    file->functions = xcalloc(total, sizeof *file->functions);
    for (size_t done = 0, count; (count = MIN(total - done, SYMBOLS_PER_READ)); done += count) {
        if (!read_exactly(file->fd, symbols, count * sizeof *symbols,
                          table->sh_offset + done * sizeof *symbols))
            break;
        for (const Elf64_Sym *symbol = symbols; symbol < symbols + count; symbol++)
            if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_size &&
                symbol->st_shndx != SHN_UNDEF)
                file->functions[file->function_count++] = (struct elf_function){
                    symbol->st_value, (uint32_t)symbol->st_size, symbol->st_name};
    }
    file->functions = xrealloc(file->functions, file->function_count * sizeof *file->functions);
    qsort(file->functions, file->function_count, sizeof *file->functions, by_address);
}

static uint64_t debug_bytes_in(int fd, const Elf64_Shdr *section, const Elf64_Shdr *names)
{
    char name[sizeof ".debug_" - 1];
    if (!read_exactly(fd, name, sizeof name, names->sh_offset + section->sh_name) ||
        memcmp(name, ".debug_", sizeof name) != 0)
        return 0;
    Elf64_Chdr inflated = {.ch_size = section->sh_size};
    if (section->sh_flags & SHF_COMPRESSED)
        read_exactly(fd, &inflated, sizeof inflated, section->sh_offset);
    return MIN(inflated.ch_size, UINT32_MAX);
}

void elf_file_read(struct elf_file *file, int fd)
{
    *file = (struct elf_file){fd};
    Elf64_Ehdr header;
    Elf64_Shdr names, section, table = {0};
    if (!read_exactly(fd, &header, sizeof header, 0) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        !read_section(fd, &header, header.e_shstrndx, &names))
        return;
    file->machine = header.e_machine;
    read_segments(file, &header);
    for (size_t i = 0; read_section(fd, &header, i, &section); i++) {
        if (section.sh_type == SHT_SYMTAB || (section.sh_type == SHT_DYNSYM && !table.sh_type))
            table = section;
        file->debug_bytes += debug_bytes_in(fd, &section, &names);
    }
    if (table.sh_type && read_section(fd, &header, table.sh_link, &names)) {
        file->names_at = MIN(names.sh_offset, INT64_MAX / 2);
        read_functions(file, &table);
    }
}

uint64_t elf_file_address(const struct elf_file *file, uint64_t offset)
{
    for (size_t i = 0; i < file->segment_count; i++)
        if (offset - file->segments[i].offset < file->segments[i].size)
            return offset - file->segments[i].offset + file->segments[i].address;
    return offset;
}

bool elf_file_read_loaded(const struct elf_file *file, uint64_t address, void *to, size_t size)
{
    for (size_t i = 0; i < file->segment_count; i++) {
        const struct elf_segment *segment = &file->segments[i];
        if (address - segment->address < segment->size)
            return read_exactly(file->fd, to, size, address - segment->address + segment->offset);
    }
    return false;
}

static const struct elf_function *function_at(const struct elf_file *file, uint64_t address)
{
    size_t low = 0, high = file->function_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (file->functions[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    const struct elf_function *function = low ? &file->functions[low - 1] : NULL;
    return function && address - function->address < function->size ? function : NULL;
}

uint64_t elf_file_function_start(const struct elf_file *file, uint64_t address)
{
    const struct elf_function *function = function_at(file, address);
    return function ? function->address : 0;
}

bool elf_file_function(const struct elf_file *file, uint64_t address, char *name, size_t capacity)
{
    const struct elf_function *function = function_at(file, address);
    if (!function)
        return false;
    ssize_t size =
        files_read_at(file->fd, name, capacity - 1, (off_t)(file->names_at + function->name));
    name[MAX(size, 0)] = '\0';
    return *name != '\0';
}

void elf_file_free(struct elf_file *file)
{
    free(file->segments);
    free(file->functions);
    *file = (struct elf_file){-1};
}
