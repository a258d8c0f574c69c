/* Starts a collector in a way that the job cannot notice. */
#pragma once

#include "ring/socket.h"

/*
 * Returns once some collector listens at `address`, ours or one that won the race. It is in a
 * session of its own, is no child of the caller, and holds none of its streams.
 */
int collector_spawn(const char *program, const char *run_directory,
                    const struct collector_address *address, struct error *err);
/* `entry` is NAME=VALUE. */
bool collector_needs_variable(const char *entry);
