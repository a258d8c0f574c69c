/* A step's time by cause. The parts add up to the step. */
#pragma once

#include "model/event.h"

/* The first are the activities. */
enum part { PART_CPU_WAIT = ACTIVITY_COUNT, PART_COUNT };

/* Takes the wait for a CPU out of the activities that it fell in. */
void parts_of_step(const struct step *step, int64_t parts[PART_COUNT]);
const char *part_name(int part);
