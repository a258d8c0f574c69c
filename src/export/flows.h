/* Pairs forward operators with their backward nodes, in bounded memory. Zeroed is empty. */
#pragma once

#include "base/map.h"

/* An arrow waits for its target through at least this many later ones. */
#define FLOWS_KEPT (1 << 16)

struct flows {
    struct map recent, older; /* link to arrow */
    uint64_t last;
};

/* Gives a number that no other arrow has. */
uint64_t flows_begin(struct flows *flows, uint64_t link);
/* The arrow that waits for `link`, or 0. Each is given once: viewers would chain later targets. */
uint64_t flows_end(struct flows *flows, uint64_t link);
/* Frees the waiting arrows. Numbering goes on. */
void flows_forget(struct flows *flows);
