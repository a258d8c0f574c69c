/* Observes a function or method that is written in C. */
#include <dlfcn.h>

#include "base/macros.h"
#include "probes/python/call_site.h"
#include "probes/python/hooks.h"

#define MAX_BUILTINS 64
#define HASH_INDEX 15 /* in a type */

static struct builtin {
    struct builtin_hook hook;
    struct call_site *site;
} builtins[MAX_BUILTINS];
static size_t builtin_count;

static __attribute__((noinline)) PyObject *observe(void *self, void *first, void *second,
                                                   void *third, void *fourth, size_t index)
{
    struct observed_call call;
    observed_call_begin(&call, builtins[index].site, self);
    PyObject *result = builtins[index].hook.original(self, first, second, third, fourth);
    observed_call_end(&call, result != NULL);
    return result;
}

/* A C function is not told which object was called, so each needs a hook of its own. */
/* clang-format off */
#define ROW(X, r) X(r, 0) X(r, 1) X(r, 2) X(r, 3) X(r, 4) X(r, 5) X(r, 6) X(r, 7)
#define EACH(X) ROW(X, 0) ROW(X, 1) ROW(X, 2) ROW(X, 3) ROW(X, 4) ROW(X, 5) ROW(X, 6) ROW(X, 7)
#define DEFINE(row, column)                                                               \
    static PyObject *hook_##row##column(void *self, void *a, void *b, void *c, void *d)   \
    {                                                                                     \
        return observe(self, a, b, c, d, 8 * (row) + (column));                           \
    }
#define LIST(row, column) hook_##row##column,
EACH(DEFINE)
static const python_builtin hooks[MAX_BUILTINS] = {EACH(LIST)};
/* clang-format on */

static ssize_t (*usual_hash)(PyObject *function);

/* The hash comes from the C function's address, and the object may be in a set already. */
static ssize_t unchanged_hash(PyObject *function)
{
    char *method = *(char **)((char *)function + py.header_size);
    size_t index = ((uintptr_t)method - (uintptr_t)builtins) / sizeof *builtins;
    if (index >= builtin_count)
        return usual_hash(function);
    struct builtin_hook *hook = &builtins[index].hook;
    hook->copy.function = hook->original;
    ssize_t hash = usual_hash(function);
    hook->copy.function = hook->hook;
    return hash;
}

static bool keep_hashes(void)
{
    void **type = dlsym(RTLD_DEFAULT, "PyCFunction_Type");
    if (type && !usual_hash) {
        usual_hash = type[HASH_INDEX];
        type[HASH_INDEX] = unchanged_hash;
    }
    return type != NULL;
}

bool call_site_hook_builtin(struct call_site *site)
{
    if (builtin_count == MAX_BUILTINS)
        return false;
    struct builtin *builtin = &builtins[builtin_count];
    *builtin = (struct builtin){{hooks[builtin_count]}, site};
    bool is_hooked = keep_hashes() && python_hook_builtin(site->function, &builtin->hook);
    builtin_count += is_hooked;
    return is_hooked;
}
