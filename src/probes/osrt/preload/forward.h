/*
 * What the interposers share. Each passes its call on unchanged, and holds nothing across it, so
 * a thread may be cancelled in it and a signal handler may jump out of it.
 */
#pragma once

#include "base/clock.h"
#include "probes/osrt/hooks.h"

#define CALLER __builtin_return_address(0)

EXPORTED extern struct osrt_link osrt_link __asm__(OSRT_LINK_SYMBOL);

/* The definition that the job would have got without this library. */
struct next {
    const char *name, *version; /* NULL for the default version */
    void *_Atomic function;
};

void *next_find(struct next *next);
/* Whether this thread is within next_find(). */
bool next_is_being_found(void);

static inline void *next_function(struct next *next)
{
    void *function = atomic_load_explicit(&next->function, memory_order_relaxed);
    return LIKELY(function) ? function : next_find(next);
}

/* Found at the start, as dlsym is not safe in a signal handler or after a vfork. */
#define LINK(label, name, version)                              \
    static struct next next_##label = {name, version};          \
    __attribute__((constructor)) static void find_##label(void) \
    {                                                           \
        next_function(&next_##label);                           \
    }

/* Under a name of its own in C, so that libc's inline versions and attributes do not apply. */
#define INTERPOSE(type, name, parameters)                 \
    LINK(name, #name, NULL)                               \
    EXPORTED type timed_##name parameters __asm__(#name); \
    type timed_##name parameters

/*
 * For a function that the job's glibc may lack, whichever this is built against. versions.map hides
 * its plain name, so only a caller that was linked to that version of libc's can find it.
 */
#define ONLY_IN_GLIBC(minor, name)                                                       \
    EXPORTED __typeof__(timed_##name) timed_##minor##name __attribute__((alias(#name))); \
    __asm__(".symver timed_" #minor #name ", " #name "@GLIBC_2." #minor);
#define SINCE_2_33(name) ONLY_IN_GLIBC(33, name)
/* These got a second version when libpthread became part of libc. */
#define SINCE_2_30(name) ONLY_IN_GLIBC(30, name) ONLY_IN_GLIBC(34, name)

#define NEXT(name) ((__typeof__(timed_##name) *)next_function(&next_##name))
// NOLINTNEXTLINE(bugprone-macro-parentheses): `arguments` is a list in parentheses.
#define PASS_ON(name, arguments) NEXT(name) arguments

static inline const struct osrt_hooks *current_hooks(void)
{
    return atomic_load_explicit(&osrt_link.hooks, memory_order_acquire);
}

/* 0 until the probe starts. */
static inline int64_t call_begin(void)
{
    return current_hooks() ? clock_ns(CLOCK_MONOTONIC) : 0;
}

/* How long the call took, or -1 if that is not to be told. */
static inline int64_t call_blocked_ns(int64_t begin_ns)
{
    if (!begin_ns)
        return -1;
    int64_t ns = clock_ns(CLOCK_MONOTONIC) - begin_ns;
    return LIKELY(ns < current_hooks()->threshold_ns) ? -1 : ns;
}

/* Sets `result`. `subject` and `bytes` are worked out only after a slow call, and may use it. */
#define TIME_CALL(call, shown_name, subject, bytes) \
    int64_t begin_ns = call_begin();                \
    __auto_type result = call;                      \
    int64_t blocked_ns = call_blocked_ns(begin_ns); \
    if (UNLIKELY(blocked_ns >= 0))                  \
    current_hooks()->blocked(                       \
        &(struct libc_call){shown_name, CALLER, subject, begin_ns, blocked_ns, bytes})

/* A whole interposer, for a call whose subject is known once it has returned. */
#define TIMED(type, name, shown_name, parameters, arguments, subject)       \
    INTERPOSE(type, name, parameters)                                       \
    {                                                                       \
        TIME_CALL(PASS_ON(name, arguments), shown_name, subject, NO_BYTES); \
        return result;                                                      \
    }

/* The same for a call whose subject must be noted before it. */
#define TIMED_ON(type, name, shown_name, parameters, arguments, target, bytes) \
    INTERPOSE(type, name, parameters)                                          \
    {                                                                          \
        struct subject before = target;                                        \
        TIME_CALL(PASS_ON(name, arguments), shown_name, before, bytes);        \
        return result;                                                         \
    }

#define NO_SUBJECT ((struct subject){SUBJECT_NONE})
