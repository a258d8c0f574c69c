/* Serves every traced process of one run directory and user on this node. */
#pragma once

#include "base/error.h"

/* Returns once its last process and connection have gone. */
int collector_serve(const char *run_directory, int listener, struct error *err);
