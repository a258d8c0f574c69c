/* How a process stalled or ended. Times are those of events, and 0 where nothing happened. */
#pragma once

#include <signal.h>

#include "model/event.h"

#define PLACE_SIZE 256
#define EXCEPTION_SIZE 256
/* Without --hang-after, what may well be slow and sound gets so many times the usual limit. */
#define STALL_PATIENCE 6

enum stall_flag {
    STALL_TRAINS = 1,      /* it has run a backward pass or an optimizer */
    STALL_CALLS_MODEL = 2, /* it has run a forward pass */
    STALL_IN_LOOP = 4,     /* it has not left the loop of its last backward pass */
};

/* It is withdrawn when the process goes on, and stays if the process is killed or times out. */
struct stall {
    int64_t since_ns, limit_ns, step;
    uint32_t flags;
    uint32_t thread, phase, activity; /* of the thread that steps */
};

struct ending {
    int64_t gone_ns;      /* seen to be gone; not set by an exec */
    int64_t failed_ns;    /* an uncaught exception, or a call to exit with a failure */
    int64_t lost_peer_ns; /* a collective failed, and no work has begun since */
    int64_t signalled_ns; /* a launcher was told to stop */
    int64_t step, seen_ns;
    uint32_t phase;
    char place[PLACE_SIZE]; /* where it failed, or else where it was at `seen_ns` */
    char exception[EXCEPTION_SIZE];
};

/* Those with which users, schedulers and launchers end a process. */
static inline bool signal_asks_to_stop(int64_t number)
{
    return number == SIGTERM || number == SIGINT || number == SIGHUP || number == SIGQUIT ||
           number == SIGKILL || number == SIGXCPU || number == SIGUSR1 || number == SIGUSR2;
}

static inline bool ending_is_by_keyboard(const struct ending *ending)
{
    return text_starts_with(text_of(ending->exception), "KeyboardInterrupt");
}
