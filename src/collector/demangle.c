#include "collector/demangle.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "base/alloc.h"

#define CACHE_SIZE 4096
#define LONGEST_NAME 8192

char *demangle(const char *symbol)
{
    static char *(*cxa_demangle)(const char *symbol, char *out, size_t *size, int *status);
    static bool tried;
    if (!text_starts_with(text_of(symbol), "_Z"))
        return NULL;
    if (!tried) {
        tried = true;
        void *library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_LOCAL);
        cxa_demangle = library ? dlsym(library, "__cxa_demangle") : NULL;
    }
    int status;
    return cxa_demangle ? cxa_demangle(symbol, NULL, NULL, &status) : NULL;
}

struct text demangle_cached(struct text symbol)
{
    static struct known_name {
        char *symbol, *name;
    } cache[CACHE_SIZE];
    if (!text_starts_with(symbol, "_Z"))
        return symbol;
    struct known_name *known = &cache[text_hash(symbol) % CACHE_SIZE];
    if (!known->symbol || !text_equal(text_of(known->symbol), symbol)) {
        free(known->symbol);
        free(known->name);
        known->symbol = xasprintf("%.*s", (int)symbol.size, symbol.data);
        char *whole = demangle(known->symbol);
        known->name = whole ? xasprintf("%.*s", LONGEST_NAME, whole) : NULL;
        free(whole);
    }
    return known->name ? text_of(known->name) : symbol;
}
