#include "probes/ascend/libraries.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/macros.h"
#include "base/text.h"

void *cann_library_open(const char *name)
{
    static const char *const homes[] = {"ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME"};
    static const char *const folders[] = {"lib64", "tools/mspti/lib64"};
    void *library = dlopen(name, RTLD_LAZY);
    for (size_t i = 0; !library && i < COUNT_OF(homes) * COUNT_OF(folders); i++) {
        const char *home = getenv(homes[i / COUNT_OF(folders)]);
        char path[PATH_MAX];
        if (!home || *home != '/')
            continue;
        snprintf(path, sizeof path, "%s/%s/%s", home, folders[i % COUNT_OF(folders)], name);
        library = dlopen(path, RTLD_LAZY);
    }
    return library;
}

const char *cann_library_bind(void *library, const struct wanted_function *functions, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        void *found = dlsym(library, functions[i].name);
        if (!found)
            return functions[i].name;
        memcpy(functions[i].slot, &found, sizeof found);
    }
    return NULL;
}

static struct text symbol_names_of(const struct dl_phdr_info *library)
{
    uintptr_t address = 0;
    size_t size = 0;
    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        if (library->dlpi_phdr[i].p_type != PT_DYNAMIC)
            continue;
        const ElfW(Dyn) *entry = (void *)(library->dlpi_addr + library->dlpi_phdr[i].p_vaddr);
        for (; entry->d_tag != DT_NULL; entry++) {
            address = entry->d_tag == DT_STRTAB ? entry->d_un.d_ptr : address;
            size = entry->d_tag == DT_STRSZ ? entry->d_un.d_val : size;
        }
    }
    /* The loader adds the base to most libraries' entries, but not to the vDSO's. */
    if (address && address < library->dlpi_addr)
        address += library->dlpi_addr;
    return (struct text){(const char *)address, size};
}

struct user_search {
    const char *function, *owner;
    char *name;
    size_t capacity;
};

static int name_if_user(struct dl_phdr_info *library, size_t size, void *context)
{
    (void)size;
    const struct user_search *search = context;
    const char *name =
        *library->dlpi_name ? basename(library->dlpi_name) : program_invocation_short_name;
    struct text names = symbol_names_of(library);
    if (text_starts_with(text_of(name), search->owner) || !names.data ||
        !memmem(names.data, names.size, search->function, strlen(search->function) + 1))
        return 0;
    snprintf(search->name, search->capacity, "%s links to it", name);
    return 1;
}

void cann_library_user(const char *function, const char *owner, char *name, size_t capacity)
{
    if (!dl_iterate_phdr(name_if_user, &(struct user_search){function, owner, name, capacity}))
        snprintf(name, capacity, "perhaps the framework's profiler");
}
