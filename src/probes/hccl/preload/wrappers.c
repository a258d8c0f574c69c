/*
 * Each function has two wrappers. The exported one goes on to the next definition. The one that
 * dlsym gives for a library's handle goes to that library's, as other tools' wrappers come this way
 * to reach the real function.
 */
#include "probes/hccl/preload/wrappers.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#pragma weak steptrace_hccl_enter_v1

/* HCCL_E_NOT_SUPPORT, and for AscendCL a failure too. */
#define NOT_SUPPORTED 5

const char steptrace_hccl_library_v1 = 1;

static const char *const names[] = {HOOKED_FUNCTIONS(HOOK_NAME)};
static void *_Atomic next_definitions[HOOK_COUNT], *_Atomic library_definitions[HOOK_COUNT];

static bool is_ours(const void *address)
{
    Dl_info theirs, ours;
    return address && dladdr(address, &theirs) && dladdr((void *)is_ours, &ours) &&
           theirs.dli_fbase == ours.dli_fbase;
}

static void *find_in(const char *path, const char *name)
{
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    void *found = library ? next_dlsym(library, name) : NULL;
    if (found && !is_ours(found))
        return found; /* the handle is kept, so that the address stays good */
    if (library)
        dlclose(library);
    return NULL;
}

/* What `caller` would reach without us. If there is none, dlerror says so. */
static void *find_next(enum hccl_hook hook, const void *caller)
{
    Dl_info library;
    void *found = next_dlsym(RTLD_NEXT, names[hook]);
    if (!found && caller && dladdr(caller, &library))
        found = find_in(library.dli_fname, names[hook]);
    return found ? found : next_dlsym(RTLD_NEXT, names[hook]);
}

static void *next_definition(enum hccl_hook hook, const void *caller)
{
    /* After a tail call, the caller may be in another library. */
    static const char *const homes[] = {"libhccl.so", "libascendcl.so", "libtorch_cpu.so"};
    void *found = next_definitions[hook];
    if (LIKELY(found))
        return found;
    found = find_next(hook, caller);
    for (size_t i = 0; !found && i < COUNT_OF(homes); i++)
        found = find_in(homes[i], names[hook]);
    dlerror();
    next_definitions[hook] = found;
    return found;
}

#define PARAMETERS word a, word b, word c, word d, word e, word f, word g, word h, word i, word j
#define ARGUMENTS a, b, c, d, e, f, g, h, i, j

static int enter(enum hccl_hook hook, int (*real)(PARAMETERS), const void *caller, PARAMETERS)
{
    if (!real)
        return NOT_SUPPORTED;
    if (!steptrace_hccl_enter_v1)
        return real(ARGUMENTS);
    return steptrace_hccl_enter_v1(hook, real, (word[HOOK_ARGUMENTS]){ARGUMENTS}, caller);
}

/* A function with fewer arguments ignores the rest. */
#define DEFINE(name)                                                                             \
    EXPORTED int name(PARAMETERS);                                                               \
    int name(PARAMETERS)                                                                         \
    {                                                                                            \
        const void *caller = __builtin_return_address(0);                                        \
        return enter(HOOK_##name, next_definition(HOOK_##name, caller), caller, ARGUMENTS);      \
    }                                                                                            \
    static int by_handle_##name(PARAMETERS)                                                      \
    {                                                                                            \
        return enter(HOOK_##name, library_definitions[HOOK_##name], __builtin_return_address(0), \
                     ARGUMENTS);                                                                 \
    }
HOOKED_FUNCTIONS(DEFINE)

#define BY_HANDLE(name) by_handle_##name,
static void *const by_handle[] = {HOOKED_FUNCTIONS(BY_HANDLE)};

enum hccl_hook hook_named(const char *name)
{
    if (!name || (*name != 'H' && *name != 'a' && *name != '_'))
        return HOOK_COUNT;
    enum hccl_hook hook = 0;
    while (hook < HOOK_COUNT && strcmp(name, names[hook]) != 0)
        hook++;
    return hook;
}

void *hook_look_up(enum hccl_hook hook, void *handle, const void *caller)
{
    void *found = next_dlsym(handle, names[hook]);
    if (is_ours(found)) {
        void *next = find_next(hook, handle == RTLD_DEFAULT ? caller : NULL);
        if (!next)
            return NULL;
        atomic_compare_exchange_strong(&next_definitions[hook], &(void *){NULL}, next);
        return found;
    }
    if (!found || handle == RTLD_DEFAULT)
        return found;
    void *known = NULL;
    bool is_first = atomic_compare_exchange_strong(&library_definitions[hook], &known, found);
    return is_first || known == found ? by_handle[hook] : found;
}
