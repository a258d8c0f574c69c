#include "recorder/symbols.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>

#include "base/text.h"
#include "recorder/code.h"
#include "recorder/handles.h"

struct library_search {
    int skip;
    char path[PATH_MAX];
};

static int copy_path(struct dl_phdr_info *library, size_t size, void *context)
{
    (void)size;
    struct library_search *search = context;
    if (search->skip-- > 0)
        return 0;
    STRING_COPY(search->path, library->dlpi_name);
    return 1;
}

struct binding {
    const char *name;
    void *function;
};

HANDLE_TABLE(bindings_by_caller, struct binding);

static bool is_foreign(const void *address)
{
    struct code_range library = code_of_library_at((uintptr_t)address);
    return library.size && !code_range_holds(library, (uintptr_t)is_foreign);
}

static void *find_in(const char *path, const char *name)
{
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return NULL;
    void *found = dlsym(library, name);
    if (is_foreign(found))
        return found; /* the handle is kept, so that the address stays good */
    dlclose(library);
    return NULL;
}

void *symbol_find(const char *name)
{
    int saved_errno = errno;
    void *found = dlsym(RTLD_NEXT, name);
    if (!found)
        found = find_in("libtorch_cpu.so", name);
    /* dlopen inside dl_iterate_phdr could deadlock, so each path is copied out first. */
    struct library_search search;
    for (int index = 1; !found && (search.skip = index, dl_iterate_phdr(copy_path, &search));
         index++)
        found = find_in(search.path, name);
    dlerror();
    errno = saved_errno;
    return found;
}

void *symbol_scope_of(const void *address)
{
    Dl_info library;
    return dladdr(address, &library) ? dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

void *symbol_find_from(const void *caller, const char *name, bool *is_global)
{
    int saved_errno = errno;
    void *found = dlsym(RTLD_NEXT, name);
    *is_global = found != NULL;
    void *scope = found ? NULL : symbol_scope_of(caller);
    if (scope)
        found = dlsym(scope, name);
    dlerror();
    errno = saved_errno;
    return is_foreign(found) ? found : NULL;
}

void *symbol_cached_from(const void *caller, const char *name)
{
    struct binding binding;
    if (handles_get(&bindings_by_caller, (uintptr_t)caller, &binding) && binding.name == name)
        return binding.function;
    binding = (struct binding){name, symbol_find_from(caller, name, &(bool){false})};
    /* After a tail call, the caller may be in another library. */
    if (!binding.function)
        binding.function = symbol_find(name);
    if (binding.function)
        handles_put(&bindings_by_caller, (uintptr_t)caller, &binding);
    return binding.function;
}
