#include "recorder/symbols.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>

#include "base/text.h"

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

static void *find_in(const char *path, const char *name)
{
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return NULL;
    void *found = dlsym(library, name);
    Dl_info theirs, ours;
    if (found && dladdr(found, &theirs) && dladdr((void *)find_in, &ours) &&
        theirs.dli_fbase != ours.dli_fbase)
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
