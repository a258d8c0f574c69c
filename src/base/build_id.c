#include "base/build_id.h"

#include <link.h>

static size_t padded(size_t size)
{
    return (size + 3) & ~(size_t)3;
}

/* The program itself comes first. */
static int look_at_notes(struct dl_phdr_info *program, size_t size, void *context)
{
    (void)size;
    for (const ElfW(Phdr) *part = program->dlpi_phdr;
         part < program->dlpi_phdr + program->dlpi_phnum; part++) {
        const char *at = (const char *)(program->dlpi_addr + part->p_vaddr);
        const char *end = part->p_type == PT_NOTE ? at + part->p_memsz : at;
        for (ElfW(Nhdr) note; at + sizeof note <= end; at += padded(note.n_descsz)) {
            memcpy(&note, at, sizeof note);
            at += sizeof note + padded(note.n_namesz);
            if (note.n_type == NT_GNU_BUILD_ID)
                *(struct text *)context = (struct text){at, note.n_descsz};
        }
    }
    return 1;
}

struct text build_id(void)
{
    struct text id = text_of(STEPTRACE_VERSION);
    dl_iterate_phdr(look_at_notes, &id);
    return id;
}
