/* Asks the collector for something. */
#pragma once

#include "ring/socket.h"

struct collector_call {
    const char *run_directory;
    const char *program; /* started if no collector runs; with NULL the call fails instead */
    int timeout_ms;
    struct request request; /* one for a ring also lets the collector read the caller's memory */
    struct reply reply;
    int ring_fd;
};

/* Gives the connection, which keeps the collector alive until it is closed. */
int collector_call(struct collector_call *call, struct error *err);
/* Accepts a failed call's result. */
void collector_hang_up(int connection);
