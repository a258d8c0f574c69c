/* Keeps this node's part of the run under its size limit. */
#pragma once

#include "collector/observer.h"
#include "model/process.h"

/* Opened with the node's first process, before its files are, and closed after the last. */
struct observer *storage_open(const char *run_directory, const struct process *first);
