/*
 * Takes libsteptrace.so's hooks out of a running process, and puts them back, so that a benchmark's
 * base pays for no pass-through. Load it with ctypes once the job has warmed up, as the loader
 * binds a function at its first call.
 */
#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/macros.h"

enum { MOST_SLOTS = 256 };

static struct slot {
    void **place, *hook, *real;
} slots[MOST_SLOTS];
static size_t slot_count;

static bool is_hook(const void *address)
{
    Dl_info found;
    return dladdr(address, &found) && strstr(found.dli_fname, "/libsteptrace.so");
}

static void add_slot(void **place, void *real)
{
    uintptr_t page_size = (uintptr_t)sysconf(_SC_PAGESIZE);
    if (real && slot_count < MOST_SLOTS &&
        mprotect((char *)place - (uintptr_t)place % page_size, page_size, PROT_READ | PROT_WRITE) ==
            0)
        slots[slot_count++] = (struct slot){place, *place, real};
}

static uintptr_t dynamic_value(const struct link_map *library, int tag)
{
    const ElfW(Dyn) *entry = library->l_ld;
    while (entry->d_tag != DT_NULL && entry->d_tag != tag)
        entry++;
    return entry->d_un.d_ptr;
}

static void find_in(const struct link_map *library)
{
    void *handle = dlopen(library->l_name, RTLD_LAZY | RTLD_NOLOAD);
    const ElfW(Rela) *calls = (const void *)dynamic_value(library, DT_JMPREL);
    const ElfW(Sym) *symbols = (const void *)dynamic_value(library, DT_SYMTAB);
    const char *names = (const char *)dynamic_value(library, DT_STRTAB);
    void *ours = dlopen("libsteptrace.so", RTLD_LAZY | RTLD_NOLOAD);
    for (size_t i = 0; handle && ours && i < dynamic_value(library, DT_PLTRELSZ) / sizeof *calls;
         i++) {
        void **place = (void **)(library->l_addr + calls[i].r_offset);
        const char *name = names + symbols[ELF64_R_SYM(calls[i].r_info)].st_name;
        if (*place == dlsym(ours, name) && is_hook(*place))
            add_slot(place, dlsym(handle, name));
    }
}

/* Every library's calls of what steptrace interposes. Gives their number. */
EXPORTED size_t unhook_find_calls(void);
size_t unhook_find_calls(void)
{
    size_t before = slot_count;
    struct link_map *library;
    dlinfo(dlopen(NULL, RTLD_LAZY), RTLD_DI_LINKMAP, &library);
    for (; library; library = library->l_next)
        if (strchr(library->l_name, '/') && !strstr(library->l_name, "/libsteptrace"))
            find_in(library);
    return slot_count - before;
}

/* The C entry of a Python function of this size. */
EXPORTED size_t unhook_find_entry(void **function, size_t size);
size_t unhook_find_entry(void **function, size_t size)
{
    size_t before = slot_count;
    for (size_t i = 0; i < size / sizeof *function; i++)
        if (is_hook(function[i]))
            add_slot(&function[i], dlsym(RTLD_DEFAULT, "_PyFunction_Vectorcall"));
    return slot_count - before;
}

EXPORTED void unhook_set(bool is_hooked);
void unhook_set(bool is_hooked)
{
    for (const struct slot *slot = slots; slot < slots + slot_count; slot++)
        *slot->place = is_hooked ? slot->hook : slot->real;
}
