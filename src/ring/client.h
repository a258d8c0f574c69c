/* Asks the collector for something. Nobody waits for one that is stopped. */
#pragma once

#include "ring/socket.h"

struct collector_call {
    const char *run_directory;
    const char *program; /* started if no collector runs; with NULL the call fails instead */
    int timeout_ms;
    struct request request; /* one about a ring also lets the collector read the caller's memory */
    struct reply reply;
    int ring_fd;
    bool is_hurried; /* waits only while the collector runs, and not while it waits for a disk */
    bool is_pending; /* the call failed, but a collector is there and may yet get to it */
};

/* Gives the connection, which keeps the collector alive until it is closed. */
int collector_call(struct collector_call *call, struct error *err);
/* Accepts a failed call's result. */
void collector_hang_up(int connection);
/* Has this node's live collector of the run, if any, write all that was recorded so far. */
void collector_ask_to_write(const char *run_path, int timeout_ms);
