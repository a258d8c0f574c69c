/*
 * Optional marks for C and C++. There is nothing to link (before glibc 2.34, add -ldl).
 * Without a loaded tracer every call does nothing. All are safe from any thread.
 */
#ifndef STEPTRACE_H
#define STEPTRACE_H

#include <dlfcn.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef uint64_t steptrace_range;

/* What the tracer exports as `steptrace_api_v1`. Call the functions below instead. */
struct steptrace_api {
    void (*step)(void);
    steptrace_range (*range_begin)(const char *name);
    void (*range_end)(steptrace_range range);
    void (*mark)(const char *name);
};

static inline const struct steptrace_api *steptrace_find_api(void)
{
    static const struct steptrace_api absent = {0, 0, 0, 0};
    static const struct steptrace_api *cached;
    const struct steptrace_api *api = __atomic_load_n(&cached, __ATOMIC_RELAXED);
    if (!api) {
        /* A null handle is RTLD_DEFAULT, which has that name only under _GNU_SOURCE. */
        api = (const struct steptrace_api *)dlsym((void *)0, "steptrace_api_v1");
        if (!api) {
            api = &absent;
            (void)dlerror();
        }
        __atomic_store_n(&cached, api, __ATOMIC_RELAXED);
    }
    return api;
}

/* Ends the current step. Call it at the end of each iteration. */
static inline void steptrace_step(void)
{
    const struct steptrace_api *api = steptrace_find_api();
    if (api->step)
        api->step();
}

/* The name is copied. Ranges may overlap, and may end on another thread. */
static inline steptrace_range steptrace_range_begin(const char *name)
{
    const struct steptrace_api *api = steptrace_find_api();
    return api->range_begin ? api->range_begin(name) : 0;
}

static inline void steptrace_range_end(steptrace_range range)
{
    const struct steptrace_api *api = steptrace_find_api();
    if (api->range_end)
        api->range_end(range);
}

/* Records an instant. */
static inline void steptrace_mark(const char *name)
{
    const struct steptrace_api *api = steptrace_find_api();
    if (api->mark)
        api->mark(name);
}

#ifdef __cplusplus
}
#endif

#endif
