/* Names native frames. */
#pragma once

#include "model/event.h"

struct symboliser;

struct code_place {
    struct library *library; /* lasts as long as the symboliser; NULL for generated code */
    uint64_t offset;         /* in its file */
    uint64_t begin, end;     /* the addresses of its mapping */
};

/* False if the process has no code there. */
bool symboliser_locate(struct symboliser **state, int64_t pid, uint64_t address,
                       struct code_place *place);
/* Sets function, file and line. The texts are valid until the next call. */
void symboliser_name(struct symboliser **state, int64_t pid, uint64_t address, struct frame *frame);
/* Accepts NULL. */
void symboliser_free(struct symboliser *symboliser);
