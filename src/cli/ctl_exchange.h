/* Gives orders to running processes, and waits for their answers. */
#pragma once

#include "collector/orders.h"

struct addressee {
    const struct process *process;
    enum delivery { UNDELIVERED, TAKEN, ANSWERED } delivery;
    struct answer answer;
};

/* An order that was not taken in time is withdrawn. Fails if none could be given. */
int ctl_exchange(const char *run_directory, const struct order *order, struct addressee *addressees,
                 size_t count, int64_t timeout_ns, struct error *err);
