#include "recorder/code.h"

#include <link.h>

#include "base/macros.h"

struct search {
    uintptr_t address;
    struct code_range found;
};

static int try_library(struct dl_phdr_info *library, size_t size, void *context)
{
    (void)size;
    struct search *search = context;
    uintptr_t begin = UINTPTR_MAX, end = 0;
    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD) {
            begin = MIN(begin, library->dlpi_addr + segment->p_vaddr);
            end = MAX(end, library->dlpi_addr + segment->p_vaddr + segment->p_memsz);
        }
    }
    if (search->address < begin || search->address >= end)
        return 0;
    search->found = (struct code_range){begin, end - begin};
    return 1;
}

struct code_range code_of_library_at(uintptr_t address)
{
    struct search search = {address};
    dl_iterate_phdr(try_library, &search);
    return search.found;
}
