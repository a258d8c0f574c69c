#include "collector/source_lines.h"

#include <dlfcn.h>
#include <elf.h>
#include <stdbool.h>
#include <stddef.h>

#define ELF_C_READ 1
#define DWARF_C_READ 0

/* Dwarf_Die. Declaring the little that is used keeps libdw out of what a build needs. */
struct die {
    void *words[4];
};

static struct {
    unsigned (*elf_version)(unsigned version);
    void *(*elf_begin)(int fd, int command, void *parent);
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
} dw;

#define FIND(name) (dw.name = dlsym(library, #name))

static bool load(void)
{
    static bool tried, loaded;
    if (!tried) {
        tried = true;
        void *library = dlopen("libdw.so.1", RTLD_NOW | RTLD_LOCAL);
        loaded = library && FIND(elf_version) && FIND(elf_begin) && FIND(elf_end) &&
                 FIND(dwarf_begin_elf) && FIND(dwarf_end) && FIND(dwarf_addrdie) &&
                 FIND(dwarf_nextcu) && FIND(dwarf_offdie) && FIND(dwarf_haspc) &&
                 FIND(dwarf_getsrc_die) && FIND(dwarf_lineno) && FIND(dwarf_linesrc) &&
                 dw.elf_version(EV_CURRENT) != EV_NONE;
    }
    return loaded;
}

void source_lines_open(struct source_lines *lines, int fd)
{
    lines->elf = load() ? dw.elf_begin(fd, ELF_C_READ, NULL) : NULL;
    lines->dwarf = lines->elf ? dw.dwarf_begin_elf(lines->elf, DWARF_C_READ, NULL) : NULL;
}

static bool find_unit(void *dwarf, uint64_t address, struct die *unit)
{
    if (dw.dwarf_addrdie(dwarf, address, unit))
        return true;
    /* Clang writes no index of addresses. */
    size_t header_size;
    for (uint64_t at = 0, next;
         dw.dwarf_nextcu(dwarf, at, &next, &header_size, NULL, NULL, NULL) == 0; at = next)
        if (dw.dwarf_offdie(dwarf, at + header_size, unit) && dw.dwarf_haspc(unit, address) > 0)
            return true;
    return false;
}

const char *source_lines_find(const struct source_lines *lines, uint64_t address, uint32_t *line)
{
    struct die unit;
    if (!lines->dwarf || !find_unit(lines->dwarf, address, &unit))
        return NULL;
    void *row = dw.dwarf_getsrc_die(&unit, address);
    int number;
    if (!row || dw.dwarf_lineno(row, &number) != 0 || number <= 0)
        return NULL;
    const char *file = dw.dwarf_linesrc(row, NULL, NULL);
    if (file)
        *line = (uint32_t)number;
    return file;
}

void source_lines_close(struct source_lines *lines)
{
    if (lines->dwarf)
        dw.dwarf_end(lines->dwarf);
    if (lines->elf)
        dw.elf_end(lines->elf);
    *lines = (struct source_lines){0};
}
