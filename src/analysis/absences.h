/* The ranks and nodes that a run lacks, or whose record stops early. */
#pragma once

#include "model/source.h"

/* Longer than this without a sign of life, a rank's record has stopped. */
#define SILENCE_NS (3 * NS_PER_SECOND)

void absences_note(struct source *source);
/* Only those that tell on which hosts the missing ranks may be. */
void absences_note_hosts(const struct source *source, struct notes *notes);
