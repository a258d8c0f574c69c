/*
 * Tells a signal that was sent to this process alone from one sent to its whole group or job,
 * which the job has had already. A second Ctrl-C would cut its checkpoint short. The witness is
 * an idle process beside the job, which only a broadcast reaches.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>

struct witness {
    pid_t pid;
    int reports;
};

/* `signals` must be blocked. */
void witness_start(struct witness *witness, const sigset_t *signals);
/* Waits a moment, as a scheduler signals processes one by one. */
bool witness_also_got(const struct witness *witness, int number);
void witness_stop(struct witness *witness);
