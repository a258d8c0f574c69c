/*
 * Starts a process that calls a vendor's library, and hears from it without ever waiting. A call
 * that hangs or crashes then costs that process's counters, and nothing else.
 */
#pragma once

#include <sys/types.h>

#include "collector/devices/messages.h"

/* Zeroed is stopped. */
struct device_reader {
    pid_t pid;
    int socket;
    int status; /* as from wait(), once it has stopped by itself */
};

/* Only a program that has DEVICE_READER_COMMAND may call this. Without it, none starts. */
void device_readers_enable(void);
bool device_readers_are_enabled(void);
int device_reader_start(struct device_reader *reader, const struct device_request *request,
                        struct error *err);
/* False if there is no message now. A reader that has ended is then stopped. */
bool device_reader_hear(struct device_reader *reader, struct device_message *message);
void device_reader_stop(struct device_reader *reader);
/* Collects those that were stopped and have ended since. */
void device_readers_reap(void);

/* Waits, for ten seconds at most. With no devices, the text says why. */
struct device_message device_reader_list(enum device_kind kind);
