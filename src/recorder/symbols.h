/* Finds functions in libraries that Python loaded privately, where RTLD_NEXT cannot see. */
#pragma once

#include <stdbool.h>

#include "base/macros.h"

/* The first definition that is not our own, or NULL. It takes the loader's lock. */
void *symbol_find(const char *name);

/*
 * What a call from `caller` would reach without us: the definition that all can see, else the one
 * that was loaded with the caller. NULL if there is neither.
 */
void *symbol_find_from(const void *caller, const char *name, bool *is_global);
/* For a name that several private libraries may each define. Looked up once for each caller. */
void *symbol_cached_from(const void *caller, const char *name);
/* A handle for dlsym to the library at this address, which then stays loaded; or NULL. */
void *symbol_scope_of(const void *address);

/* The real function behind an interposer, looked up once. */
static inline void *symbol_cached(void *_Atomic *cache, const char *name)
{
    void *found = *cache;
    if (UNLIKELY(!found)) {
        found = symbol_find(name);
        *cache = found;
    }
    return found;
}
