/* Passes commands on to a process, and steers its detail. */
#pragma once

#include "collector/observer.h"
#include "collector/step_fold.h"
#include "collector/watched.h"

/* Borrows all three. */
struct observer *control_open(const char *run_directory, struct watched *watched,
                              const struct step_fold *fold);
