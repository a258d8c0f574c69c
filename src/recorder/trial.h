/* Tries something that might crash in a throwaway copy of the process. */
#pragma once

#include <stdbool.h>

/* Whether `attempt` returned there in time. The job sees no child, signal or fork handler. */
bool trial_survives(void (*attempt)(void));
