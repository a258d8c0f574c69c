/* `run` without a command: counters of the machine, and of a process that is already running. */
#pragma once

#include "ring/settings.h"

struct counters_only {
    int64_t pid, duration_ns; /* 0 for none */
};

/* Until the process ends, the time is up or a signal asks to stop. */
int counters_only_record(const struct counters_only *request, const struct settings *settings,
                         struct error *err);
