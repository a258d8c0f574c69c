#include "collector/libdw.h"

#include <dlfcn.h>
#include <elf.h>

struct libdw dw;

#define FIND(name) (dw.name = dlsym(library, #name))

bool libdw_load(void)
{
    static bool tried, loaded;
    if (!tried) {
        tried = true;
        void *library = dlopen("libdw.so.1", RTLD_NOW | RTLD_LOCAL);
        loaded = library && FIND(elf_version) && FIND(elf_begin) && FIND(elf_memory) &&
                 FIND(elf_end) && FIND(dwarf_begin_elf) && FIND(dwarf_end) && FIND(dwarf_addrdie) &&
                 FIND(dwarf_nextcu) && FIND(dwarf_offdie) && FIND(dwarf_haspc) &&
                 FIND(dwarf_getsrc_die) && FIND(dwarf_lineno) && FIND(dwarf_linesrc) &&
                 FIND(dwarf_getcfi_elf) && FIND(dwarf_cfi_end) && FIND(dwarf_cfi_addrframe) &&
                 FIND(dwarf_frame_info) && FIND(dwarf_frame_cfa) && FIND(dwarf_frame_register) &&
                 dw.elf_version(EV_CURRENT) != EV_NONE;
    }
    return loaded;
}
