/* Names native frames. */
#pragma once

#include "model/event.h"

struct symboliser;

/* Sets function, file and line. The texts are valid until the next call. */
void symboliser_name(struct symboliser **state, int64_t pid, uint64_t address, struct frame *frame);
/* Accepts NULL. */
void symboliser_free(struct symboliser *symboliser);
