/* Source lines from a library's own DWARF, by libdw if it is installed. */
#pragma once

#include <stdint.h>

struct source_lines {
    void *elf, *dwarf;
};

/* Borrows the descriptor. On failure there are no lines, as when zeroed. */
void source_lines_open(struct source_lines *lines, int fd);
/* Gives the file, valid until closing, or NULL. */
const char *source_lines_find(const struct source_lines *lines, uint64_t address, uint32_t *line);
void source_lines_close(struct source_lines *lines);
