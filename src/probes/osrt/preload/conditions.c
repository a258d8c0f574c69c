/* Condition variables, which is also how Python waits for its GIL. */
#include <errno.h>

#include "probes/osrt/preload/forward.h"

static void tell_wait(struct libc_call call, const void *condition, bool has_deadline, int result)
{
    const struct osrt_hooks *hooks = current_hooks();
    call.duration_ns = clock_ns(CLOCK_MONOTONIC) - call.begin_ns;
    if (!code_range_holds(hooks->python_runtime, (uintptr_t)condition)) {
        if (call.duration_ns >= hooks->threshold_ns)
            hooks->blocked(&call);
    } else {
        /* Without a deadline it has just given the GIL away, and will ask for it again next. */
        hooks->waited_for_gil(&call, !has_deadline || result == ETIMEDOUT);
    }
}

#define WAIT_AND_RETURN(label, arguments, has_deadline)                                  \
    int64_t begin_ns = call_begin();                                                     \
    int result = PASS_ON(label, arguments);                                              \
    if (begin_ns)                                                                        \
        tell_wait(                                                                       \
            (struct libc_call){                                                          \
                next_##label.name, CALLER, {SUBJECT_LOCK}, begin_ns, .bytes = NO_BYTES}, \
            condition, has_deadline, result);                                            \
    return result

#if defined(__x86_64__)
/* Here glibc has two kinds that cannot be mixed, so each caller must reach the one it asked for. */
#define WAITS_IN(version, at, label, name, parameters, arguments, has_deadline) \
    LINK(label, #name, version)                                                 \
    EXPORTED int timed_##label parameters;                                      \
    __asm__(".symver timed_" #label ", " #name at version);                     \
    int timed_##label parameters                                                \
    {                                                                           \
        WAIT_AND_RETURN(label, arguments, has_deadline);                        \
    }
#define WAITS_IN_EVERY_VERSION(name, parameters, arguments, has_deadline)               \
    WAITS_IN("GLIBC_2.2.5", "@", old_##name, name, parameters, arguments, has_deadline) \
    WAITS_IN("GLIBC_2.3.2", "@@", name, name, parameters, arguments, has_deadline)
#else
#define WAITS_IN_EVERY_VERSION(name, parameters, arguments, has_deadline) \
    INTERPOSE(int, name, parameters)                                      \
    {                                                                     \
        WAIT_AND_RETURN(name, arguments, has_deadline);                   \
    }
#endif

WAITS_IN_EVERY_VERSION(pthread_cond_wait, (void *condition, void *mutex), (condition, mutex), false)
WAITS_IN_EVERY_VERSION(pthread_cond_timedwait, (void *condition, void *mutex, const void *until),
                       (condition, mutex, until), true)

INTERPOSE(int, pthread_cond_clockwait,
          (void *condition, void *mutex, clockid_t clock, const void *until))
{
    WAIT_AND_RETURN(pthread_cond_clockwait, (condition, mutex, clock, until), true);
}
SINCE_2_30(pthread_cond_clockwait)
