#include "probes/hccl/origins.h"

#include <dlfcn.h>
#include <pthread.h>

#include "recorder/recorder.h"
#include "recorder/stacks.h"
#include "recorder/steps.h"

/* As many as torch_npu's queue holds. */
#define MAX_ORIGINS 4096
#define MESSAGES "send recv"

/* The calls that each c10d::OpType leads to. A batch of messages has none of these types. */
static const char *const operations[] = {
    [0] = "broadcast",  [1] = "all_reduce",     [2] = "all_reduce",      [3] = "reduce",
    [4] = "all_gather", [5] = "all_gather",     [6] = "all_gather",      [7] = MESSAGES,
    [8] = "scatter",    [9] = "reduce_scatter", [10] = "all_to_all",     [11] = "all_to_all",
    [12] = "send",      [13] = "recv",          [16] = "reduce_scatter",
};
#define UNKNOWN_TYPE 100

struct origin {
    const char *operation;
    uint32_t stack;
    int64_t step;
    pthread_t thread;
};

static struct origin origins[MAX_ORIGINS];
static _Atomic uint64_t taken, noted;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread struct origin current;

static void forget_parent(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    taken = noted;
    current.operation = NULL;
}

/* The watchdog's copy of a Work is made elsewhere, and never first. */
static bool is_new_hccl_work(const void *caller)
{
    static const void *_Atomic site, *_Atomic foreign_site;
    if (site || caller == foreign_site)
        return caller == site;
    Dl_info library;
    if (!dladdr(caller, &library) || !strstr(library.dli_fname, "libtorch_npu")) {
        foreign_site = caller;
        return false;
    }
    if (!atomic_exchange(&site, caller))
        pthread_atfork(NULL, NULL, forget_parent);
    return true;
}

void origins_on_work(uint8_t type, const void *caller)
{
    const char *operation = type < COUNT_OF(operations) ? operations[type]
                            : type == UNKNOWN_TYPE      ? MESSAGES
                                                        : NULL;
    if (!is_new_hccl_work(caller) || !operation || recorder_is_paused() ||
        !(recorder_attachment->ring || recorder_attach()))
        return;
    struct origin origin = {operation, stack_current(), steps_open_number(), pthread_self()};
    current.operation = NULL;
    pthread_mutex_lock(&lock);
    taken += noted - taken == MAX_ORIGINS;
    origins[noted++ % MAX_ORIGINS] = origin;
    pthread_mutex_unlock(&lock);
}

void origins_on_event(void)
{
    current.operation = NULL;
}

void origins_on_stream_wait(void)
{
    if (taken == noted)
        return;
    pthread_mutex_lock(&lock);
    while (taken < noted && pthread_equal(origins[taken % MAX_ORIGINS].thread, pthread_self()))
        taken++;
    pthread_mutex_unlock(&lock);
}

static bool leads_to(const struct origin *origin, const char *operation)
{
    return origin->operation &&
           (strcmp(origin->operation, operation) == 0 ||
            (strcmp(origin->operation, MESSAGES) == 0 && strstr(MESSAGES, operation)));
}

/* Notes before the first that fits are of work that made no call. */
static void take_next(const char *operation)
{
    current.operation = NULL;
    pthread_mutex_lock(&lock);
    for (uint64_t at = taken; at < noted && !current.operation; at++) {
        if (leads_to(&origins[at % MAX_ORIGINS], operation)) {
            current = origins[at % MAX_ORIGINS];
            taken = at + 1;
        }
    }
    pthread_mutex_unlock(&lock);
}

bool origins_find(const char *operation, uint32_t *stack, int64_t *step)
{
    if (!leads_to(&current, operation))
        take_next(operation);
    *stack = current.stack;
    *step = current.step;
    /* Without the queue, the thread's own stack is the right one. */
    return current.operation && !pthread_equal(current.thread, pthread_self());
}
