/*
 * The library's one thread, which asks vendors' libraries for what devices have done. It starts
 * with the first task, so a job without a device never has it. It takes no signal, and a fork
 * starts without it and without tasks.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct poll_task {
    /* Gives the nanoseconds until it is due again. */
    int64_t (*poll)(void);
    /* Once, as the process exits, in place of further polls. May be NULL. */
    void (*finish)(void);

    int64_t due_ns;
    struct poll_task *next;
};

/*
 * The task must last for ever, and adding it again does nothing. Add it once the vendor's library
 * is set up, so that it finishes before that is torn down. False, with a note, without a thread.
 */
bool poller_add(struct poll_task *task);
/* Call when the vendor's library has set up more, which exit would tear down before the tasks. */
void poller_finish_first(void);
/* Once the process is exiting, and no more polls will come. */
bool poller_has_finished(void);
/* Polls every task soon. It never blocks. */
void poller_wake(void);
