/* Names the frames of sysTrace's memory entries by this machine's libraries. Zeroed is empty. */
#pragma once

#include "collector/elf_file.h"
#include "import/systrace/entries.h"

struct symbols {
    struct table libraries;
    struct elf_file *files; /* `fd` is -1 for one that was not found */
    size_t capacity;
};

/* Adds "library@function", or "library@0xOFFSET". */
void symbols_name(struct symbols *symbols, const struct systrace_frame *frame, struct buffer *out);
void symbols_free(struct symbols *symbols);
