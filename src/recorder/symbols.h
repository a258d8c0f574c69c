/* Finds functions in libraries that Python loaded privately, where RTLD_NEXT cannot see. */
#pragma once

/* The first definition that is not our own, or NULL. It takes the loader's lock. */
void *symbol_find(const char *name);

/* The real function behind an interposer, looked up once. */
static inline void *symbol_cached(void *_Atomic *cache, const char *name)
{
    void *found = *cache;
    if (!found) {
        found = symbol_find(name);
        *cache = found;
    }
    return found;
}
