/* Tries something that might crash in a throwaway copy of the process. */
#pragma once

#include <stdbool.h>

/*
 * Whether `attempt` returned there in time. It must not sleep, as that is taken for a deadlock and
 * tried afresh. The job sees no child, signal or fork handler.
 */
bool trial_survives(void (*attempt)(void));
