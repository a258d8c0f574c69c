#pragma once

#include <stdbool.h>

/* Reads the options. Whether they ask for CANN's profiler, which then runs in place of mspti. */
bool aclprof_is_wanted(void);
