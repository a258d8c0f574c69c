#include "collector/source_lines.h"

#include "collector/libdw.h"

void source_lines_open(struct source_lines *lines, int fd)
{
    lines->elf = libdw_load() ? dw.elf_begin(fd, ELF_C_READ, NULL) : NULL;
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
